/* What the CPU's attention promises beyond the conformance suite: results that depend on neither threads nor batching,
 * and a q8 cache that outlying channels do not spoil. */
#include <math.h>
#include <stdlib.h>

#include "backend/cpu/cache.h"
#include "backend/cpu/cpu.h"
#include "base/size.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/conformance.h"
#include "support/numbers.h"

/* Plays `count` tokens, `each` to a step, after a past that was written. */
static recording play_in_steps(const dnk_graph *graph, dnk_program_options options, size_t past, size_t count,
                               size_t each) {
    cue cues[64] = {{0, 0, past, .origin = SEEDED}};
    require(count + 2 <= DNK_COUNT_OF(cues));
    for (size_t done = 0, i = 1; done < count; done += each, i++) {
        cues[i] = (cue){0, past + done, dnk_min(each, count - done), .wanted = dnk_min(each, count - done)};
    }
    return play(&dnk_backend_cpu, options, graph, cues);
}

/* The tokens cross position 1536, where a part ends, and the window's start crosses 1024. Steps of 1 and 7 are split
 * between workers by parts, and longer ones by tokens. */
static void check_batchings(const dnk_graph *graph, dnk_program_options options) {
    static const size_t steps[] = {1, 7, 29};
    const recording expected = play_in_steps(graph, options, 1506, 60, 60);
    for (size_t i = 0; i < DNK_COUNT_OF(steps); i++) {
        options.threads = 3 - i;
        name_case("%s, %s cache, steps of %zu", options.variant, dnk_dtype_name(options.kv), steps[i]);
        assert_plays_alike(play_in_steps(graph, options, 1506, 60, steps[i]), &expected, 0);
    }
    free(expected.values);
}

TEST(results_depend_on_neither_threads_nor_batching) {
    static const dnk_dtype types[] = {DNK_F32, DNK_F16, DNK_I8};
    for (size_t window = 0; window <= 500; window += 500) {
        sketch s = sketch_begin(NULL, 0);
        s.window = window;
        dnk_value *q = sketch_embedding(&s, 3 * 20);
        dnk_value *k = sketch_embedding(&s, 20);
        sketch_end(&s, sketch_attention(&s, q, k, sketch_embedding(&s, 20), 20));
        dnk_device_info info = {0};
        dnk_backend_cpu.describe(&info);
        char *rest = NULL;
        for (char *variant = strtok_r(info.variants, ",", &rest); variant; variant = strtok_r(NULL, ",", &rest)) {
            for (size_t i = 0; i < DNK_COUNT_OF(types); i++) {
                check_batchings(s.graph, (dnk_program_options){.threads = 1, .kv = types[i], .variant = variant});
            }
        }
        dnk_graph_destroy(s.graph);
    }
}

/* Segments of different lengths, with one part and with several, share the scratch. */
TEST(several_long_sequences_decode_together) {
    static const cue cues[] = {{0, 0, 1100, .origin = SEEDED},
                               {2, 0, 510, .origin = SEEDED},
                               {0, 1100, 1, .wanted = 1},
                               {1, 0, 2, .wanted = 2, .joined = true},
                               {2, 510, 4, .wanted = 4, .joined = true},
                               {0, 1101, 5, .wanted = 5, .poisoned = true, .clean = 2},
                               {2, 514, 1, .wanted = 1, .joined = true},
                               {0}};
    conform_attention((attention_shape){2, 2, 8, 4, false}, cues);
}

enum { HEAD = 64 };

static const cue two_pages[] = {{0, 0, 100, .wanted = 100}, {0, 100, 1, .wanted = 1}, {0}};

/* Without the turn, an outlier of 40 would make the step 40 / 127, and the RMS error 0.09. */
TEST(an_outlying_key_channel_is_spread) {
    static const size_t sizes[] = {HEAD, 80, 96, 128};
    for (size_t i = 0; i < DNK_COUNT_OF(sizes); i++) {
        const size_t size = sizes[i];
        sketch s = sketch_begin(NULL, 0);
        dnk_value *x = sketch_embedding(&s, size);
        sketch_end(&s, sketch_attention(&s, x, x, x, size));
        dnk_program *program = NULL;
        const dnk_program_options options = {.threads = 1, .context = 1, .kv = DNK_I8};
        assert_ok(dnk_backend_cpu.compile(s.graph, &options, &program, &test_error));
        float given[128];
        float read[2][128];
        dnk_cache_rows written = {.count = 1, .keys = given, .values = given};
        assert_ok(dnk_backend_cpu.create_state(program, 1, &written.state, &test_error));
        for (size_t channel = 0; channel < size; channel++) {
            name_case("channel %zu of %zu", channel, size);
            random_floats(&s.random, 1, size, given);
            given[channel] = 40;
            assert_ok(dnk_backend_cpu.write_cache(program, &written, &test_error));
            const dnk_cache_rows rows = {written.state, 0, 0, 1, read[0], read[1]};
            assert_ok(dnk_backend_cpu.read_cache(program, &rows, &test_error));
            double squares[2] = {0};
            for (size_t k = 0; k < 2 * size; k++) squares[k % 2] += pow(read[k % 2][k / 2] - given[k / 2], 2);
            assert_near(sqrt(squares[0] / (double)size), 0, 0.06);
            assert_near(sqrt(squares[1] / (double)size), 0, 0.025);
        }
        dnk_backend_cpu.destroy_state(written.state);
        dnk_backend_cpu.destroy(program);
        dnk_graph_destroy(s.graph);
    }
    conform_attention((attention_shape){1, 2, 96, 0, false}, two_pages);
}

