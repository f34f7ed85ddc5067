/* Context shift. With one layer, a row of the cache depends only on its token and position, so a sequence that has
 * shifted must equal a fresh run of what it holds. So must any that runs its tokens again. */
#include "api/model.h"
#include "base/random.h"
#include "base/size.h"
#include "generate/shifting.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/tiny_model.h"

enum { CHUNK = 5, CAPACITY = 21, KEEP = 3, STRIDE = 9, TEXT = 400 };

/* Wraps a real program. Call number `fault_call` of any kind spoils what it may, and fails or asks to cancel. */
typedef struct rig {
    dnk_program program;
    dnk_program *inner;
    dnk_backend backend;
    dnk_path folder;
    dnk_model *model;
    dnk_model *judge;
    dnk_history history;
    size_t tokens_run;
    size_t calls;
    size_t fault_call;
    bool cancels;
} rig;

static int32_t text[TEXT];

static dnk_status count_call(rig *self, dnk_error *err) {
    if (++self->calls != self->fault_call) return DNK_OK;
    if (!self->cancels) return dnk_fail(err, DNK_DEVICE_ERROR, "the device is gone");
    atomic_store(&self->history.cancel, true);
    return DNK_OK;
}

static dnk_status rig_create_state(const dnk_program *program, size_t capacity, dnk_state **out, dnk_error *err) {
    const dnk_program *inner = ((const rig *)program)->inner;
    return inner->backend->create_state(inner, capacity, out, err);
}

static dnk_status rig_step(dnk_program *program, const dnk_step *step, dnk_error *err) {
    rig *self = (rig *)program;
    require(step->segments->position + step->segments->count <= self->history.capacity);
    self->tokens_run += step->segments->count;
    DNK_TRY(self->inner->backend->step(self->inner, step, err));
    return count_call(self, err);
}

static dnk_status rig_read(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    rig *self = (rig *)program;
    DNK_TRY(count_call(self, err));
    return self->inner->backend->read_cache(self->inner, rows, err);
}

static dnk_status rig_write(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    rig *self = (rig *)program;
    const dnk_status status = count_call(self, err);
    if (status != DNK_OK) rows->values[0] = 100;
    DNK_TRY(self->inner->backend->write_cache(self->inner, rows, err));
    return status;
}

static void rig_open(rig *self, tiny_model model, const char *device, size_t capacity, size_t keep) {
    model.hidden = model.intermediate = 32;
    *self = (rig){.folder = tiny_model_create(model)};
    self->judge = judge_create(&self->folder);
    self->model = judge_open(&self->folder, (dnk_model_options){.device = device, .chunk = CHUNK});
    const dnk_model_runtime runtime = dnk_model_retain(self->model);
    require(runtime.program->movable);
    self->inner = runtime.program;
    self->backend = *runtime.program->backend;
    self->backend.create_state = rig_create_state;
    self->backend.step = rig_step;
    self->backend.read_cache = rig_read;
    self->backend.write_cache = rig_write;
    self->program = *runtime.program;
    self->program.backend = &self->backend;
    self->program.movable = model.layers == 1;
    assert_ok(dnk_history_init(&self->history, &self->program, runtime.turn, capacity, &test_error));
    assert_ok(dnk_history_allow_shift(&self->history, keep, &test_error));
    self->history.shifting.mover.block = dnk_min(self->history.shifting.mover.block, capacity / 5 + 1);
    judge_make_tokens(1, text, TEXT);
}

static void rig_close(rig *self) {
    dnk_history_free(&self->history);
    dnk_model_release(self->model);
    dnk_model_close(self->model);
    dnk_model_close(self->judge);
    folder_remove(&self->folder);
}

/* The history holds the first `count` tokens of the text, but for the gap that it reports. */
static void expect_text(rig *self, size_t count) {
    dnk_history *history = &self->history;
    const size_t keep = dnk_min(history->shifting.keep, count);
    const size_t dropped = history->shifting.dropped;
    assert_int_equal(history->length + dropped, count);
    assert_memory_equal(history->tokens, text, keep * sizeof *text);
    assert_memory_equal(history->tokens + keep, text + keep + dropped, (history->length - keep) * sizeof *text);
    if (count == 0) return;
    const float *logits = NULL;
    assert_ok(dnk_history_logits(history, &logits, &test_error));
    judge_logits(self->judge, history->tokens, history->length, 1, logits);
}

static size_t assign(rig *self, const int32_t *tokens, size_t count) {
    size_t reused = 0;
    self->tokens_run = 0;
    assert_ok(dnk_history_assign(&self->history, tokens, count, &reused, &test_error));
    assert_int_equal(reused + self->tokens_run, count);
    return self->tokens_run;
}

