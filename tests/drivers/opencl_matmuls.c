/* Holds the GPU's Embedding and linear ops against the reference kernels, in one variant and with the tiles that
 * DUNNOCK_OPENCL_TILES forces. With no arguments, lists the tiles.
 *
 *     opencl_matmuls VARIANT CACHE_DIR [TEST_PATTERN] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/opencl/opencl.h"
#include "backend/opencl/program.h"
#include "backend/opencl/tiles.h"
#include "backend/reference/reference.h"
#include "base/size.h"
#include "support/check.h"
#include "support/coded_matrix.h"
#include "support/conformance.h"
#include "support/numbers.h"

enum { DEPTH = 83, CHANNELS = 37 };

/* One context serves every test, so that each program is built once. It has no self-check to hide a fault behind. */
static dnk_cl_context *context;

static const cue one_two_and_33[] = {{0, 0, 1, .wanted = 1}, {0, 1, 2, .wanted = 2}, {0, 3, 33, .wanted = 33}, {0}};
static const cue one_and_five[] = {{0, 0, 1, .wanted = 1}, {0, 1, 5, .wanted = 5}, {0}};

static const dnk_packing mixed[] = {{&dnk_format_q4, 64, NULL},      {&dnk_format_q8_wide, 16, NULL},
                                    {&dnk_format_e0m4, 128, NULL},   {&dnk_format_f16, 0, NULL},
                                    {&dnk_format_q4_wide, 32, NULL}, {&dnk_format_q8, 256, NULL}};

static dnk_status compile(const dnk_graph *graph, const dnk_program_options *options, dnk_program **out,
                          dnk_error *err) {
    return dnk_cl_compile(context, graph, options, out, err);
}

static recording play_on_device(const dnk_graph *graph, const cue *cues) {
    dnk_backend backend = dnk_backend_opencl;
    backend.compile = compile;
    return play(&backend, (dnk_program_options){.kv = DNK_F32}, graph, cues);
}

/* Ends the sketch with `x`, and destroys it. */
static void expect(sketch *s, dnk_value *x, const cue *cues, double tolerance) {
    sketch_end(s, x);
    const recording expected = play(&dnk_backend_reference, (dnk_program_options){.kv = DNK_F32}, s->graph, cues);
    assert_plays_alike(play_on_device(s->graph, cues), &expected, tolerance);
    free(expected.values);
    dnk_graph_destroy(s->graph);
}

/* For quantized weights, and rows that int8 holds exactly. */
static double tolerance(void) {
    return dnk_cl_has(context, DNK_CL_HALF) ? 4e-3 : EXACT;
}

/* With a norm, and a bias for each matrix but the third. */
static const dnk_node *add_node(sketch *s, const dnk_op *op, size_t depth, const size_t *channels,
                                dnk_activation activation) {
    dnk_value *inputs[DNK_LINEAR_MAX_INPUTS] = {sketch_embedding(s, depth)};
    inputs[DNK_LINEAR_GAIN] = dnk_input(sketch_norm(s, inputs[0], depth)->producer, 1);
    size_t parts = 0;
    for (; channels[parts]; parts++) {
        inputs[dnk_split_weights(parts)] = sketch_matrix(s, channels[parts], depth);
        if (parts < 2) inputs[dnk_split_weights(parts) + 1] = sketch_vector(s, channels[parts]);
    }
    if (op == &dnk_op_linear) inputs[DNK_LINEAR_RESIDUAL] = sketch_embedding(s, channels[0]);
    const dnk_node *node = dnk_graph_node(s->graph, op, "", inputs, op->max_inputs,
                                          &(dnk_linear_attrs){0.05F, activation}, op->max_outputs > 1 ? parts : 1);
    require(node);
    return node;
}

static void check_linear(dnk_packing packing, size_t depth, size_t channels, const cue *cues) {
    name_case("%s in groups of %zu, %zu by %zu", packing.format->name, packing.group, channels, depth);
    sketch s = sketch_begin(&packing, 1);
    const dnk_node *node = add_node(&s, &dnk_op_linear, depth, (size_t[]){channels, 0}, 0);
    expect(&s, node->outputs[0], cues, packing.group ? tolerance() : EXACT);
}

TEST(r63_every_format_on_1_2_and_33_rows) {
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        check_linear((dnk_packing){*format, (*format)->default_group, NULL}, DEPTH, CHANNELS, one_two_and_33);
    }
}

