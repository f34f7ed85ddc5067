/* Saved sequences: what resumes, where, and what a bad file may cost. */
#include <math.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/size.h"
#include "formats/sequence_file.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/spy.h"
#include "support/tiny_model.h"

enum { TEXT = 400, SAVED = 90, HEADER_AT = 16 };

static const tiny_model SHAPE = {
    .architecture = TINY_QWEN2,
    .hidden = 32,
    .intermediate = 32,
    .context = 512,
    .config = "{\"use_sliding_window\": true, \"sliding_window\": 20, \"max_window_layers\": 1}"};

typedef struct side {
    dnk_model *model;
    dnk_sequence *sequence;
    spy seen;
} side;

static dnk_path folder;
static dnk_path file;
static dnk_model *judge;
static int32_t text[TEXT];

static int set_up(void **state) {
    (void)state;
    folder = tiny_model_create(SHAPE);
    file = folder_path(&folder, "talk 会话.seq");
    judge = judge_create(&folder);
    judge_make_tokens(1, text, TEXT);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    dnk_model_close(judge);
    folder_remove(&folder);
    return 0;
}

static void side_open(side *s, const dnk_path *path, dnk_model_options options, dnk_sequence_options sizes) {
    if (!options.device) options.device = "cpu";
    if (!options.chunk) options.chunk = 8;
    options.threads = 1;
    sizes.struct_size = sizeof sizes;
    s->model = judge_open(path, options);
    spy_attach(&s->seen, s->model);
    assert_ok(dnk_sequence_create(s->model, &sizes, &s->sequence, &test_error));
}

static void open_plain(side *s) {
    side_open(s, &folder, (dnk_model_options){0}, (dnk_sequence_options){0});
}

static void side_close(const side *s) {
    dnk_sequence_destroy(s->sequence);
    dnk_model_close(s->model);
}

static void save_text(const side *s, size_t count) {
    assert_ok(dnk_sequence_assign(s->sequence, text, count, NULL, &test_error));
    assert_ok(dnk_sequence_save(s->sequence, file.text, "a\0b", 3, NULL, &test_error));
}

static dnk_saved restore(side *s) {
    dnk_saved report = {.struct_size = sizeof report};
    assert_ok(dnk_sequence_restore(s->sequence, file.text, &report, &test_error));
    spy_reset(&s->seen, 0);
    return report;
}

static void expect_same_logits(const side *a, const side *b) {
    const float *logits[2];
    assert_ok(dnk_sequence_logits(a->sequence, &logits[0], &test_error));
    assert_ok(dnk_sequence_logits(b->sequence, &logits[1], &test_error));
    assert_memory_equal(logits[0], logits[1], TINY_VOCABULARY * sizeof(float));
}

/* Appends a token of the text, and expects `run` tokens to have run since the counts were reset. */
static void expect_to_go_on(const side *s, size_t length, size_t run) {
    assert_ok(dnk_sequence_append(s->sequence, text + length, 1, &test_error));
    assert_int_equal(s->seen.tokens, run);
    judge_sequence(judge, s->sequence, text, length + 1);
}

TEST(r62_an_intact_file_continues_identically) {
    static const dnk_model_options formats[] = {{.kv = "f32"}, {.kv = "f16", .weights = "q4"}, {.kv = "q8"}};
    uint64_t sizes[DNK_COUNT_OF(formats)];
    for (size_t i = 0; i < DNK_COUNT_OF(formats); i++) {
        side sides[2];
        for (size_t j = 0; j < 2; j++) side_open(&sides[j], &folder, formats[i], (dnk_sequence_options){0});
        save_text(&sides[0], 270); /* The window spans two blocks of the file. */
        assert_ok(dnk_sequence_append(sides[1].sequence, text + 5, 300, &test_error));
        const dnk_saved report = restore(&sides[1]);
        require(report.cached == 270 && !report.note[0]);
        for (size_t step = 0; step < 4; step++) {
            expect_same_logits(&sides[0], &sides[1]);
            assert_int_equal(sides[1].seen.tokens, step);
            for (size_t j = 0; j < 2; j++) {
                assert_ok(dnk_sequence_append(sides[j].sequence, text + step, 1, &test_error));
            }
        }
        for (size_t j = 0; j < 2; j++) side_close(&sides[j]);
        dnk_file_info info;
        assert_ok(dnk_file_stat(file.text, &info, &test_error));
        sizes[i] = info.size;
    }
    require(sizes[1] < sizes[0] * 6 / 10);
    char *data = NULL;
    size_t size = 0;
    assert_ok(dnk_saved_data(file.text, &data, &size, &test_error));
    require(size == 3 && memcmp(data, "a\0b", 4) == 0);
    dnk_free(data);
}

