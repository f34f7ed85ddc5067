/* The conformance suite: each back end, in each variant that runs here, against the reference back end. */
#include "backend/cpu/cpu.h"
#include "backend/opencl/opencl.h"
#include "backend/reference/reference.h"
#include "base/size.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/conformance.h"

/* ---- The linear ops ---- */

/* Row counts for the streaming kernels, and for whole and partial tiles. */
static const cue few_rows[] = {{.count = 1, .wanted = 1}, {.count = 2, .wanted = 2},   {.count = 4, .wanted = 4},
                               {.count = 5, .wanted = 5}, {.count = 6, .wanted = 6},   {.count = 7, .wanted = 7},
                               {.count = 3, .wanted = 0}, {.count = 15, .wanted = 15}, {0}};

static void conform_gated(const char *what, const dnk_packing *packings, size_t count, dnk_activation kind,
                          const cue *cues) {
    sketch s = sketch_begin(packings, count);
    dnk_value *x = sketch_embedding(&s, 45);
    if (kind != DNK_GELU) x = sketch_norm(&s, x, 45);
    dnk_value *gate = sketch_activation(&s, sketch_linear(&s, x, 71, kind != DNK_SILU), kind);
    sketch_end(&s, sketch_gate(&s, gate, sketch_linear(&s, x, 71, kind == DNK_GELU)));
    conform_fused(what, &s, &dnk_op_gated_linear, cues);
}

/* The parts have different widths, and each in turn is the graph's result. */
static void conform_split(const char *what, const dnk_packing *packings, size_t count, size_t parts, const cue *cues) {
    static const size_t widths[] = {83, 7, 33};
    require(parts <= DNK_COUNT_OF(widths));
    for (size_t shown = 0; shown < parts; shown++) {
        sketch s = sketch_begin(packings, count);
        dnk_value *x = sketch_norm(&s, sketch_embedding(&s, 75), 75);
        dnk_value *results[DNK_COUNT_OF(widths)];
        for (size_t part = 0; part < parts; part++) results[part] = sketch_linear(&s, x, widths[part], part != 1);
        /* As outputs, the other parts outlast the fusion. */
        sketch_end(&s, results[shown]);
        for (size_t part = 0; part < parts; part++) dnk_graph_output(s.graph, "part", results[part]);
        assert_ok(dnk_pass_fuse(s.graph, &test_error));
        while (s.graph->output_count > 1) s.graph->outputs[--s.graph->output_count].value->uses--;
        conform_fused(what, &s, &dnk_op_split_linear, cues);
    }
}

TEST(linear_ops_in_every_format) {
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        const dnk_packing packing = {*format, (*format)->default_group, NULL};
        conform_linear((*format)->name, &packing, 1, 77, 147, few_rows);
        conform_gated((*format)->name, &packing, 1, DNK_SILU, few_rows);
    }
}

TEST(linear_in_every_group_and_deeper_than_one_slice) {
    static const cue cues[] = {{.count = 1, .wanted = 1}, {.count = 7, .wanted = 7}, {0}};
    static const dnk_packing packings[] = {{&dnk_format_q4, 16, NULL},   {&dnk_format_q8, 32, NULL},
                                           {&dnk_format_q4, 128, NULL},  {&dnk_format_q8, 256, NULL},
                                           {&dnk_format_q4_k, 32, NULL}, {&dnk_format_q6_k, 16, NULL},
                                           {&dnk_format_f16, 0, NULL}};
    for (size_t i = 0; i < DNK_COUNT_OF(packings); i++) {
        conform_linear(packings[i].format->name, &packings[i], 1, 2100, 19, cues);
    }
}

TEST(linear_with_enough_panels_for_wide_work_items) {
    static const cue cues[] = {{.count = 7, .wanted = 7}, {0}};
    conform_linear("q4", &(dnk_packing){&dnk_format_q4, 64, NULL}, 1, 530, 2330, cues);
}