TEST(sections_and_plain_formats_in_one_node) {
    static const dnk_packing packings[] = {
        {&dnk_format_q4_k, 32, NULL}, {&dnk_format_q4, 64, NULL}, {&dnk_format_q6_k, 16, NULL}};
    for (size_t part = 0; part < DNK_COUNT_OF(packings); part++) {
        sketch s = sketch_begin(packings, DNK_COUNT_OF(packings));
        const dnk_node *node = add_node(&s, &dnk_op_split_linear, 3 * DNK_SECTION, (size_t[]){20, 5, 33, 0}, 0);
        expect(&s, node->outputs[part], one_and_five, tolerance());
    }
}

TEST(every_group_and_the_smallest_matrix) {
    for (size_t group = DNK_MIN_GROUP; group <= DNK_MAX_GROUP; group *= 2) {
        check_linear((dnk_packing){&dnk_format_q4, group, NULL}, 2 * group + 1, 18, one_and_five);
        check_linear((dnk_packing){&dnk_format_q8_wide, group, NULL}, 2 * group - 1, 3, one_and_five);
    }
    check_linear(mixed[0], 1, 1, one_and_five);
    check_linear(mixed[3], 1, 1, one_and_five);
}

TEST(more_depths_and_channels_than_a_work_group_takes_at_once) {
    check_linear((dnk_packing){&dnk_format_e0m4, 16, NULL}, 130 * 16 + 3, 17, one_and_five);
    check_linear(mixed[0], 9, 531, one_and_five);
}

static void check_gated(const dnk_packing *packings, size_t channels, dnk_activation activation) {
    name_case("%s gates %s, activation %d", packings[0].format->name, packings[1].format->name, activation);
    sketch s = sketch_begin(packings, 2);
    const dnk_node *node = add_node(&s, &dnk_op_gated_linear, DEPTH, (size_t[]){channels, channels, 0}, activation);
    expect(&s, node->outputs[0], one_and_five, 2 * tolerance());
}

static void check_split(const dnk_packing *packings, const size_t *channels) {
    for (size_t part = 0; channels[part]; part++) {
        name_case("part %zu, %s", part, packings[part].format->name);
        sketch s = sketch_begin(packings, 3);
        expect(&s, add_node(&s, &dnk_op_split_linear, DEPTH, channels, 0)->outputs[part], one_and_five, tolerance());
    }
}

TEST(each_activation_gates_matrices_of_different_formats) {
    for (dnk_activation kind = 0; kind < DNK_ACTIVATION_COUNT; kind++) check_gated(&mixed[2 * kind], 133, kind);
}

TEST(split_parts_differ_in_size_and_format) {
    check_split(mixed, (size_t[]){70, 5, 33, 0});
    check_split(mixed + 3, (size_t[]){7, 66, 0});
}

/* ---- Range and precision ---- */

static dnk_value *keep_matrix(sketch *s, dnk_matrix *packed) {
    dnk_matrix kept = *packed;
    uint8_t *room = dnk_graph_alloc(s->graph, kept.data.size + DNK_PANELS_ALIGNMENT, 1);
    require(room);
    kept.data.data = memcpy(room + -(uintptr_t)room % DNK_PANELS_ALIGNMENT, kept.data.data, kept.data.size);
    test_matrix_free(packed);
    return dnk_graph_matrix(s->graph, "", &kept);
}

/* Every term of a span's sum is the greatest that it can be, with one sign. Results reach 1e7. */
TEST(extreme_codes_meet_rows_of_1e5) {
    static float table[SKETCH_TOKENS * 128];
    for (size_t i = 0; i < DNK_COUNT_OF(table); i++) table[i] = i / 128 % 2 ? 1e5F : -1e5F;
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        if (!(*format)->bits) continue;
        name_case("%s", (*format)->name);
        sketch s = sketch_begin(NULL, 0);
        const size_t group = dnk_format_is_plain(*format) ? 128 : (*format)->default_group;
        dnk_matrix source = coded_matrix_create(*format, group, 20, 128, true, &s.random);
        dnk_matrix packed = packed_matrix_create(&source, &(dnk_packing){*format, group, NULL});
        test_matrix_free(&source);
        dnk_value *y =
            DNK_APPLY(s.graph, &dnk_op_linear, "", NULL, sketch_lookup(&s, table, 128), keep_matrix(&s, &packed));
        expect(&s, y, one_and_five, 2 * tolerance()); /* Equal terms round the same way each time. */
    }
}

