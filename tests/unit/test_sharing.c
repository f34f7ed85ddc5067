/* One model used from several threads, on each device. Only the main thread asserts, as cmocka requires. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/spy.h"
#include "support/tiny_model.h"

enum { THREADS = 8, PROMPT = 19, STEPS = 30 };

static const char *device;

typedef struct client {
    const dnk_model *model;
    uint64_t seed;
    dnk_status status;
    int32_t tokens[STEPS];
} client;

static void *converse(void *argument) {
    client *self = argument;
    int32_t prompt[PROMPT];
    judge_make_tokens(self->seed, prompt, PROMPT);
    const dnk_reply_options options = {.struct_size = sizeof options, .temperature = 0.7F, .seed = self->seed};
    dnk_sequence *sequence = NULL;
    dnk_reply *reply = NULL;
    self->status = dnk_sequence_create(self->model, NULL, &sequence, NULL);
    if (self->status == DNK_OK) self->status = dnk_sequence_append(sequence, prompt, PROMPT, NULL);
    if (self->status == DNK_OK) self->status = dnk_reply_create(sequence, &options, &reply, NULL);
    for (size_t i = 0; i < STEPS && self->status == DNK_OK; i++) {
        dnk_piece piece = {.struct_size = sizeof piece};
        self->status = dnk_reply_next(reply, &piece, NULL);
        self->tokens[i] = piece.token;
    }
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
    return NULL;
}

TEST(each_thread_gets_the_reply_that_it_would_get_alone) {
    const dnk_path folder = tiny_model_create((tiny_model){0});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = device, .chunk = 4});
    client together[THREADS];
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        together[i] = (client){.model = model, .seed = i};
        require(pthread_create(&threads[i], NULL, converse, &together[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < THREADS; i++) {
        client alone = {.model = model, .seed = i};
        converse(&alone);
        assert_true(alone.status == DNK_OK && together[i].status == DNK_OK);
        assert_memory_equal(together[i].tokens, alone.tokens, sizeof alone.tokens);
    }
    assert_memory_not_equal(together[0].tokens, together[1].tokens, sizeof together[0].tokens);
    dnk_model_close(model);
    folder_remove(&folder);
}

/* Repeats a call until it fails, so a cancel always finds work to end, however the threads are scheduled. */
typedef struct worker {
    dnk_sequence *sequence;
    dnk_reply *reply; /* NULL: prefill. */
    atomic_size_t calls;
    dnk_status status;
} worker;

static void *work(void *argument) {
    worker *self = argument;
    dnk_piece piece = {.struct_size = sizeof piece};
    while (self->status == DNK_OK) {
        int32_t prompt[100];
        judge_make_tokens(self->calls, prompt, 100);
        self->status = self->reply ? dnk_reply_next(self->reply, &piece, NULL)
                                   : dnk_sequence_assign(self->sequence, prompt, 100, NULL, NULL);
        self->calls++;
        if (piece.finish) break;
    }
    return NULL;
}

static void cancel_after(size_t calls, dnk_sequence *sequence, dnk_reply *reply) {
    worker busy = {.sequence = sequence, .reply = reply};
    pthread_t thread;
    require(pthread_create(&thread, NULL, work, &busy) == 0);
    while (busy.calls < calls) sched_yield();
    dnk_sequence_cancel(sequence);
    pthread_join(thread, NULL);
    assert_int_equal(busy.status, DNK_CANCELLED);
}

static void expect_usable(const dnk_path *folder, dnk_sequence *sequence) {
    int32_t prompt[PROMPT];
    judge_make_tokens(99, prompt, PROMPT);
    assert_ok(dnk_sequence_assign(sequence, prompt, PROMPT, NULL, &test_error));
    dnk_model *judge = judge_create(folder);
    judge_sequence(judge, sequence, prompt, PROMPT);
    dnk_model_close(judge);
}

TEST(r12_another_thread_cancels_prefill_and_then_decoding) {
    const dnk_path folder = tiny_model_create((tiny_model){.context = 16384, .endless = true});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = device, .chunk = 4, .context = 16384});
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    cancel_after(1, sequence, NULL);
    expect_usable(&folder, sequence);

    dnk_reply *reply = NULL;
    assert_ok(dnk_reply_create(sequence, NULL, &reply, &test_error));
    cancel_after(1, sequence, reply);
    dnk_reply_destroy(reply);
    expect_usable(&folder, sequence);
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
    folder_remove(&folder);
}

TEST(a_cancel_in_a_prefill_lets_no_further_chunk_start) {
    const dnk_path folder = tiny_model_create((tiny_model){0});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = device, .chunk = 4});
    spy seen;
    spy_attach(&seen, model);
    assert_ok(dnk_sequence_create(model, NULL, &seen.cancels, &test_error));
    spy_reset(&seen, 3);
    static const int32_t prompt[100];
    assert_fails(dnk_sequence_append(seen.cancels, prompt, 100, &test_error), DNK_CANCELLED, "cancelled");
    assert_int_equal(seen.steps, 3);
    expect_usable(&folder, seen.cancels);
    dnk_sequence_destroy(seen.cancels);
    dnk_model_close(model);
    folder_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_thread_gets_the_reply_that_it_would_get_alone),
        cmocka_unit_test(r12_another_thread_cancels_prefill_and_then_decoding),
        cmocka_unit_test(a_cancel_in_a_prefill_lets_no_further_chunk_start),
    };
    device = "reference";
    const int failures = cmocka_run_group_tests_name(device, tests, NULL, NULL);
    device = "cpu";
    return failures + cmocka_run_group_tests_name(device, tests, NULL, NULL);
}