TEST(the_smallest_linear) {
    conform_linear("q4", &(dnk_packing){&dnk_format_q4, 256, NULL}, 1, 1, 1, few_rows);
    conform_linear("f16", &(dnk_packing){&dnk_format_f16, 0, NULL}, 1, 1, 1, few_rows);
}

/* Any two or three neighbours make one node. */
static const dnk_packing mixed[] = {{&dnk_format_q4, 128, NULL},  {&dnk_format_q4, 16, NULL},
                                    {&dnk_format_f16, 0, NULL},   {&dnk_format_q8, 64, NULL},
                                    {&dnk_format_e0m4, 32, NULL}, {&dnk_format_f32, 0, NULL}};

TEST(fused_nodes_with_mixed_formats) {
    for (size_t i = 0; i + 2 <= DNK_COUNT_OF(mixed); i++) {
        conform_gated("mixed gate", mixed + i, 2, (dnk_activation)(i % DNK_ACTIVATION_COUNT), few_rows);
    }
    conform_split("three mixed parts", mixed, 3, 3, few_rows);
    conform_split("two mixed parts", mixed + 3, 2, 2, few_rows);
}

/* The CPU takes rows 264 at a time. These leave a few rows, and then many, for a second round. */
TEST(more_rows_than_one_round) {
    static const cue cues[] = {{.count = 266, .wanted = 266}, {.count = 277, .wanted = 30}, {0}};
    conform_linear("q4", mixed, 1, 20, 35, cues);
    conform_gated("q4 and f16", mixed + 1, 2, DNK_GELU_TANH, cues);
}

/* ---- Attention ---- */

TEST(attention_across_pages) {
    /* Steps end just before, at and just after the edges of pages of 64. */
    static const cue cues[] = {
        {0, 0, 1, .wanted = 1},   {0, 1, 62, .wanted = 62}, {0, 63, 1, .wanted = 1},  {0, 64, 1, .wanted = 1},
        {0, 65, 60, .wanted = 0}, {0, 125, 9, .wanted = 9}, {0, 134, 1, .wanted = 1}, {0}};
    static const attention_shape shapes[] = {
        {3, 1, 16, 8, false}, {2, 3, 10, 3, true}, {1, 7, 22, 4, false}, {1, 2, 80, 40, true}, {2, 1, 1, 0, false}};
    for (size_t i = 0; i < DNK_COUNT_OF(shapes); i++) conform_attention(shapes[i], cues);
}

TEST(attention_with_a_very_large_group) {
    static const cue cues[] = {{0, 0, 5, .wanted = 5}, {0, 5, 1, .wanted = 1}, {0}};
    conform_attention((attention_shape){1, 53, 6, 3, false}, cues);
}

/* The GPU takes positions 256 at a time, and splits those blocks between work-groups when a segment has few rows. */
TEST(attention_after_a_long_past) {
    static const cue cues[] = {{0, 0, 254, .origin = SEEDED},
                               {0, 254, 3, .wanted = 3},
                               {0, 257, 1, .wanted = 1},
                               {0, 250, 9, .wanted = 9},
                               {0, 259, 1000, .origin = SEEDED},
                               {0, 1259, 1, .wanted = 1},
                               {1, 0, 2, .wanted = 1, .joined = true},
                               {0, 1260, 5, .wanted = 5},
                               {0}};
    conform_attention((attention_shape){1, 9, 6, 3, false}, cues);
    conform_attention((attention_shape){2, 1, 12, 0, false}, cues);
}

TEST(attention_with_very_large_heads) {
    static const cue cues[] = {{0, 0, 3, .wanted = 3}, {0, 3, 255, .origin = SEEDED}, {0, 258, 1, .wanted = 1}, {0}};
    conform_attention((attention_shape){2, 2, 266, 130, false}, cues);
    conform_attention((attention_shape){1, 1, DNK_MAX_HEAD_SIZE, 0, false}, cues);
}

TEST(attention_over_rows_copied_from_another_cache) {
    static const cue cues[] = {{0, 0, 70, .wanted = 1},     {1, 0, 67, .wanted = 1}, {1, 61, 9, .origin = COPIED},
                               {1, 2, 3, .origin = COPIED}, {1, 70, 2, .wanted = 2}, {0}};
    conform_attention((attention_shape){2, 3, 10, 5, true}, cues);
}