static void check_any_rows(dnk_packing packing, float reach, double bound) {
    static float table[SKETCH_TOKENS * DEPTH];
    name_case("%s with rows up to %g", packing.format->name, reach);
    sketch s = sketch_begin(&packing, 1);
    random_floats(&s.random, reach, DNK_COUNT_OF(table), table);
    dnk_value *y = sketch_linear(&s, sketch_lookup(&s, table, DEPTH), CHANNELS, false);
    expect(&s, reach > 0 ? sketch_norm(&s, y, CHANNELS) : y, one_and_five, bound);
}

TEST(float_weights_round_no_activation) {
    check_any_rows((dnk_packing){&dnk_format_f32, 0, NULL}, 1e5F, 1e-6);
    check_any_rows((dnk_packing){&dnk_format_f16, 0, NULL}, 1e5F, 1e-6);
}

TEST(rounded_activations_stay_within_their_steps) {
    const double bound = dnk_cl_has(context, DNK_CL_DOT) ? 1e-2 : 2 * tolerance();
    check_any_rows(mixed[0], 1e5F, bound);
    check_any_rows(mixed[5], 3, bound);
    check_any_rows(mixed[0], 0, 0);
}

TEST(a_nan_reaches_its_own_row_only) {
    static const cue cues[] = {
        {0, 0, 1, .wanted = 1, .poisoned = true}, {0, 0, 6, .wanted = 6, .poisoned = true, .clean = 5}, {0}};
    sketch s = sketch_begin(mixed, 1);
    expect(&s, sketch_linear(&s, sketch_embedding(&s, DEPTH), CHANNELS, false), cues, tolerance());
}

/* ---- Storage ---- */

static dnk_value *embed(sketch *s, dnk_value *table) {
    return DNK_APPLY(s->graph, &dnk_op_embedding, "", NULL, s->ports.tokens, table);
}

static void check_embedding(dnk_packing packing, size_t depth) {
    name_case("a table in %s", packing.format->name);
    sketch s = sketch_begin(&packing, 1);
    expect(&s, embed(&s, sketch_matrix(&s, SKETCH_TOKENS, depth)), one_two_and_33, 0);
}

TEST(embedding_is_exact_in_every_format) {
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        check_embedding((dnk_packing){*format, (*format)->default_group, NULL}, DEPTH);
    }
}

/* What has been asked of the runtime. */
static struct {
    __typeof__(clCreateBuffer) *create;
    size_t watched_size;
    size_t count;
} buffers;

static cl_mem count_buffer(cl_context handle, cl_mem_flags flags, size_t size, void *host, cl_int *code) {
    buffers.count += host && size == buffers.watched_size;
    return buffers.create(handle, flags, size, host, code);
}

static void watch_buffers(size_t size) {
    buffers.watched_size = size;
    buffers.count = 0;
}

TEST(a_tied_head_reads_the_embeddings_buffer) {
    sketch s = sketch_begin(&mixed[5], 1);
    dnk_value *table = sketch_matrix(&s, SKETCH_TOKENS, DEPTH);
    dnk_value *head = dnk_graph_matrix(s.graph, "", table->matrix);
    watch_buffers(table->matrix->data.size);
    expect(&s, DNK_APPLY(s.graph, &dnk_op_linear, "", NULL, embed(&s, table), head), one_and_five, 1e-2);
    assert_int_equal(buffers.count, 1);
}

/* The limit holds the activations of a step, and so the matrices must be large beside them. */
TEST(matrices_split_at_the_allocation_limit) {
    enum { DEEP = 640, WIDE = 200, ROWS = 5 };
    static const dnk_packing packings[] = {{&dnk_format_q8, 64, NULL}, {&dnk_format_q4, 64, NULL}};
    static const dnk_op *const ops[] = {&dnk_op_linear, &dnk_op_gated_linear, &dnk_op_split_linear};
    const size_t limit = context->device.max_allocation;
    for (size_t i = 0; i < DNK_COUNT_OF(ops); i++) {
        name_case("%s in shards", ops[i]->name);
        sketch s = sketch_begin(packings, 2);
        const dnk_node *node = add_node(&s, ops[i], DEEP, (size_t[]){WIDE, i ? WIDE : 0, 0}, DNK_SILU);
        sketch_end(&s, node->outputs[node->output_count - 1]);
        const recording expected =
            play(&dnk_backend_reference, (dnk_program_options){.kv = DNK_F32}, s.graph, one_and_five);
        context->device.max_allocation = 48 << 10;
        watch_buffers(4 * dnk_panels_measure(&dnk_format_q8, 64, WIDE, DEEP).panel_bytes);
        const recording actual = play_on_device(s.graph, one_and_five);
        context->device.max_allocation = limit;
        assert_plays_alike(actual, &expected, 2 * tolerance());
        assert_int_equal(buffers.count, 3);
        free(expected.values);
        dnk_graph_destroy(s.graph);
    }
}

