/* The part of the conformance suite for faults that other engines have had on GPUs: values that a half cannot hold,
 * and kernels that are wrong for one format or one count of rows. */
#include <stdlib.h>

#include "base/size.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/conformance.h"
#include "support/numbers.h"

/* Quantized weights, since theirs are the products that a GPU takes in half. */
static const dnk_packing coded[] = {{&dnk_format_e0m4, 32, NULL}, {&dnk_format_q8, 32, NULL}};

static const cue prefill_and_decode[] = {{0, 0, 11, .wanted = 11}, {0, 11, 1, .wanted = 1}, {0}};

/* Rows of `middle` plus or minus a few 32nds. */
static dnk_value *rows_near(sketch *s, float middle) {
    float table[SKETCH_TOKENS][64];
    for (size_t token = 0; token < SKETCH_TOKENS; token++) {
        for (size_t i = 0; i < 64; i++) table[token][i] = middle + (float)random_between(&s->random, -2, 2) / 32;
    }
    return sketch_lookup(s, table[0], 64);
}

/* Every token's row is `size` and its negative in turn. */
static dnk_value *alternating_rows(sketch *s, float size, size_t width) {
    float table[SKETCH_TOKENS * 64];
    require(width <= 64 && width % 2 == 0);
    for (size_t i = 0; i < SKETCH_TOKENS * width; i++) table[i] = i % 2 ? -size : size;
    return sketch_lookup(s, table, width);
}

/* The dot products are near 147,000, and differ by tens. F32 holds a score to about 0.01. */
TEST(r20_attention_scores_past_the_range_of_half) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *q = rows_near(&s, 48);
    dnk_value *k = rows_near(&s, 48);
    sketch_end(&s, sketch_attention(&s, q, k, sketch_embedding(&s, 64), 64));
    conform("large scores", s.graph, prefill_and_decode, DNK_F16, 2e-2);
    dnk_graph_destroy(s.graph);
}

/* Rows that reach 2e5 go into a product with no norm, come out of it, and join the residual. */
TEST(r21_a_residual_past_the_range_of_half) {
    for (size_t i = 0; i < DNK_COUNT_OF(coded); i++) {
        sketch s = sketch_begin(&coded[i], 1);
        dnk_value *rows = sketch_embedding(&s, 64);
        dnk_value *x = sketch_gate(&s, rows, alternating_rows(&s, 1e5F, 64));
        sketch_end(&s, sketch_residual(&s, x, sketch_linear(&s, x, 64, false)));
        conform_fused("a large residual", &s, &dnk_op_linear, prefill_and_decode);
    }
}

/* [800, -800, 800, -800] is about [1, -1, 1, -1] after either norm. */
TEST(r22_a_norm_whose_squares_pass_the_range_of_half) {
    static const float ones[] = {1, 1, 1, 1};
    static const dnk_op *const norms[] = {&dnk_op_rms_norm, &dnk_op_layer_norm};
    for (size_t i = 0; i < DNK_COUNT_OF(norms); i++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *x = alternating_rows(&s, 800, 4);
        dnk_value *gain = dnk_graph_constant(s.graph, "", &(dnk_tensor){DNK_F32, 1, {4}, .data = (void *)ones});
        sketch_end(&s, DNK_APPLY(s.graph, norms[i], "", &(dnk_norm_attrs){1e-6F}, x, gain));
        dnk_program_options options = {.kv = DNK_F16};
        const dnk_backend *backend = conformance_backend(&options);
        const recording played = play(backend, options, s.graph, prefill_and_decode);
        name_case("%s alone", norms[i]->name);
        for (size_t j = 0; j < played.rows * played.width; j++) assert_near(played.values[j], j % 2 ? -1 : 1, EXACT);
        free(played.values);
        dnk_graph_destroy(s.graph);
    }
}

TEST(r22_the_same_norm_fused_into_a_product) {
    sketch s = sketch_begin(coded, 1);
    sketch_end(&s, sketch_linear(&s, sketch_norm(&s, alternating_rows(&s, 800, 4), 4), 19, false));
    assert_ok(dnk_pass_fuse(s.graph, &test_error));
    require(dnk_input(s.graph->last->previous, DNK_LINEAR_GAIN));
    conform_fused("a fused norm of large rows", &s, &dnk_op_linear, prefill_and_decode);
}

/* A half counts in twos from 2048, and in fours from 4096. The tolerances are those of small positions. */
TEST(r23_positions_that_a_half_cannot_tell_apart) {
    static const cue cues[] = {{0, 0, 2047, .origin = SEEDED},    {0, 2047, 5, .wanted = 5}, {0, 2049, 1, .wanted = 1},
                               {0, 2050, 2045, .origin = SEEDED}, {0, 4095, 6, .wanted = 6}, {0, 4097, 1, .wanted = 1},
                               {0, 4098, 101, .origin = SEEDED},  {0, 4199, 1, .wanted = 1}, {0}};
    conform_attention((attention_shape){1, 2, 16, 8, false}, cues);
}

static const cue one_two_and_33[] = {
    {0, 0, 1, .wanted = 1}, {0, 1, 2, .wanted = 2}, {0, 3, 33, .wanted = 33}, {0, 36, 1, .wanted = 1}, {0}};

TEST(r63_every_format_on_1_2_and_33_rows) {
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        const dnk_packing packing = {*format, (*format)->default_group, NULL};
        conform_linear((*format)->name, &packing, 1, 128, 32, one_two_and_33);
    }
}

TEST(r63_groups_of_1_4_and_7_query_heads) {
    for (size_t group = 1; group <= 7; group += 3) {
        conform_attention((attention_shape){2, group, 16, 8, false}, one_two_and_33);
    }
}

int main(int argc, char **argv) {
    conformance_begin(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(r20_attention_scores_past_the_range_of_half),
        cmocka_unit_test(r21_a_residual_past_the_range_of_half),
        cmocka_unit_test(r22_a_norm_whose_squares_pass_the_range_of_half),
        cmocka_unit_test(r22_the_same_norm_fused_into_a_product),
        cmocka_unit_test(r23_positions_that_a_half_cannot_tell_apart),
        cmocka_unit_test(r63_every_format_on_1_2_and_33_rows),
        cmocka_unit_test(r63_groups_of_1_4_and_7_query_heads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