TEST(it_resumes_with_another_device_chunk_and_context) {
    static const dnk_model_options setups[] = {{.chunk = 3}, {.chunk = 40, .context = 100}, {.device = "reference"}};
    for (size_t i = 0; i < 9; i++) {
        side from;
        side to;
        side_open(&from, &folder, setups[i / 3], (dnk_sequence_options){0});
        side_open(&to, &folder, setups[i % 3], (dnk_sequence_options){0});
        save_text(&from, SAVED);
        restore(&to);
        assert_ok(dnk_sequence_rewind(to.sequence, SAVED - 4, &test_error));
        expect_to_go_on(&to, SAVED - 4, 1);

        /* A ring on either side has lost these rows. */
        assert_ok(dnk_sequence_rewind(to.sequence, 30, &test_error));
        expect_to_go_on(&to, 30, i == 8 ? 2 : 32);
        side_close(&from);
        side_close(&to);
    }
}

TEST(a_shifted_sequence_still_knows_its_text) {
    static const struct {
        dnk_sequence_options options;
        size_t run;
    } cases[] = {{{.max_tokens = 60, .keep = 6, .shift = true}, 2},
                 {{.max_tokens = 60, .shift = true}, 2}, /* It takes over the file's keep. */
                 {{.max_tokens = 200}, 102}};
    side from;
    side_open(&from, &folder, (dnk_model_options){0}, cases[0].options);
    save_text(&from, 100);
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        side to;
        side_open(&to, &folder, (dnk_model_options){0}, cases[i].options);
        restore(&to);
        assert_int_equal(dnk_sequence_dropped(to.sequence), 54);
        assert_ok(dnk_sequence_assign(to.sequence, text, 102, NULL, &test_error));
        assert_int_equal(to.seen.tokens, cases[i].run);
        assert_ok(dnk_sequence_assign(from.sequence, text, 102, NULL, &test_error));
        if (cases[i].options.shift) {
            expect_same_logits(&from, &to);
        } else {
            judge_sequence(judge, to.sequence, text, 102);
        }
        side_close(&to);
    }
    side_close(&from);
}

TEST(a_smaller_context_refuses_the_file_unless_it_shifts) {
    side from;
    side to;
    open_plain(&from);
    save_text(&from, SAVED);
    side_open(&to, &folder, (dnk_model_options){0}, (dnk_sequence_options){.max_tokens = SAVED - 1});
    assert_fails(dnk_sequence_restore(to.sequence, file.text, NULL, &test_error), DNK_CONTEXT_FULL, "90 tokens");
    side_close(&to);

    side_open(&to, &folder, (dnk_model_options){0}, (dnk_sequence_options){.max_tokens = 40, .shift = true});
    require(strstr(restore(&to).note, "older ones are dropped"));
    const size_t length = dnk_sequence_length(to.sequence);
    assert_int_equal(length + dnk_sequence_dropped(to.sequence), SAVED);
    assert_memory_equal(dnk_sequence_tokens(to.sequence) + 4, text + SAVED - (length - 4), (length - 4) * sizeof *text);
    judge_sequence(judge, to.sequence, dnk_sequence_tokens(to.sequence), length);
    size_t reused = 0;
    assert_ok(dnk_sequence_assign(to.sequence, text, SAVED + 1, &reused, &test_error));
    assert_int_equal(reused, SAVED);
    side_close(&to);
    side_close(&from);
}

