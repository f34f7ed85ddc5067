/* Replies that share their steps, against the same replies alone. */
#include "api/sequence.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/tiny_model.h"

enum { MEMBERS = 7, STEPS = 40 };

typedef struct member {
    dnk_sequence *sequence;
    dnk_reply *reply;
} member;

static dnk_model *open_model(tiny_model shape, dnk_model_options options) {
    const dnk_path folder = tiny_model_create(shape);
    dnk_model *model = judge_open(&folder, options);
    folder_remove(&folder);
    return model;
}

/* Members differ in their prompts, lengths and ways of sampling. Some shift, and some repeat themselves and guess. */
static member begin(const dnk_model *model, size_t index) {
    const dnk_sequence_options room = {.struct_size = sizeof room, .max_tokens = index % 3 ? 0 : 24, .shift = index};
    const dnk_reply_options options = {.struct_size = sizeof options,
                                       .max_tokens = index == 1 ? 9 : 0,
                                       .temperature = index % 2 ? 1 : 0,
                                       .seed = index,
                                       .lookup = index >= 4,
                                       .biases = &(dnk_token_value){20, 30},
                                       .bias_count = index == 4,
                                       .logprobs = true};
    int32_t prompt[3 + MEMBERS];
    judge_make_tokens(index, prompt, 3 + index);
    member m = {0};
    assert_ok(dnk_sequence_create(model, &room, &m.sequence, &test_error));
    assert_ok(dnk_sequence_append(m.sequence, prompt, 3 + index, &test_error));
    assert_ok(dnk_reply_create(m.sequence, &options, &m.reply, &test_error));
    return m;
}

static void end(member m) {
    dnk_reply_destroy(m.reply);
    dnk_sequence_destroy(m.sequence);
}

static dnk_piece next(dnk_reply *reply) {
    dnk_piece piece = {.struct_size = sizeof piece};
    assert_ok(dnk_reply_next(reply, &piece, &test_error));
    return piece;
}

static void compare_with_alone(dnk_model *model) {
    member together[MEMBERS], alone[MEMBERS];
    dnk_reply *replies[MEMBERS];
    for (size_t i = 0; i < MEMBERS; i++) {
        together[i] = begin(model, i);
        alone[i] = begin(model, i);
        replies[i] = together[i].reply;
    }
    for (size_t step = 0; step < STEPS; step++) {
        /* At some steps there is no batch, so that guesses are made, and at others it is asked for twice. */
        for (size_t time = 0; time < step % 5 % 3; time++) assert_ok(dnk_reply_batch(replies, MEMBERS, &test_error));
        for (size_t i = 0; i < MEMBERS; i++) {
            const dnk_piece got = next(replies[i]);
            const dnk_piece expected = next(alone[i].reply);
            assert_int_equal(got.token, expected.token);
            assert_int_equal(got.finish, expected.finish);
            assert_float_equal(got.logprob, expected.logprob, 1e-4);
            assert_true(got.accepted <= got.guessed);
            assert_int_equal(dnk_sequence_length(together[i].sequence), dnk_sequence_length(alone[i].sequence));
        }
    }
    assert_true(next(replies[4]).accepted > 0 && dnk_sequence_dropped(together[3].sequence) > 0);
    for (size_t i = 0; i < MEMBERS; i++) {
        end(together[i]);
        end(alone[i]);
    }
    dnk_model_close(model);
}

TEST(each_reply_is_what_it_would_be_alone) {
    const tiny_model plain = {.endless = true};
    const tiny_model local = {.endless = true,
                              .config = "{\"model_type\": \"mistral\", \"sliding_window\": 5,"
                                        " \"architectures\": [\"MistralForCausalLM\"]}"};
    compare_with_alone(open_model(plain, (dnk_model_options){.device = "cpu"}));
    compare_with_alone(open_model(plain, (dnk_model_options){.device = "cpu", .chunk = 3}));
    compare_with_alone(open_model(local, (dnk_model_options){.device = "cpu", .chunk = 4}));
}