static const cue batches[] = {
    {0, 0, 70, .wanted = 2},
    {1, 0, 3, .wanted = 0, .joined = true},
    {2, 0, 20, .wanted = 20, .joined = true},
    {2, 20, 1, .wanted = 1},
    {0, 70, 1, .wanted = 1, .joined = true},
    {1, 3, 1, .wanted = 1, .joined = true},
    {1, 4, 1, .wanted = 0},
    {0, 71, 1, .wanted = 1},
    {1, 5, 30, .wanted = 1, .joined = true},
    {0},
};

TEST(attention_over_several_segments) {
    conform_attention((attention_shape){2, 3, 12, 6, false}, batches);
}

TEST(a_rewind_hides_what_the_cache_held) {
    static const cue cues[] = {{0, 0, 90, .wanted = 1},
                               {0, 50, 3, .wanted = 3},
                               {0, 53, 90, .wanted = 1, .poisoned = true},
                               {0, 53, 1, .wanted = 1},
                               {0, 54, 13, .wanted = 13},
                               {0, 67, 1, .wanted = 1},
                               {0, 0, 20, .wanted = 1, .poisoned = true},
                               {0, 0, 1, .wanted = 1},
                               {0, 1, 7, .wanted = 7},
                               {0}};
    conform_attention((attention_shape){2, 1, 20, 10, false}, cues);
    conform_attention((attention_shape){1, 7, 6, 0, false}, cues);
}

/* To weigh those rows by 0, as PyTorch does, would let a NaN through. */
TEST(attention_hides_later_rows_of_the_same_step) {
    static const cue cues[] = {{0, 0, 9, .wanted = 9, .poisoned = true, .clean = 5},
                               {0, 5, 3, .wanted = 3, .poisoned = true, .clean = 1},
                               {0, 6, 1, .wanted = 1},
                               {0}};
    conform_attention((attention_shape){2, 1, 8, 4, false}, cues);
}

/* ---- Local attention and soft caps ---- */

/* Windows on both sides of a page, of the chunk and of the whole text. The rings of the small ones wrap several times.
 */
TEST(local_attention_in_a_ring) {
    enum { CHUNK = 40, STEPS = 27 };
    static const size_t counts[] = {CHUNK, 1, 23, CHUNK, 2, 1, 37, 5, CHUNK};
    static const size_t windows[] = {1, 5, 24, 63, 64, 65, 150, 100000};
    static const attention_shape shapes[] = {{2, 1, 8, 4, false}, {1, 3, 6, 0, false}};
    cue cues[STEPS + 1] = {0};
    for (size_t i = 0, position = 0; i < STEPS; position += cues[i++].count) {
        const size_t count = counts[i % DNK_COUNT_OF(counts)];
        cues[i] = (cue){0, position, count, .wanted = count};
    }
    for (size_t i = 0; i < DNK_COUNT_OF(windows); i++) conform_local_attention(shapes[i % 2], windows[i], 0, cues);
}

TEST(local_attention_with_a_long_window_or_a_long_chunk) {
    static const cue steps[] = {
        {0, 0, 200, .wanted = 200}, {0, 200, 200, .wanted = 200}, {0, 400, 1, .wanted = 1}, {0}};
    conform_local_attention((attention_shape){1, 2, 6, 3, false}, 70, 0, steps);
    static const cue past[] = {{0, 0, 700, .origin = SEEDED},
                               {0, 700, 9, .wanted = 9},
                               {0, 709, 1, .wanted = 1},
                               {0, 710, 600, .origin = SEEDED},
                               {0, 1310, 1, .wanted = 1},
                               {0, 1311, 5, .wanted = 5},
                               {0}};
    conform_local_attention((attention_shape){1, 4, 6, 3, false}, 600, 0, past);
}

