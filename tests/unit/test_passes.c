/* Each rewrite fires, leaves a near miss alone, and keeps the reference results. Then the choice of formats. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/reference/reference.h"
#include "graph/verify.h"
#include "passes/fuse/rules.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/numbers.h"
#include "support/playback.h"
#include "support/sketch.h"

typedef dnk_status pass(dnk_graph *graph, dnk_error *err);

typedef struct op_list {
    char text[512];
} op_list;

/* Embeddings are left out. An op with more than its plain inputs has their count after a slash. */
static op_list ops_of(const dnk_graph *graph) {
    op_list list = {""};
    char *end = list.text;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        if (node->op == &dnk_op_embedding) continue;
        require(end < list.text + sizeof list.text - 32);
        end += sprintf(end, "%s%s", end == list.text ? "" : " ", node->op->name);
        if (node->input_count > 3) end += sprintf(end, "/%zu", node->input_count);
    }
    return list;
}

static recording results_of(const dnk_graph *graph) {
    static const cue cues[] = {{0, 0, 5, .wanted = 2}, {0, 5, 2, .wanted = 0}, {0, 7, 3, .wanted = 3}, {0}};
    return play(&dnk_backend_reference, (dnk_program_options){.kv = DNK_F32}, graph, cues);
}

/* Ends the sketch at `x`, runs the pass and destroys the graph. NULL `ops` means that nothing changes. */
static void expect(sketch *s, dnk_value *x, pass *run, const char *ops) {
    sketch_end(s, x);
    const op_list unchanged = ops_of(s->graph);
    const recording before = results_of(s->graph);
    assert_ok(run(s->graph, &test_error));
    assert_ok(dnk_graph_verify(s->graph, &test_error));
    const op_list after = ops_of(s->graph);
    assert_string_equal(after.text, ops ? ops : unchanged.text);
    name_case("%s", after.text);
    assert_plays_alike(results_of(s->graph), &before, 2e-6);
    free(before.values);
    dnk_graph_destroy(s->graph);
}

/* ---- Fusion ---- */

static dnk_status fuse_gate(dnk_graph *graph, dnk_error *err) {
    return dnk_rules_apply(graph, (const dnk_rule *[]){&dnk_fuse_gate}, 1, err);
}

TEST(a_gate_fuses_in_either_order) {
    for (int kind = 0; kind < DNK_ACTIVATION_COUNT; kind++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *x = sketch_embedding(&s, 5);
        dnk_value *gate = sketch_activation(&s, sketch_linear(&s, x, 7, kind != 0), (dnk_activation)kind);
        dnk_value *up = sketch_linear(&s, x, 7, true);
        expect(&s, kind == 1 ? sketch_gate(&s, up, gate) : sketch_gate(&s, gate, up), dnk_pass_fuse,
               "GatedLinear/6 SelectRows");
    }
}

TEST(a_gate_needs_one_input_and_no_other_reader) {
    enum { OTHER_X, GATE_IS_READ, ACTIVATION_IS_READ, UP_IS_READ, NO_ACTIVATION, MISSES };
    for (int miss = 0; miss < MISSES; miss++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *x = sketch_embedding(&s, 5);
        dnk_value *gate = sketch_linear(&s, x, 7, false);
        dnk_value *active = miss == NO_ACTIVATION ? gate : sketch_activation(&s, gate, DNK_SILU);
        dnk_value *up = sketch_linear(&s, miss == OTHER_X ? sketch_embedding(&s, 5) : x, 7, false);
        dnk_value *y = sketch_gate(&s, active, up);
        dnk_value *const read[MISSES] = {[GATE_IS_READ] = gate, [ACTIVATION_IS_READ] = active, [UP_IS_READ] = up};
        expect(&s, read[miss] ? sketch_residual(&s, y, read[miss]) : y, fuse_gate, NULL);
    }
}

