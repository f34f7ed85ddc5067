/* Batches, cancels and threads on whichever OpenCL device is there, with its own limits and its own clock. */
#include <math.h>
#include <pthread.h>

#include "api/model.h"
#include "base/size.h"
#include "opencl/steering.h"
#include "support/judge.h"

enum { CONTEXT = 512, LONG_PROMPT = 300, MOST_REPLIES = 40, STEPS = 4, THREADS = 3 };

typedef struct watch {
    size_t launches;
    size_t cancel_at; /* 0: never. */
    dnk_sequence *sequence;
} watch;

static void count_launch(void *context, const dnk_span *span) {
    (void)span;
    watch *w = context;
    if (++w->launches == w->cancel_at) dnk_sequence_cancel(w->sequence);
}

/* `w` may be NULL. */
static dnk_model *open_watched(float responsiveness, watch *w) {
    const dnk_model_options options = {
        .device = "gpu", .variant = "basic", .kv = "f32", .context = CONTEXT, .responsiveness = responsiveness};
    dnk_model *model = NULL;
    assert_ok(steering_open(options, &model));
    if (!w) return model;
    dnk_model_retain(model).program->profiler = (dnk_profiler){count_launch, w};
    dnk_model_release(model);
    return model;
}

typedef struct talk {
    dnk_sequence *sequence;
    dnk_reply *reply;
} talk;

/* Each number has its own prompt. The first is long enough for attention to split its positions. */
static talk talk_begin(const dnk_model *model, size_t number) {
    int32_t tokens[LONG_PROMPT];
    const size_t count = number == 0 ? LONG_PROMPT : 1 + number % 7;
    judge_make_tokens(number + 1, tokens, count);
    talk t = {0};
    const dnk_reply_options options = {.struct_size = sizeof options, .logprobs = true};
    assert_ok(dnk_sequence_create(model, NULL, &t.sequence, &test_error));
    assert_ok(dnk_sequence_append(t.sequence, tokens, count, &test_error));
    assert_ok(dnk_reply_create(t.sequence, &options, &t.reply, &test_error));
    return t;
}

static void talk_end(talk t) {
    dnk_reply_destroy(t.reply);
    dnk_sequence_destroy(t.sequence);
}

static void assert_next_alike(talk ours, talk judged) {
    dnk_piece actual = {.struct_size = sizeof actual};
    dnk_piece expected = actual;
    assert_ok(dnk_reply_next(ours.reply, &actual, &test_error));
    assert_ok(dnk_reply_next(judged.reply, &expected, &test_error));
    assert_int_equal(actual.token, expected.token);
    require(fabsf(actual.logprob - expected.logprob) < 1e-3F);
}

/* The sizes take the decode kernel, the prefill kernel and two passes. */
TEST(a_batch_gives_each_reply_what_the_reference_gives_it_alone) {
    static const size_t sizes[] = {3, 5, MOST_REPLIES};
    watch w = {0};
    dnk_model *model = open_watched(0, &w);
    dnk_model *judge = NULL;
    assert_ok(steering_open((dnk_model_options){.device = "reference", .kv = "f32", .context = CONTEXT}, &judge));
    talk ours[MOST_REPLIES];
    talk judged[MOST_REPLIES];
    dnk_reply *replies[MOST_REPLIES];
    for (size_t i = 0; i < MOST_REPLIES; i++) {
        ours[i] = talk_begin(model, i);
        judged[i] = talk_begin(judge, i);
        replies[i] = ours[i].reply;
        assert_next_alike(ours[i], judged[i]);
    }
    for (size_t step = 0; step < STEPS * DNK_COUNT_OF(sizes); step++) {
        const size_t count = sizes[step % DNK_COUNT_OF(sizes)];
        w.launches = 0;
        assert_ok(dnk_reply_batch(replies, count, &test_error));
        require(w.launches > 0);
        w.launches = 0;
        for (size_t i = 0; i < count; i++) assert_next_alike(ours[i], judged[i]);
        assert_int_equal(w.launches, 0);
    }
    for (size_t i = 0; i < MOST_REPLIES; i++) {
        talk_end(ours[i]);
        talk_end(judged[i]);
    }
    dnk_model_close(judge);
    dnk_model_close(model);
}

/* No launch fits in this bound, so each is a submission. */
TEST(a_cancel_stops_a_step_midway_and_the_sequence_goes_on) {
    watch w = {0};
    dnk_model *model = open_watched(0.01F, &w);
    for (size_t launch = 1; launch <= 13; launch += 4) {
        w = (watch){.cancel_at = launch};
        assert_ok(dnk_sequence_create(model, NULL, &w.sequence, &test_error));
        assert_fails(steering_continue(w.sequence), DNK_CANCELLED, "cancelled");
        assert_int_equal(w.launches, launch);
        assert_int_equal(dnk_sequence_length(w.sequence), 0);
        assert_ok(steering_continue(w.sequence));
        dnk_sequence_destroy(w.sequence);
    }
    dnk_model_close(model);
}

typedef struct worker {
    const dnk_model *model;
    int32_t tokens[ALL_TOKENS];
    dnk_sequence *sequence;
    dnk_status status;
} worker;

static void *append_singly(void *context) {
    worker *w = context;
    w->status = dnk_sequence_create(w->model, NULL, &w->sequence, NULL);
    for (size_t i = 0; i < ALL_TOKENS && w->status == DNK_OK; i++) {
        w->status = dnk_sequence_append(w->sequence, w->tokens + i, 1, NULL);
    }
    return NULL;
}

TEST(threads_share_a_model) {
    dnk_model *model = open_watched(0, NULL);
    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){.model = model};
        judge_make_tokens(i + 1, workers[i].tokens, ALL_TOKENS);
        require(pthread_create(&threads[i], NULL, append_singly, &workers[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(workers[i].status, DNK_OK);
        judge_sequence(steering_judge(), workers[i].sequence, workers[i].tokens, ALL_TOKENS);
        dnk_sequence_destroy(workers[i].sequence);
    }
    dnk_model_close(model);
}

int main(void) {
    steering_require_runtime();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_gives_each_reply_what_the_reference_gives_it_alone),
        cmocka_unit_test(a_cancel_stops_a_step_midway_and_the_sequence_goes_on),
        cmocka_unit_test(threads_share_a_model),
    };
    return cmocka_run_group_tests(tests, steering_setup, steering_teardown);
}
