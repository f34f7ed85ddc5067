/* A reply that guesses must be, call for call, the reply that does not. */
#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/scripted_model.h"
#include "support/spy.h"
#include "support/tiny_model.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { PROMPT = 12, CHUNK = 16 };

typedef struct side {
    dnk_model *model;
    dnk_sequence *sequence;
    dnk_reply *reply;
    spy seen;
} side;

/* `plain` never guesses. */
typedef struct rig {
    dnk_path folder;
    side plain, fast, draft;
    dnk_piece last;
    size_t generated;
} rig;

static void side_open(side *s, const dnk_path *folder, const char *weights, dnk_sequence_options sizes) {
    *s = (side){.model = judge_open(
                    folder, (dnk_model_options){.device = "cpu", .threads = 1, .chunk = CHUNK, .weights = weights})};
    spy_attach(&s->seen, s->model);
    sizes.struct_size = sizeof sizes;
    assert_ok(dnk_sequence_create(s->model, &sizes, &s->sequence, &test_error));
}

static void side_close(side *s) {
    dnk_sequence_destroy(s->sequence);
    dnk_model_close(s->model);
    dnk_reply_destroy(s->reply);
    s->reply = NULL;
}

/* The draft is the model itself at 8 bits: cheap, and mostly right. */
static void rig_open(rig *r, dnk_path folder, dnk_sequence_options sizes) {
    *r = (rig){.folder = folder};
    side_open(&r->plain, &folder, "f32", sizes);
    side_open(&r->fast, &folder, "f32", sizes);
    side_open(&r->draft, &folder, "q8", sizes);
}

static void rig_close(rig *r) {
    side_close(&r->draft); /* The reply keeps it alive. */
    side_close(&r->fast);
    side_close(&r->plain);
    folder_remove(&r->folder);
}

static dnk_path counting_model(void) {
    return scripted_model_create((tiny_tokenizer){.pieces = LIST("one ", "two ", "three ", "four ", "five ")});
}

static dnk_path seeded_model(const char *config) {
    return tiny_model_create((tiny_model){.architecture = TINY_QWEN2, .endless = true, .config = config});
}

static void side_begin(side *s, dnk_reply_options options) {
    int32_t prompt[PROMPT];
    judge_make_tokens(3, prompt, PROMPT);
    dnk_reply_destroy(s->reply);
    assert_ok(dnk_sequence_rewind(s->sequence, 0, &test_error));
    assert_ok(dnk_sequence_append(s->sequence, prompt, PROMPT, &test_error));
    options.struct_size = sizeof options;
    assert_ok(dnk_reply_create(s->sequence, &options, &s->reply, &test_error));
    spy_reset(&s->seen, 0);
}

static void begin(rig *r, dnk_reply_options options, bool drafts) {
    side_begin(&r->plain, options);
    options.lookup = !drafts;
    options.draft = drafts ? r->draft.sequence : NULL;
    side_begin(&r->fast, options);
    spy_reset(&r->draft.seen, 0);
    r->last = (dnk_piece){.struct_size = sizeof r->last};
    r->generated = 0;
}

/* One call on each side, unless the guessing one fails. */
static dnk_status advance(rig *r) {
    DNK_TRY(dnk_reply_next(r->fast.reply, &r->last, &test_error));
    dnk_piece expected = {.struct_size = sizeof expected};
    assert_ok(dnk_reply_next(r->plain.reply, &expected, &test_error));
    require(r->last.token == expected.token && r->last.finish == expected.finish && expected.guessed == 0);
    assert_string_equal(r->last.text, expected.text);
    const size_t length = dnk_sequence_length(r->plain.sequence);
    assert_int_equal(dnk_sequence_length(r->fast.sequence), length);
    assert_int_equal(dnk_sequence_dropped(r->fast.sequence), dnk_sequence_dropped(r->plain.sequence));
    assert_memory_equal(dnk_sequence_tokens(r->fast.sequence), dnk_sequence_tokens(r->plain.sequence),
                        length * sizeof(int32_t));
    r->generated++;
    return DNK_OK;
}

static void finish(rig *r) {
    while (!r->last.finish) assert_ok(advance(r));
}

TEST(lookup_takes_a_text_that_repeats_in_few_steps_and_runs_nothing_past_max_tokens) {
    rig r;
    rig_open(&r, counting_model(), (dnk_sequence_options){0});
    begin(&r, (dnk_reply_options){.max_tokens = 150}, false);
    finish(&r);
    assert_int_equal(r.fast.seen.tokens, 149);
    assert_int_equal(r.last.accepted, r.last.guessed);
    assert_int_equal(r.fast.seen.steps, 149 - r.last.accepted);
    assert_in_range(r.fast.seen.steps, 149 / CHUNK, 149 / 5);
    rig_close(&r);
}