/* A saved sequence resumes with identical logits. */
TEST(q8_rows_survive_a_copy) {
    static const size_t sizes[] = {16, HEAD, 80, 128};
    for (size_t i = 0; i < DNK_COUNT_OF(sizes); i++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *x = sketch_embedding(&s, 2 * sizes[i]);
        sketch_end(&s, sketch_attention(&s, x, x, x, sizes[i]));
        for (size_t portable = 0; portable < 2; portable++) {
            const dnk_program_options options = {.threads = 1, .kv = DNK_I8, .variant = portable ? "portable" : NULL};
            cue cues[] = {
                {0, 0, 600, .origin = SEEDED}, {1, 0, 600, .origin = COPIED}, {0, 600, 20, .wanted = 20}, {0}};
            const recording original = play(&dnk_backend_cpu, options, s.graph, cues);
            cues[2].sequence = 1;
            name_case("heads of %zu", sizes[i]);
            assert_plays_alike(play(&dnk_backend_cpu, options, s.graph, cues), &original, 0);
            free(original.values);
        }
        dnk_graph_destroy(s.graph);
    }
}

/* Ones, but for two channels. */
static dnk_value *outliers(sketch *s, float size) {
    float *data = dnk_graph_alloc(s->graph, HEAD, sizeof *data);
    require(data);
    for (size_t i = 0; i < HEAD; i++) data[i] = i % 32 == 31 ? size : 1;
    return dnk_graph_constant(s->graph, "", &(dnk_tensor){.dtype = DNK_F32, .rank = 1, .dims = {HEAD}, .data = data});
}

/* One layer, whose keys get outliers from a bias, as in Qwen2, or from a norm's gain, as in Qwen3. */
static dnk_graph *layer_with(bool norm, float outlier) {
    static const dnk_packing f32 = {&dnk_format_f32, 0, NULL};
    sketch s = sketch_begin(&f32, 1);
    dnk_value *x = sketch_embedding(&s, 16);
    dnk_value *q = sketch_linear(&s, x, HEAD, false);
    dnk_value *k = DNK_APPLY(s.graph, &dnk_op_linear, "", &(dnk_linear_attrs){0}, x, sketch_matrix(&s, HEAD, 16),
                             norm ? NULL : outliers(&s, outlier));
    dnk_value *v = sketch_linear(&s, x, HEAD, false);
    if (norm) k = DNK_APPLY(s.graph, &dnk_op_rms_norm, "", &(dnk_norm_attrs){1e-6F}, k, outliers(&s, outlier));
    const dnk_node *angles = sketch_angles(&s, HEAD / 2);
    q = sketch_rope(&s, q, angles, HEAD, false);
    sketch_end(&s, sketch_attention(&s, q, sketch_rope(&s, k, angles, HEAD, false), v, HEAD));
    return s.graph;
}

static void check_format(const dnk_graph *graph, bool stays_half) {
    assert_int_equal(dnk_cpu_cache_bytes(graph, DNK_I8, 128, 1), 128 * 2 * (stays_half ? 2 * HEAD : HEAD + 4));
    dnk_buffer notes = {0};
    const recording coded =
        play(&dnk_backend_cpu, (dnk_program_options){.kv = DNK_I8, .notes = &notes}, graph, two_pages);
    assert_int_equal(strstr(dnk_buffer_str(&notes).data, "1 of 1 layers keep an f16 KV cache") != NULL, stays_half);
    assert_plays_alike(play(&dnk_backend_cpu, (dnk_program_options){.kv = DNK_F16}, graph, two_pages), &coded,
                       stays_half ? 0 : 2 * Q8_CACHE);
    free(coded.values);
    dnk_buffer_free(&notes);
}

TEST(a_layer_with_huge_keys_keeps_halves_and_says_so) {
    for (unsigned kind = 0; kind < 4; kind++) {
        const bool huge = kind & 2;
        name_case("kind %u", kind);
        dnk_graph *graph = layer_with(kind & 1, huge ? 130 : 5);
        check_format(graph, huge);
        assert_ok(dnk_pass_optimize(graph, &test_error));
        check_format(graph, huge);
        dnk_graph_destroy(graph);
    }
}

TEST(a_ring_does_not_grow_with_the_context) {
    sketch s = sketch_begin(NULL, 0);
    s.window = 512;
    dnk_value *x = sketch_embedding(&s, HEAD);
    sketch_end(&s, sketch_attention(&s, x, x, x, HEAD));
    const size_t row = 2 * HEAD * sizeof(float);
    assert_int_equal(dnk_cpu_cache_bytes(s.graph, DNK_F32, 100000, 256), (512 + 256 + DNK_SCORE_BLOCK) * row);
    assert_int_equal(dnk_cpu_cache_bytes(s.graph, DNK_F32, 640, 256), 640 * row);
    dnk_graph_destroy(s.graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_depend_on_neither_threads_nor_batching),
        cmocka_unit_test(several_long_sequences_decode_together),
        cmocka_unit_test(an_outlying_key_channel_is_spread),
        cmocka_unit_test(q8_rows_survive_a_copy),
        cmocka_unit_test(a_layer_with_huge_keys_keeps_halves_and_says_so),
        cmocka_unit_test(a_ring_does_not_grow_with_the_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