static dnk_status count_call(void *context, const struct dnk_node *node, const struct dnk_call *call, bool has_run,
                             dnk_error *err) {
    (void)node, (void)call, (void)has_run, (void)err;
    ++*(size_t *)context;
    return DNK_OK;
}

TEST(a_batch_is_one_step_and_leaves_out_a_cancelled_reply) {
    dnk_model *model = open_model((tiny_model){.endless = true}, (dnk_model_options){.device = "cpu"});
    const member members[] = {begin(model, 0), begin(model, 2), begin(model, 3)};
    dnk_reply *replies[] = {members[0].reply, members[1].reply, members[2].reply};
    for (size_t i = 0; i < 3; i++) next(replies[i]);
    size_t calls = 0;
    members[0].sequence->history.program->observer = (dnk_observer){count_call, &calls};
    next(replies[0]);
    const size_t per_step = calls;

    dnk_sequence_cancel(members[2].sequence);
    assert_ok(dnk_reply_batch(replies, 3, &test_error));
    next(replies[0]);
    next(replies[1]);
    dnk_piece piece = {.struct_size = sizeof piece};
    assert_fails(dnk_reply_next(replies[2], &piece, &test_error), DNK_CANCELLED, "cancelled");
    assert_true(per_step > 0 && calls == 2 * per_step);
    next(replies[2]);
    assert_int_equal(calls, 3 * per_step);
    for (size_t i = 0; i < 3; i++) end(members[i]);
    dnk_model_close(model);
}

TEST(a_sequence_shows_nothing_of_a_step_that_was_never_used) {
    const dnk_path folder = tiny_model_create((tiny_model){.endless = true});
    dnk_model *judge = judge_create(&folder);
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = "cpu"});
    const member members[] = {begin(model, 0), begin(model, 2)};
    for (size_t i = 0; i < 2; i++) next(members[i].reply);
    assert_ok(dnk_reply_batch((dnk_reply *[]){members[0].reply, members[1].reply}, 2, &test_error));
    int32_t tokens[4] = {[3] = 77};
    judge_make_tokens(0, tokens, 3);
    judge_sequence(judge, members[0].sequence, tokens, 3);
    assert_ok(dnk_sequence_append(members[0].sequence, tokens + 3, 1, &test_error));
    judge_sequence(judge, members[0].sequence, tokens, 4);
    for (size_t i = 0; i < 2; i++) end(members[i]);
    dnk_model_close(model);
    dnk_model_close(judge);
    folder_remove(&folder);
}

TEST(wrong_batches_are_refused) {
    dnk_model *models[2];
    member members[2];
    for (size_t i = 0; i < 2; i++) {
        models[i] = open_model((tiny_model){0}, (dnk_model_options){.device = "cpu"});
        members[i] = begin(models[i], 0);
    }
    dnk_reply *first = members[0].reply;
    const dnk_status wrong = DNK_INVALID_ARGUMENT;
    assert_ok(dnk_reply_batch(NULL, 0, &test_error));
    assert_fails(dnk_reply_batch(NULL, 1, &test_error), wrong, "replies is NULL");
    assert_fails(dnk_reply_batch((dnk_reply *[]){first, NULL}, 2, &test_error), wrong, "reply 1 is NULL");
    assert_fails(dnk_reply_batch((dnk_reply *[]){first, first}, 2, &test_error), wrong, "same sequence");
    assert_fails(dnk_reply_batch((dnk_reply *[]){first, members[1].reply}, 2, &test_error), wrong, "different models");
    assert_fails(dnk_reply_batch((dnk_reply *[257]){first}, 257, &test_error), DNK_LIMIT_EXCEEDED, "limit is 256");
    for (size_t i = 0; i < 2; i++) {
        end(members[i]);
        dnk_model_close(models[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_reply_is_what_it_would_be_alone),
        cmocka_unit_test(a_batch_is_one_step_and_leaves_out_a_cancelled_reply),
        cmocka_unit_test(a_sequence_shows_nothing_of_a_step_that_was_never_used),
        cmocka_unit_test(wrong_batches_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