TEST(a_cache_that_cannot_be_reached_runs_again_and_says_so) {
    for (size_t at_save = 0; at_save < 2; at_save++) {
        side s;
        open_plain(&s);
        s.seen.fault = DNK_UNSUPPORTED;
        assert_ok(dnk_sequence_append(s.sequence, text, SAVED, &test_error));
        dnk_saved report = {.struct_size = sizeof report};
        spy_reset(&s.seen, 2 * at_save);
        assert_ok(dnk_sequence_save(s.sequence, file.text, NULL, 0, &report, &test_error));
        assert_int_equal(report.cached, at_save ? 0 : SAVED);
        assert_int_equal(report.note[0] != 0, at_save);
        spy_reset(&s.seen, 2);
        report = restore(&s);
        require(report.cached == 0 && strstr(report.note, "run again"));
        expect_to_go_on(&s, SAVED, SAVED + 1);
        side_close(&s);
    }
}

TEST(a_device_that_fails_costs_neither_the_old_file_nor_the_sequence) {
    side s;
    open_plain(&s);
    save_text(&s, SAVED);
    assert_ok(dnk_sequence_assign(s.sequence, text + 1, 30, NULL, &test_error));
    const size_t files = folder_count(&folder);
    spy_reset(&s.seen, 2);
    assert_fails(dnk_sequence_save(s.sequence, file.text, NULL, 0, NULL, &test_error), DNK_DEVICE_ERROR, "gone");
    assert_int_equal(folder_count(&folder), files);
    spy_reset(&s.seen, 2);
    assert_fails(dnk_sequence_restore(s.sequence, file.text, NULL, &test_error), DNK_DEVICE_ERROR, "gone");
    assert_ok(dnk_sequence_append(s.sequence, text + 31, 1, &test_error));
    assert_int_equal(s.seen.tokens, 1);
    judge_sequence(judge, s.sequence, text + 1, 31);
    assert_int_equal(restore(&s).cached, SAVED);
    side_close(&s);
}

static void tune(const void *context, const char *name, size_t rows, size_t columns, float *values) {
    for (size_t i = 0; i < rows * columns && strstr(name, context); i++) values[i] *= 1.001F;
}

TEST(r62_a_different_model_is_refused_even_a_fine_tune_of_one_tensor) {
    static const char *const tuned[] = {"layers.1.mlp.down_proj", "layers.0.input_layernorm", "k_proj.bias", "lm_head"};
    side s;
    open_plain(&s);
    save_text(&s, 10);
    side_close(&s);
    for (size_t i = 0; i < DNK_COUNT_OF(tuned); i++) {
        tiny_model other = SHAPE;
        other.edit = tune;
        other.edit_context = tuned[i];
        const dnk_path path = tiny_model_create(other);
        side_open(&s, &path, (dnk_model_options){0}, (dnk_sequence_options){0});
        assert_fails(dnk_sequence_restore(s.sequence, file.text, NULL, &test_error), DNK_INVALID_ARGUMENT,
                     "different model");
        assert_ok(dnk_sequence_append(s.sequence, text, 3, &test_error));
        side_close(&s);
        folder_remove(&path);
    }
}

TEST(identity_outlasts_conversion_and_requantization) {
    const dnk_path packed = folder_path(&folder, "model.dnk");
    const dnk_model_options q8 = {.struct_size = sizeof q8, .weights = "q8", .threads = 1};
    assert_ok(dnk_model_convert(folder.text, &q8, packed.text, &test_error));
    side from;
    side to;
    open_plain(&from);
    save_text(&from, 10);
    side_open(&to, &packed, (dnk_model_options){.weights = "q4", .kv = "f16"}, (dnk_sequence_options){0});
    assert_int_equal(restore(&to).cached, 10);
    assert_fails(dnk_sequence_save(to.sequence, packed.text, NULL, 0, NULL, &test_error), DNK_INVALID_ARGUMENT,
                 "is not a saved sequence");
    side_close(&to);
    side_close(&from);
}

/* ---- Bad files ---- */

static uint8_t *copy_file(size_t *out_size) {
    dnk_bytes mapping;
    assert_ok(dnk_file_map(file.text, UINT64_MAX, &mapping, &test_error));
    uint8_t *copy = malloc(mapping.size);
    require(copy);
    memcpy(copy, mapping.data, mapping.size);
    *out_size = mapping.size;
    dnk_file_unmap(mapping);
    return copy;
}

static dnk_status restore_bytes(const side *s, const uint8_t *bytes, size_t size) {
    const dnk_path bad = folder_write(&folder, "bad.seq", bytes, size);
    return dnk_sequence_restore(s->sequence, bad.text, NULL, &test_error);
}