TEST(a_residual_fuses_even_if_it_is_computed_later) {
    for (int side = 0; side < 2; side++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *product = sketch_linear(&s, sketch_embedding(&s, 5), 7, side);
        dnk_value *other = sketch_activation(&s, sketch_embedding(&s, 7), DNK_GELU);
        expect(&s, side ? sketch_residual(&s, other, product) : sketch_residual(&s, product, other), dnk_pass_fuse,
               "Activation Linear/5 SelectRows");
    }
}

TEST(a_linear_takes_one_residual_and_only_if_nothing_else_reads_it) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *x = sketch_embedding(&s, 5);
    expect(&s, sketch_residual(&s, sketch_residual(&s, sketch_linear(&s, x, 5, true), x), x), dnk_pass_fuse,
           "Linear/5 Residual SelectRows");
    s = sketch_begin(NULL, 0);
    x = sketch_linear(&s, sketch_embedding(&s, 5), 5, true);
    expect(&s, sketch_residual(&s, x, x), dnk_pass_fuse, NULL);
}

static void expect_siblings(size_t count, bool one_input, const char *ops) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *x = sketch_embedding(&s, 5);
    dnk_value *y = sketch_linear(&s, x, 7, true);
    for (size_t i = 1; i < count; i++) {
        dnk_value *next = sketch_linear(&s, one_input ? x : sketch_embedding(&s, 5), 7, i % 2);
        y = sketch_gate(&s, sketch_residual(&s, y, y), next);
    }
    expect(&s, y, dnk_pass_fuse, ops);
}

TEST(siblings_fuse_up_to_three_at_a_time) {
    expect_siblings(2, true, "SplitLinear/6 Residual Gate SelectRows");
    expect_siblings(3, true, "SplitLinear/7 Residual Gate Residual Gate SelectRows");
    expect_siblings(4, true, "SplitLinear/7 Residual Gate Residual Gate Linear Residual Gate SelectRows");
    expect_siblings(2, false, NULL);
}

TEST(a_sibling_does_not_move_ahead_of_its_bias) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *x = sketch_embedding(&s, 5);
    dnk_value *first = sketch_linear(&s, x, 2, false);
    float values[] = {1, -2};
    dnk_value *constant = dnk_graph_constant(s.graph, "", &(dnk_tensor){DNK_F32, 1, {2}, .data = values});
    dnk_value *bias = sketch_activation(&s, constant, DNK_SILU);
    dnk_value *second = DNK_APPLY(s.graph, &dnk_op_linear, "", NULL, x, sketch_matrix(&s, 2, 5), bias);
    expect(&s, sketch_gate(&s, first, second), dnk_pass_fuse, NULL);
}

TEST(a_norm_fuses_once_and_only_over_whole_rows) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *x = sketch_norm(&s, sketch_norm(&s, sketch_embedding(&s, 6), 6), 6);
    expect(&s, sketch_linear(&s, x, 7, true), dnk_pass_fuse, "RMSNorm Linear/4 SelectRows");

    s = sketch_begin(NULL, 0);
    expect(&s, sketch_linear(&s, sketch_norm(&s, sketch_embedding(&s, 6), 3), 7, true), dnk_pass_fuse, NULL);

    s = sketch_begin(NULL, 0);
    x = sketch_norm(&s, sketch_embedding(&s, 6), 6);
    expect(&s, sketch_gate(&s, x, sketch_linear(&s, x, 6, true)), dnk_pass_fuse, NULL);
}

TEST(rope_fuses_only_if_q_and_k_turn_alike) {
    enum { HALVES, INTERLEAVED, OTHER_ANGLES, OTHER_PAIRING, OTHER_HEADS, ONLY_Q, CASES };
    for (int kind = 0; kind < CASES; kind++) {
        sketch s = sketch_begin(NULL, 0);
        const dnk_node *angles = sketch_angles(&s, 2);
        const size_t head = kind == OTHER_HEADS ? 12 : 6;
        dnk_value *q = sketch_rope(&s, sketch_embedding(&s, 24), angles, head, kind == INTERLEAVED);
        dnk_value *k = sketch_embedding(&s, 12);
        if (kind == OTHER_ANGLES) angles = sketch_angles(&s, 2);
        if (kind != ONLY_Q) k = sketch_rope(&s, k, angles, head, kind == INTERLEAVED || kind == OTHER_PAIRING);
        expect(&s, sketch_attention(&s, q, k, sketch_embedding(&s, 12), 6), dnk_pass_fuse,
               kind <= INTERLEAVED ? "RopeAngles Attention/5 SelectRows" : NULL);
    }
}