TEST(moved_keys_equal_fresh_ones_under_every_scaling_of_rope) {
    static const char *const configs[] = {
        "{}", "{\"rope_scaling\": {\"rope_type\": \"linear\", \"factor\": 3}}",
        "{\"rope_scaling\": {\"rope_type\": \"yarn\", \"factor\": 8, \"original_max_position_embeddings\": 32}}",
        ("{\"rope_scaling\": {\"rope_type\": \"llama3\", \"factor\": 8, \"low_freq_factor\": 1,"
         " \"high_freq_factor\": 4, \"original_max_position_embeddings\": 32}}")};
    for (size_t i = 0; i < 2 * DNK_COUNT_OF(configs); i++) {
        rig self; /* The rows cross pages of the CPU's cache. */
        rig_open(&self, (tiny_model){.architecture = (tiny_architecture)(i % 3), .layers = 1, .config = configs[i / 2]},
                 i % 2 ? "cpu" : "reference", 140, 7);
        assert_ok(dnk_history_append(&self.history, text, 210, 0, NULL, &test_error));
        assert_int_equal(self.history.shifting.dropped, 2 * 67);
        expect_text(&self, 210);
        assert_int_equal(self.tokens_run, 210);
        rig_close(&self);
    }
}

TEST(a_score_longer_than_the_context_gives_each_row_as_it_was_then) {
    enum { COUNT = 70, ROWS = 55 };
    static float logits[ROWS][TINY_VOCABULARY];
    rig self;
    rig_open(&self, (tiny_model){.layers = 1}, "cpu", CAPACITY, KEEP);
    assert_ok(dnk_history_append(&self.history, text, COUNT, ROWS, logits[0], &test_error));
    int32_t held[CAPACITY];
    size_t length = 0;
    for (size_t i = 0; i < COUNT; i++) {
        if (length == CAPACITY) {
            length -= STRIDE;
            memmove(held + KEEP, held + KEEP + STRIDE, (length - KEEP) * sizeof *held);
        }
        held[length++] = text[i];
        if (i >= COUNT - ROWS) judge_logits(self.judge, held, length, 1, logits[i - (COUNT - ROWS)]);
    }
    rig_close(&self);
}

TEST(assign_runs_only_new_tokens_and_never_more_than_a_context) {
    rig self;
    rig_open(&self, (tiny_model){.layers = 1}, "cpu", CAPACITY, KEEP);
    assert_int_equal(assign(&self, text, 300), CAPACITY);
    for (size_t count = 304; count < 350; count += 4) {
        assert_int_equal(assign(&self, text, count), 4);
        expect_text(&self, count);
    }
    assert_ok(dnk_history_append(&self.history, text + 348, 30, 0, NULL, &test_error));
    assert_int_equal(assign(&self, text, 380), 2);

    text[100] ^= 1; /* It was dropped, but the rows that saw it must go. */
    const size_t run = assign(&self, text, 380);
    assert_int_equal(run, self.history.length - KEEP);
    assert_int_equal(assign(&self, text, 15), 15 - KEEP);
    expect_text(&self, 15);
    rig_close(&self);
}

TEST(the_held_tokens_can_be_given_back) {
    rig self;
    rig_open(&self, (tiny_model){.layers = 1}, "cpu", CAPACITY, KEEP);
    assign(&self, text, 42);
    const size_t length = self.history.length;
    memcpy(text, self.history.tokens, length * sizeof *text);
    assert_int_equal(assign(&self, text, length + 2), 2);

    memcpy(text + length + 2, text, (length + 2) * sizeof *text);
    assert_ok(dnk_history_append(&self.history, self.history.tokens, length + 2, 0, NULL, &test_error));
    expect_text(&self, 2 * (length + 2));
    rig_close(&self);
}

TEST(a_text_that_only_begins_like_the_held_tokens_gets_none_of_their_rows) {
    rig self;
    rig_open(&self, (tiny_model){.layers = 1}, "cpu", CAPACITY, KEEP);
    assign(&self, text, 42);
    memcpy(text, self.history.tokens, 8 * sizeof *text);
    assert_int_equal(assign(&self, text, 12), 12 - KEEP);
    rig_close(&self);
}

static size_t below(dnk_random *random, size_t end) {
    return dnk_random_next(random) % end;
}