/* After a text of `end` tokens, the oldest row that a ring must hold is the first that position end - CHUNK - 1 sees.
 * With windows of 56 and 120, what dnk_ring_rows asks for is whole pages. */
TEST(a_rewind_to_the_edge_of_a_ring) {
    enum { CHUNK = 8 };
    static const size_t windows[] = {3, 56, 57, 120};
    for (size_t i = 0; i < 2 * DNK_COUNT_OF(windows); i++) {
        const size_t window = windows[i / 2];
        const size_t end = i % 2 ? 320 : 301;
        const size_t edge = end - dnk_ring_rows(window, CHUNK) + window - 1;
        const cue cues[] = {{0, 0, end - CHUNK, .origin = SEEDED},
                            {0, end - CHUNK, CHUNK, .wanted = 1, .poisoned = true},
                            {0, edge, 1, .wanted = 1},
                            {0, edge, CHUNK, .wanted = CHUNK},
                            {0, edge + CHUNK, CHUNK, .wanted = CHUNK},
                            {0, 0, 3, .wanted = 3},
                            {0}};
        conform_local_attention((attention_shape){2, 2, 6, 3, false}, window, 0, cues);
    }
}

TEST(local_attention_over_several_segments) {
    conform_local_attention((attention_shape){2, 3, 12, 6, false}, 12, 0, batches);
    static const cue cues[] = {{0, 0, 190, .origin = SEEDED},
                               {1, 0, 61, .origin = SEEDED},
                               {0, 190, 5, .wanted = 5},
                               {1, 61, 7, .wanted = 7, .joined = true},
                               {2, 0, 2, .wanted = 2, .joined = true},
                               {1, 68, 1, .wanted = 1},
                               {0, 195, 1, .wanted = 1, .joined = true},
                               {0}};
    conform_local_attention((attention_shape){1, 2, 8, 4, true}, 20, 1.5F, cues);
}

/* As when a saved sequence is restored: only the rows that the next token sees, over a cache full of NaNs. */
TEST(a_write_starts_a_ring_at_any_position) {
    static const cue cues[] = {{1, 0, 50, .poisoned = true},
                               {1, 50, 50, .poisoned = true},
                               {1, 100, 50, .poisoned = true},
                               {0, 0, 211, .origin = SEEDED},
                               {1, 202, 4, .origin = COPIED},
                               {1, 206, 5, .origin = COPIED},
                               {1, 211, 1, .wanted = 1},
                               {1, 212, 50, .wanted = 50},
                               {2, 379, 9, .origin = SEEDED},
                               {2, 388, 7, .wanted = 7},
                               {0}};
    conform_local_attention((attention_shape){2, 3, 10, 5, false}, 10, 0, cues);
}

TEST(attention_with_a_soft_cap) {
    conform_local_attention((attention_shape){2, 2, 16, 8, false}, 0, 0.7F, batches);
    conform_local_attention((attention_shape){1, 1, 10, 0, false}, 0, 50, batches);
}

/* The CPU takes 8192 elements at a time. */
TEST(scale_and_soft_cap) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *x = DNK_APPLY(s.graph, &dnk_op_scale, "", &(dnk_scale_attrs){-2.5F}, sketch_embedding(&s, 1203));
    sketch_end(&s, DNK_APPLY(s.graph, &dnk_op_soft_cap, "", &(dnk_soft_cap_attrs){1.5F}, x));
    conform_fused("a scale and a soft cap", &s, &dnk_op_soft_cap, few_rows);
}

/* ---- Whole models ---- */

static sketch model(const dnk_packing *packings, size_t count) {
    sketch s = sketch_begin(packings, count);
    sketch_end(&s, sketch_linear(&s, sketch_transformer(&s, 2), 37, false));
    return s;
}

TEST(a_model_before_and_after_the_passes) {
    sketch s = model(&(dnk_packing){&dnk_format_f32, 0, NULL}, 1);
    conform("plain model", s.graph, batches, DNK_F32, EXACT);
    assert_ok(dnk_pass_optimize(s.graph, &test_error));
    conform("optimized model", s.graph, batches, DNK_F32, EXACT);
    conform("optimized model", s.graph, batches, DNK_F16, HALF_CACHE);
    dnk_graph_destroy(s.graph);
}