/* ---- Rows ---- */

TEST(rows_are_selected_once_for_each_value) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *x = sketch_embedding(&s, 6);
    expect(&s, sketch_residual(&s, x, sketch_linear(&s, sketch_norm(&s, x, 6), 6, true)), dnk_pass_hoist_rows,
           "SelectRows RMSNorm Linear Residual");
}

TEST(what_attention_reads_keeps_all_its_rows) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *x = sketch_norm(&s, sketch_embedding(&s, 6), 6);
    expect(&s, sketch_residual(&s, x, sketch_attention(&s, x, x, x, 3)), dnk_pass_hoist_rows,
           "RMSNorm Attention SelectRows SelectRows Residual");
    s = sketch_begin(NULL, 0);
    x = sketch_embedding(&s, 6);
    expect(&s, sketch_attention(&s, x, x, x, 3), dnk_pass_hoist_rows, NULL);
}

TEST(a_layer_becomes_five_nodes) {
    sketch s = sketch_begin(NULL, 0);
    expect(&s, sketch_linear(&s, sketch_transformer(&s, 2), 9, false), dnk_pass_optimize,
           "RopeAngles SplitLinear/7 Attention/5 Linear/5 GatedLinear/5 Linear/5 "
           "SplitLinear/7 Attention/5 SelectRows SelectRows Linear/5 GatedLinear/5 Linear/5 Linear/4");
}

/* ---- Formats ---- */

typedef struct choices {
    dnk_packing table, layer, head;
    dnk_weights_summary summary;
} choices;

/* An embedding of 32 tokens, a square layer and a head. No weight is read, so they have no data. */
static choices choose(size_t width, const dnk_format *stored, bool tied, const dnk_format *format, size_t group) {
    sketch s = sketch_begin(NULL, 0);
    const dnk_matrix tokens = {&dnk_layout_rows, 32, width, .dtype = DNK_BF16};
    const dnk_matrix square = {&dnk_layout_rows, width, width, .format = stored, .group = stored ? 16 : 0};
    dnk_value *table = dnk_graph_matrix(s.graph, "table", &tokens);
    dnk_value *layer = dnk_graph_matrix(s.graph, "layer", &square);
    dnk_value *head = tied ? table : dnk_graph_matrix(s.graph, "head", &tokens);
    dnk_value *x = DNK_APPLY(s.graph, &dnk_op_embedding, "", NULL, s.ports.tokens, table);
    x = DNK_APPLY(s.graph, &dnk_op_linear, "", NULL, x, layer);
    sketch_end(&s, DNK_APPLY(s.graph, &dnk_op_linear, "", NULL, x, head));
    assert_ok(dnk_pass_optimize(s.graph, &test_error));
    assert_ok(dnk_pass_quantize(s.graph, format, group, &test_error));
    choices made = {table->packing, layer->packing, head->packing, {0}};
    assert_ok(dnk_weights_summarize(s.graph, &made.summary, &test_error));
    dnk_graph_destroy(s.graph);
    return made;
}

static bool is(dnk_packing packing, const dnk_format *format, size_t group) {
    return packing.format == format && packing.group == group;
}

TEST(token_tables_get_eight_bits_under_a_four_bit_format) {
    choices made = choose(64, NULL, false, &dnk_format_e0m4, 32);
    require(is(made.table, &dnk_format_q8, 32) && is(made.head, &dnk_format_q8, 32));
    require(is(made.layer, &dnk_format_e0m4, 32));
    made = choose(64, NULL, true, &dnk_format_f16, 32);
    require(is(made.table, &dnk_format_f16, 0) && is(made.layer, &dnk_format_f16, 0));
}