/* One call, which may be interrupted. Returns the length of the text that the history then stands for. */
static size_t make_random_call(rig *self, dnk_random *random, size_t count) {
    dnk_history *history = &self->history;
    const size_t kind = below(random, 5);
    const size_t target = dnk_min(count + below(random, 2 * CAPACITY), TEXT);
    self->calls = 0;
    self->fault_call = below(random, 2) ? 1 + below(random, 12) : 0;
    self->cancels = below(random, 2);
    dnk_status status = DNK_OK;
    size_t wanted = target;
    if (kind == 0) {
        assert_ok(dnk_history_rewind(history, below(random, history->length + 1), &test_error));
        wanted = history->length + history->shifting.dropped;
    } else if (kind <= 2) {
        status = dnk_history_append(history, text + count, target - count, 0, NULL, &test_error);
    } else {
        size_t reused = 0;
        wanted = kind == 3 ? target : below(random, target + 1);
        if (below(random, 2)) text[below(random, dnk_max(wanted, 1))] ^= 1;
        status = dnk_history_assign(history, text, wanted, &reused, &test_error);
        require(status != DNK_OK || history->shifting.dropped == 0 ||
                history->length + history->shifting.stride > history->capacity);
    }
    self->fault_call = 0;
    atomic_store(&history->cancel, false);
    if (status == DNK_OK) return wanted;
    assert_int_equal(status, self->cancels ? DNK_CANCELLED : DNK_DEVICE_ERROR);
    const size_t left = history->length + history->shifting.dropped;
    require(left <= count && (kind > 2 || left == count || left == history->shifting.keep));
    return left;
}

TEST(any_calls_and_failures_leave_the_sequence_sound) {
    static const size_t shapes[][2] = {{CAPACITY, KEEP}, {CAPACITY, CAPACITY - 1}, {8, 0}, {1, 0}};
    dnk_random random = {5};
    for (size_t i = 0; i < 2 * DNK_COUNT_OF(shapes); i++) {
        rig self;
        rig_open(&self, (tiny_model){.layers = 1 + i % 2}, "reference", shapes[i / 2][0], shapes[i / 2][1]);
        size_t count = 0;
        for (size_t call = 0; call < (i < 2 ? 150 : 30); call++) {
            count = make_random_call(&self, &random, count);
            if (below(&random, 3)) expect_text(&self, count);
        }
        rig_close(&self);
    }
}

TEST(a_reply_goes_on_past_the_context_and_keep_must_leave_room) {
    const dnk_path folder = tiny_model_create((tiny_model){.hidden = 32, .layers = 1, .endless = true});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.context = CAPACITY});
    dnk_sequence_options options = {.struct_size = sizeof options, .keep = CAPACITY, .shift = true};
    dnk_sequence *sequence = NULL;
    assert_fails(dnk_sequence_create(model, &options, &sequence, &test_error), DNK_INVALID_ARGUMENT, "keep is 21");
    options.keep = 0;
    assert_ok(dnk_sequence_create(model, &options, &sequence, &test_error));
    judge_make_tokens(1, text, 5);
    assert_ok(dnk_sequence_append(sequence, text, 5, &test_error));

    dnk_reply *reply = NULL;
    const dnk_reply_options sampling = {.struct_size = sizeof sampling, .max_tokens = 60};
    assert_ok(dnk_reply_create(sequence, &sampling, &reply, &test_error));
    dnk_piece piece = {.struct_size = sizeof piece};
    for (size_t count = 5; !piece.finish; count++) {
        dnk_sequence_cancel(sequence);
        assert_fails(dnk_reply_next(reply, &piece, &test_error), DNK_CANCELLED, "cancelled");
        assert_ok(dnk_reply_next(reply, &piece, &test_error));
        text[count] = piece.token;
    }
    assert_int_equal(piece.finish, DNK_FINISH_LENGTH);
    dnk_reply_destroy(reply);

    assert_int_equal(dnk_sequence_dropped(sequence), 45);
    memmove(text + 4, text + 4 + 45, 15 * sizeof *text);
    dnk_model *judge = judge_create(&folder);
    judge_sequence(judge, sequence, text, 19);
    dnk_sequence_destroy(sequence);
    dnk_model_close(judge);
    dnk_model_close(model);
    folder_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(moved_keys_equal_fresh_ones_under_every_scaling_of_rope),
        cmocka_unit_test(a_score_longer_than_the_context_gives_each_row_as_it_was_then),
        cmocka_unit_test(assign_runs_only_new_tokens_and_never_more_than_a_context),
        cmocka_unit_test(the_held_tokens_can_be_given_back),
        cmocka_unit_test(a_text_that_only_begins_like_the_held_tokens_gets_none_of_their_rows),
        cmocka_unit_test(any_calls_and_failures_leave_the_sequence_sound),
        cmocka_unit_test(a_reply_goes_on_past_the_context_and_keep_must_leave_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