TEST(a_quantized_model) {
    sketch s = model(mixed, DNK_COUNT_OF(mixed));
    assert_ok(dnk_pass_optimize(s.graph, &test_error));
    conform("mixed model", s.graph, batches, DNK_F16, INT8_ROWS);
    if (conformance_backend(&(dnk_program_options){0})->q8_kv) {
        conform("mixed model", s.graph, batches, DNK_I8, INT8_ROWS);
    }
    dnk_graph_destroy(s.graph);
}

TEST(ops_that_fusion_leaves_alone) {
    for (int kind = 0; kind < DNK_ACTIVATION_COUNT; kind++) {
        sketch s = sketch_begin(NULL, 0);
        sketch_end(&s, sketch_activation(&s, sketch_norm(&s, sketch_embedding(&s, 57), 19), (dnk_activation)kind));
        conform_fused("a norm of each head, and an activation", &s, &dnk_op_rms_norm, few_rows);
    }
}

TEST(rope_that_fusion_leaves_alone) {
    static const cue cues[] = {{0, 0, 3, .wanted = 3}, {0, DNK_MAX_CONTEXT - 5, 5, .wanted = 5}, {0}};
    for (int interleaved = 0; interleaved < 2; interleaved++) {
        sketch s = sketch_begin(NULL, 0);
        sketch_end(&s, sketch_rope(&s, sketch_embedding(&s, 3 * 23), sketch_angles(&s, 9), 23, interleaved));
        conform_fused("a partial RoPE", &s, &dnk_op_rope, cues);
    }
}

TEST(layer_norm) {
    enum { WIDTH = 57 };
    for (int biased = 0; biased < 2; biased++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *x = sketch_activation(&s, sketch_embedding(&s, WIDTH), DNK_SILU); /* Its mean is not 0. */
        sketch_end(&s, DNK_APPLY(s.graph, &dnk_op_layer_norm, "", &(dnk_norm_attrs){0.05F}, x, sketch_vector(&s, WIDTH),
                                 biased ? sketch_vector(&s, WIDTH) : NULL));
        conform_fused("a layer norm", &s, &dnk_op_layer_norm, few_rows);
    }
}

/* Every op in a few rows, for a simulator that is too slow for the rest. */
TEST(every_kernel_briefly) {
    static const cue cues[] = {{0, 0, 3, .wanted = 2}, {0, 3, 1, .wanted = 1}, {0}};
    static const dnk_packing packings[] = {{&dnk_format_q4, 16, NULL}, {&dnk_format_q8, 16, NULL}};
    sketch s = sketch_begin(packings, DNK_COUNT_OF(packings));
    dnk_value *x = sketch_embedding(&s, 6);
    dnk_value *q = sketch_linear(&s, sketch_norm(&s, x, 6), 12, true);
    q = sketch_rope(&s, q, sketch_angles(&s, 2), 6, false);
    x = sketch_attention(&s, q, x, sketch_gate(&s, x, sketch_activation(&s, x, DNK_GELU)), 6);
    sketch_end(&s, sketch_linear(&s, sketch_norm(&s, x, 6), 5, false));
    assert_ok(dnk_pass_optimize(s.graph, &test_error));
    conform("every kernel", s.graph, cues, DNK_F16, INT8_ROWS);
    dnk_graph_destroy(s.graph);
}

/* ---- Refusals ---- */