/* ---- Tuning ---- */

static size_t timings;

static dnk_status favour(const void *name, const dnk_cl_tiles *tiles, uint64_t *out_ns, dnk_error *err) {
    (void)err;
    timings++;
    *out_ns = strcmp(tiles->name, name) == 0 ? 100 : 200;
    return DNK_OK;
}

static dnk_status choose(const char *requests, size_t weights, const char *fastest, const dnk_cl_tiles **out) {
    require(setenv("DUNNOCK_OPENCL_TILES", requests, 1) == 0);
    memset(context->tiles, 0, sizeof context->tiles);
    timings = 0;
    return dnk_cl_tiles_choose(context, &(dnk_cl_matmul){true, {.coded = true}, weights, favour, fastest}, out,
                               &test_error);
}

static void expect_choice(const char *requests, size_t weights, const char *fastest, const char *chosen, size_t count) {
    const dnk_cl_tiles *tiles = NULL;
    assert_ok(choose(requests, weights, fastest, &tiles));
    assert_string_equal(tiles->name, chosen);
    assert_int_equal(timings, count);
}

/* It needs the simd variant and a cache that has seen no tuning. It goes last, as it changes the environment. */
TEST(tuning_finds_the_fastest_once) {
    if (!dnk_cl_has(context, DNK_CL_SIMD)) skip();
    enum { LARGE = 1 << 22 };
    const dnk_cl_tiles *tiles = NULL;
    expect_choice("untuned", LARGE, "prefill-simd-5", "prefill-simd-4", 0);
    expect_choice("", 1000, "prefill-simd-5", "prefill-simd-4", 0);
    expect_choice("", LARGE, "prefill-simd-5", "prefill-simd-5", 2);
    expect_choice("", LARGE, "prefill-simd-4", "prefill-simd-5", 0);
    expect_choice("decode-16,prefill-simd-4", LARGE, "prefill-simd-5", "prefill-simd-4", 0);
    assert_fails(choose("untuned,prefill", LARGE, "", &tiles), DNK_INVALID_ARGUMENT, "'prefill'");
    context->device.max_group_size = 8;
    assert_fails(choose("prefill-8x64", LARGE, "", &tiles), DNK_DEVICE_ERROR, "larger work-groups");
}

static bool open_context(const char *variant, const char *cache_dir) {
    dnk_cl_device device;
    if (dnk_cl_device_find(false, &device, &test_error) != DNK_OK) return false;
    buffers.create = device.cl.CreateBuffer;
    device.cl.CreateBuffer = count_buffer;
    const dnk_cl_variant *found = dnk_cl_variant_find(&device, variant);
    snprintf(test_error.message, sizeof test_error.message, "the device has no such variant");
    const dnk_program_options options = {.cache_dir = cache_dir};
    return found && dnk_cl_context_create(&device, found, &options, &context, &test_error) == DNK_OK;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        for (const dnk_cl_tiles *tiles = dnk_cl_all_tiles; tiles->name; tiles++) puts(tiles->name);
        return 0;
    }
    if (!open_context(argv[1], argv[2])) {
        fprintf(stderr, "%s\n", test_error.message);
        return 2;
    }
    if (argc > 3) cmocka_set_test_filter(argv[3]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(r63_every_format_on_1_2_and_33_rows),
        cmocka_unit_test(sections_and_plain_formats_in_one_node),
        cmocka_unit_test(every_group_and_the_smallest_matrix),
        cmocka_unit_test(more_depths_and_channels_than_a_work_group_takes_at_once),
        cmocka_unit_test(each_activation_gates_matrices_of_different_formats),
        cmocka_unit_test(split_parts_differ_in_size_and_format),
        cmocka_unit_test(extreme_codes_meet_rows_of_1e5),
        cmocka_unit_test(float_weights_round_no_activation),
        cmocka_unit_test(rounded_activations_stay_within_their_steps),
        cmocka_unit_test(a_nan_reaches_its_own_row_only),
        cmocka_unit_test(embedding_is_exact_in_every_format),
        cmocka_unit_test(a_tied_head_reads_the_embeddings_buffer),
        cmocka_unit_test(matrices_split_at_the_allocation_limit),
        cmocka_unit_test(tuning_finds_the_fastest_once),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    dnk_cl_context_destroy(context);
    return failures;
}