TEST(a_stop_string_or_a_full_context_ends_the_reply_among_guesses) {
    for (size_t drafts = 0; drafts < 2; drafts++) {
        rig r;
        rig_open(&r, counting_model(), (dnk_sequence_options){.max_tokens = 70});
        begin(&r, (dnk_reply_options){0}, drafts);
        finish(&r);
        require(r.last.finish == DNK_FINISH_CONTEXT && r.last.accepted > 30);
        begin(&r,
              (dnk_reply_options){.stop = LIST("five one two three four five one two three four five one tw"),
                                  .stop_count = 1},
              drafts);
        finish(&r);
        require(r.last.finish == DNK_FINISH_STOP && r.last.accepted > 0);
        rig_close(&r);
    }
}

TEST(greedy_and_seeded_tokens_are_unchanged_with_shifts_and_rings) {
    static const dnk_reply_options samplers[] = {
        {.max_tokens = 150},
        {.max_tokens = 150, .temperature = 0.2F, .seed = 5},
        {.max_tokens = 150, .temperature = 0.6F, .top_k = 3, .top_p = 0.8F, .seed = 9}};
    static const char *const configs[] = {
        NULL, "{\"use_sliding_window\": true, \"sliding_window\": 6, \"max_window_layers\": 1}"};
    for (size_t setup = 0; setup < 4; setup++) {
        rig r;
        const bool shifts = setup % 2;
        rig_open(&r, seeded_model(configs[setup / 2]),
                 (dnk_sequence_options){.max_tokens = shifts ? 80 : 0, .shift = shifts});
        for (size_t drafts = 0; drafts < 2; drafts++) {
            uint64_t accepted = 0;
            uint64_t guessed = 0;
            for (size_t i = 0; i < DNK_COUNT_OF(samplers); i++) {
                begin(&r, samplers[i], drafts);
                finish(&r);
                assert_int_equal(r.fast.seen.tokens, r.fast.seen.steps + r.last.guessed); /* Nothing runs again. */
                accepted += r.last.accepted;
                guessed += r.last.guessed;
            }
            require(accepted > 0 && accepted < guessed);
        }
        rig_close(&r);
    }
}

TEST(a_draft_draws_the_same_random_numbers) {
    rig r;
    rig_open(&r, counting_model(), (dnk_sequence_options){0});
    begin(&r, (dnk_reply_options){.max_tokens = 100, .temperature = 50, .top_k = 1000, .seed = 1}, true);
    finish(&r);
    require(r.last.accepted > r.generated / 3); /* Hundreds of tokens are nearly as likely as each other. */
    rig_close(&r);
}

TEST(guesses_that_fail_soon_stop) {
    rig r;
    rig_open(&r, seeded_model(NULL), (dnk_sequence_options){0});
    begin(&r, (dnk_reply_options){.max_tokens = 240, .temperature = 5, .top_k = 80}, false);
    finish(&r);
    require(r.generated > 100 && r.last.guessed < 8);

    const dnk_path other = tiny_model_create((tiny_model){.seed = 99, .layers = 1});
    dnk_reply_destroy(r.fast.reply);
    r.fast.reply = NULL;
    side_close(&r.draft);
    side_open(&r.draft, &other, "q4", (dnk_sequence_options){0});
    begin(&r, (dnk_reply_options){.max_tokens = 240}, true);
    finish(&r);
    require(r.last.guessed < 16);
    assert_in_range(r.draft.seen.steps, 5, 45);
    folder_remove(&other);
    rig_close(&r);
}

TEST(a_reply_goes_on_after_a_cancel_or_a_failure_in_either_model) {
    rig r;
    rig_open(&r, seeded_model(NULL), (dnk_sequence_options){.max_tokens = 30, .shift = true});
    for (size_t i = 0; i < 16; i++) {
        begin(&r, (dnk_reply_options){.max_tokens = 18, .temperature = 0.3F, .seed = i}, true);
        spy *seen = i % 2 ? &r.draft.seen : &r.fast.seen;
        seen->cancels = i / 2 % 2 ? r.fast.sequence : NULL;
        spy_reset(seen, 1 + i / 4);
        dnk_status status = DNK_OK;
        while (status == DNK_OK && !r.last.finish) status = advance(&r);
        assert_fails(status, seen->cancels ? DNK_CANCELLED : DNK_DEVICE_ERROR,
                     seen->cancels ? "cancelled"
                     : i % 2       ? "in the draft model"
                                   : "gone");
        finish(&r);
    }
    rig_close(&r);
}