/* Restores the file with some bytes replaced, under a checksum that suits them. */
static dnk_status restore_forged(const side *s, size_t offset, const void *patch, size_t patch_size) {
    size_t size = 0;
    uint8_t *bytes = copy_file(&size);
    memcpy(bytes + offset, patch, patch_size);
    const uint64_t checksum = dnk_hash(bytes, size - sizeof checksum, 0);
    memcpy(bytes + size - sizeof checksum, &checksum, sizeof checksum);
    const dnk_status status = restore_bytes(s, bytes, size);
    free(bytes);
    return status;
}

TEST(r62_a_damaged_file_is_an_error_and_leaves_the_sequence_as_it_was) {
    side s;
    open_plain(&s);
    save_text(&s, 12);
    assert_ok(dnk_sequence_assign(s.sequence, text, 40, NULL, &test_error));
    spy_reset(&s.seen, 0);
    size_t size = 0;
    uint8_t *bytes = copy_file(&size);
    for (size_t at = 0; at < size; at += 1 + at / 3) {
        assert_fails(restore_bytes(&s, bytes, at), DNK_INVALID_ARGUMENT, at < 8 ? "not a saved sequence" : "cut short");
        bytes[at] ^= 4;
        require(restore_bytes(&s, bytes, size) != DNK_OK && strstr(test_error.message, "bad.seq"));
        bytes[at] ^= 4;
    }
    free(bytes);
    assert_fails(restore_forged(&s, 8, &(uint64_t){2}, 8), DNK_UNSUPPORTED, "version 2");
    assert_fails(restore_forged(&s, size - 12, &(float){NAN}, 4), DNK_INVALID_ARGUMENT, "not finite");
    const size_t tokens_at = HEADER_AT + sizeof(dnk_sequence_header) + 2 * sizeof(dnk_sequence_layer);
    assert_fails(restore_forged(&s, tokens_at, &(int32_t){TINY_VOCABULARY}, 4), DNK_INVALID_ARGUMENT, "vocabulary");
    assert_fails(dnk_sequence_restore(s.sequence, folder_path(&folder, "none").text, NULL, &test_error), DNK_NOT_FOUND,
                 "none");
    expect_to_go_on(&s, 40, 1);
    side_close(&s);
}

TEST(whatever_a_forged_size_says_the_sequence_stays_usable) {
    static const uint64_t values[] = {0, 1, 5, 39, 41, 1 << 20, UINT32_MAX, UINT64_MAX / 8, UINT64_MAX};
    side s;
    side_open(&s, &folder, (dnk_model_options){0}, (dnk_sequence_options){.max_tokens = 40, .shift = true});
    save_text(&s, 58);
    size_t accepted = 0;
    for (size_t at = 0; at < sizeof(dnk_sequence_header) + 2 * sizeof(dnk_sequence_layer); at += sizeof *values) {
        for (size_t i = 0; i < DNK_COUNT_OF(values); i++) {
            if (restore_forged(&s, HEADER_AT + at, &values[i], sizeof *values) != DNK_OK) continue;
            accepted++;
            assert_ok(dnk_sequence_append(s.sequence, text, 3, &test_error));
            assert_ok(dnk_sequence_assign(s.sequence, text, 62, NULL, &test_error));
        }
    }
    require(accepted > 0);
    side_close(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(r62_an_intact_file_continues_identically),
        cmocka_unit_test(it_resumes_with_another_device_chunk_and_context),
        cmocka_unit_test(a_shifted_sequence_still_knows_its_text),
        cmocka_unit_test(a_smaller_context_refuses_the_file_unless_it_shifts),
        cmocka_unit_test(a_cache_that_cannot_be_reached_runs_again_and_says_so),
        cmocka_unit_test(a_device_that_fails_costs_neither_the_old_file_nor_the_sequence),
        cmocka_unit_test(r62_a_different_model_is_refused_even_a_fine_tune_of_one_tensor),
        cmocka_unit_test(identity_outlasts_conversion_and_requantization),
        cmocka_unit_test(r62_a_damaged_file_is_an_error_and_leaves_the_sequence_as_it_was),
        cmocka_unit_test(whatever_a_forged_size_says_the_sequence_stays_usable),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