TEST(auto_goes_by_size_and_keeps_what_is_quantized) {
    /* These widths lie on either side of half a billion parameters. */
    require(is(choose(22300, NULL, true, NULL, 0).layer, &dnk_format_q8, dnk_format_q8.default_group));
    require(is(choose(22400, NULL, true, NULL, 0).layer, &dnk_format_q4, dnk_format_q4.default_group));
    require(is(choose(64, &dnk_format_q4_wide, true, NULL, 0).layer, &dnk_format_q4_wide, 16));
    require(is(choose(64, &dnk_format_q4_wide, true, &dnk_format_q8, 128).layer, &dnk_format_q8, 128));
}

TEST(the_summary_tells_of_weights_that_are_quantized_again) {
    require(choose(64, &dnk_format_q4_wide, true, &dnk_format_q4, 16).summary.changed == &dnk_format_q4_wide);
    require(choose(64, &dnk_format_q4, true, &dnk_format_q4, 32).summary.changed == &dnk_format_q4);
    require(!choose(64, &dnk_format_q4, true, &dnk_format_q4, 16).summary.changed);
    require(!choose(64, &dnk_format_q4_wide, true, NULL, 0).summary.changed);
}

TEST(a_table_of_positions_is_never_quantized) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *table = sketch_matrix(&s, 300, 16);
    dnk_value *places = DNK_APPLY(s.graph, &dnk_op_embedding, "", NULL, s.ports.positions, table);
    sketch_end(&s, sketch_residual(&s, places, sketch_embedding(&s, 16)));
    assert_ok(dnk_pass_quantize(s.graph, &dnk_format_q4, 16, &test_error));
    require(is(table->packing, &dnk_format_f32, 0));
    dnk_weights_summary summary;
    assert_ok(dnk_weights_summarize(s.graph, &summary, &test_error));
    require(summary.format == &dnk_format_q8);
    dnk_graph_destroy(s.graph);
}

TEST(the_summary_counts_a_tied_matrix_once_and_names_the_layers_format) {
    const dnk_weights_summary summary = choose(16, NULL, true, &dnk_format_q4, 16).summary;
    assert_int_equal(summary.parameters, 32 * 16 + 16 * 16);
    assert_int_equal(summary.bytes, 32 * (2 + 16) + 16 * (2 + 1 + 8));
    require(summary.format == &dnk_format_q4 && summary.group == 16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gate_fuses_in_either_order),
        cmocka_unit_test(a_gate_needs_one_input_and_no_other_reader),
        cmocka_unit_test(a_residual_fuses_even_if_it_is_computed_later),
        cmocka_unit_test(a_linear_takes_one_residual_and_only_if_nothing_else_reads_it),
        cmocka_unit_test(siblings_fuse_up_to_three_at_a_time),
        cmocka_unit_test(a_sibling_does_not_move_ahead_of_its_bias),
        cmocka_unit_test(a_norm_fuses_once_and_only_over_whole_rows),
        cmocka_unit_test(rope_fuses_only_if_q_and_k_turn_alike),
        cmocka_unit_test(rows_are_selected_once_for_each_value),
        cmocka_unit_test(what_attention_reads_keeps_all_its_rows),
        cmocka_unit_test(a_layer_becomes_five_nodes),
        cmocka_unit_test(token_tables_get_eight_bits_under_a_four_bit_format),
        cmocka_unit_test(auto_goes_by_size_and_keeps_what_is_quantized),
        cmocka_unit_test(the_summary_tells_of_weights_that_are_quantized_again),
        cmocka_unit_test(a_table_of_positions_is_never_quantized),
        cmocka_unit_test(the_summary_counts_a_tied_matrix_once_and_names_the_layers_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