TEST(between_calls_the_sequence_can_be_read_saved_and_fail_to_change) {
    rig r;
    rig_open(&r, seeded_model(NULL), (dnk_sequence_options){0});
    dnk_model *judge = judge_create(&r.folder);
    const dnk_path file = folder_path(&r.folder, "saved");
    begin(&r, (dnk_reply_options){.max_tokens = 24}, true);
    for (size_t call = 0; !r.last.finish; call++) {
        assert_ok(advance(&r));
        const size_t length = dnk_sequence_length(r.plain.sequence);
        judge_sequence(judge, r.fast.sequence, dnk_sequence_tokens(r.plain.sequence), length);
        if (call == 9) assert_ok(dnk_sequence_save(r.fast.sequence, file.text, NULL, 0, NULL, &test_error));
        if (call % 4 != 1) continue;
        spy_reset(&r.fast.seen, 1);
        assert_fails(dnk_sequence_append(r.fast.sequence, (int32_t[]){r.last.token, 7, 8}, 3, &test_error),
                     DNK_DEVICE_ERROR, "gone");
    }
    require(r.last.accepted > 0);
    assert_ok(dnk_sequence_restore(r.fast.sequence, file.text, NULL, &test_error));
    const int32_t *text = dnk_sequence_tokens(r.plain.sequence);
    assert_ok(dnk_sequence_append(r.fast.sequence, text + PROMPT + 9, 2, &test_error));
    judge_sequence(judge, r.fast.sequence, text, PROMPT + 11);
    dnk_model_close(judge);
    rig_close(&r);
}

TEST(a_draft_with_a_smaller_context_guesses_while_it_can) {
    for (size_t shifts = 0; shifts < 2; shifts++) {
        rig r;
        rig_open(&r, counting_model(), (dnk_sequence_options){0});
        side_close(&r.draft);
        side_open(&r.draft, &r.folder, "q8", (dnk_sequence_options){.max_tokens = 30, .shift = shifts});
        begin(&r, (dnk_reply_options){.max_tokens = 100}, true);
        finish(&r);
        assert_in_range(r.last.accepted, shifts ? 60 : 10, shifts ? 99 : 30 - PROMPT);
        rig_close(&r);
    }
}

TEST(a_draft_that_cannot_serve_is_refused_by_name) {
    rig r;
    rig_open(&r, counting_model(), (dnk_sequence_options){0});
    begin(&r, (dnk_reply_options){0}, false);
    const dnk_path folder = scripted_model_create((tiny_tokenizer){.pieces = LIST("one ", "deux ")});
    side other;
    side_open(&other, &folder, "q8", (dnk_sequence_options){0});
    dnk_reply *reply = NULL;
    dnk_reply_options options = {.struct_size = sizeof options, .draft = other.sequence};
    assert_fails(dnk_reply_create(r.plain.sequence, &options, &reply, &test_error), DNK_INVALID_ARGUMENT,
                 "another vocabulary: its token 267 is 'deux ', not 'two '");
    options.draft = r.plain.sequence;
    assert_fails(dnk_reply_create(r.plain.sequence, &options, &reply, &test_error), DNK_INVALID_ARGUMENT, "its own");
    options.lookup = true;
    assert_fails(dnk_reply_create(r.fast.sequence, &options, &reply, &test_error), DNK_INVALID_ARGUMENT, "not both");
    side_close(&other);
    folder_remove(&folder);
    rig_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookup_takes_a_text_that_repeats_in_few_steps_and_runs_nothing_past_max_tokens),
        cmocka_unit_test(a_stop_string_or_a_full_context_ends_the_reply_among_guesses),
        cmocka_unit_test(greedy_and_seeded_tokens_are_unchanged_with_shifts_and_rings),
        cmocka_unit_test(a_draft_draws_the_same_random_numbers),
        cmocka_unit_test(guesses_that_fail_soon_stop),
        cmocka_unit_test(a_reply_goes_on_after_a_cancel_or_a_failure_in_either_model),
        cmocka_unit_test(between_calls_the_sequence_can_be_read_saved_and_fail_to_change),
        cmocka_unit_test(a_draft_with_a_smaller_context_guesses_while_it_can),
        cmocka_unit_test(a_draft_that_cannot_serve_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