static void check_failed_steps(const dnk_backend *backend, dnk_program_options options, const dnk_graph *graph) {
    dnk_program *program = NULL;
    dnk_state *state = NULL;
    assert_ok(backend->compile(graph, &options, &program, &test_error));
    assert_ok(backend->create_state(program, 8, &state, &test_error));
    int32_t tokens[] = {1, 2, 3};
    float before[37];
    float after[37];
    atomic_bool cancel = false;
    dnk_segment segment = {state, tokens, .count = 2, .wanted = 1};
    dnk_step step = {&segment, 1, before, &cancel};
    assert_ok(backend->step(program, &step, &test_error));

    step.logits = after;
    segment.count = 3;
    assert_fails(backend->step(program, &step, &test_error), DNK_INVALID_ARGUMENT, "from 1 to 2 tokens");
    segment.count = 2;
    tokens[1] = 1000;
    if (program->backend == &dnk_backend_opencl) {
        assert_ok(backend->step(program, &step, &test_error)); /* Its kernel reports nothing, but stays in the table. */
    } else {
        assert_fails(backend->step(program, &step, &test_error), DNK_INVALID_ARGUMENT, "id 1000");
    }
    tokens[1] = 2;
    cancel = true;
    assert_fails(backend->step(program, &step, &test_error), DNK_CANCELLED, "cancelled");
    cancel = false;
    assert_ok(backend->step(program, &step, &test_error));
    assert_memory_equal(after, before, sizeof before);
    backend->destroy_state(state);
    backend->destroy(program);
}

TEST(a_failed_step_leaves_the_program_usable) {
    sketch s = model(mixed, DNK_COUNT_OF(mixed));
    dnk_program_options options = {.context = 8, .chunk = 2, .kv = DNK_F32};
    check_failed_steps(&dnk_backend_reference, options, s.graph);
    const dnk_backend *backend = conformance_backend(&options);
    check_failed_steps(backend, options, s.graph);
    dnk_graph_destroy(s.graph);
}

TEST(the_cpu_refuses_what_it_cannot_run) {
    sketch s = model(NULL, 0);
    dnk_program *program = NULL;
    dnk_program_options options = {.context = 8, .kv = DNK_F32};
    assert_fails(dnk_backend_cpu.compile(s.graph, &options, &program, &test_error), DNK_UNSUPPORTED, "not packed");
    options.variant = "mmx";
    assert_fails(dnk_backend_cpu.compile(s.graph, &options, &program, &test_error), DNK_INVALID_ARGUMENT, "'mmx'");
    assert_null(program);
    dnk_graph_destroy(s.graph);
}

int main(int argc, char **argv) {
    conformance_begin(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linear_ops_in_every_format),
        cmocka_unit_test(linear_in_every_group_and_deeper_than_one_slice),
        cmocka_unit_test(linear_with_enough_panels_for_wide_work_items),
        cmocka_unit_test(the_smallest_linear),
        cmocka_unit_test(fused_nodes_with_mixed_formats),
        cmocka_unit_test(more_rows_than_one_round),
        cmocka_unit_test(attention_across_pages),
        cmocka_unit_test(attention_with_a_very_large_group),
        cmocka_unit_test(attention_after_a_long_past),
        cmocka_unit_test(attention_with_very_large_heads),
        cmocka_unit_test(attention_over_rows_copied_from_another_cache),
        cmocka_unit_test(attention_hides_later_rows_of_the_same_step),
        cmocka_unit_test(attention_over_several_segments),
        cmocka_unit_test(a_rewind_hides_what_the_cache_held),
        cmocka_unit_test(local_attention_in_a_ring),
        cmocka_unit_test(local_attention_with_a_long_window_or_a_long_chunk),
        cmocka_unit_test(a_rewind_to_the_edge_of_a_ring),
        cmocka_unit_test(local_attention_over_several_segments),
        cmocka_unit_test(a_write_starts_a_ring_at_any_position),
        cmocka_unit_test(attention_with_a_soft_cap),
        cmocka_unit_test(scale_and_soft_cap),
        cmocka_unit_test(a_model_before_and_after_the_passes),
        cmocka_unit_test(a_quantized_model),
        cmocka_unit_test(ops_that_fusion_leaves_alone),
        cmocka_unit_test(rope_that_fusion_leaves_alone),
        cmocka_unit_test(layer_norm),
        cmocka_unit_test(every_kernel_briefly),
        cmocka_unit_test(a_failed_step_leaves_the_program_usable),
        cmocka_unit_test(the_cpu_refuses_what_it_cannot_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
