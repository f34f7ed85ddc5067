/* Products with constants and gathers from them are raised without a copy, and near misses are not. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "base/size.h"
#include "export/dnk.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/coded_matrix.h"
#include "support/numbers.h"
#include "support/playback.h"
#include "support/row_raising.h"

enum { DEPTH = 40, CHANNELS = 36, VOCABULARY = SKETCH_TOKENS + 1 };

/* ---- Building. Nodes are not folded, as those on large weights would not be. ---- */

static dnk_value *constant(sketch *s, dnk_dtype dtype, size_t rows, size_t columns) {
    uint8_t *data = dnk_graph_alloc(s->graph, rows * columns, dnk_dtype_size(dtype));
    require(data);
    for (size_t i = 0; i < rows * columns; i++) {
        float number = 0;
        random_floats(&s->random, 0.25F, 1, &number);
        if (dtype == DNK_U8) data[i] = (uint8_t)random_between(&s->random, 0, 255);
        if (dtype != DNK_U8) dnk_floats_store(dtype, data, i, 1, &number);
    }
    return dnk_graph_constant(s->graph, "", &(dnk_tensor){dtype, 2, {rows, columns}, .data = data});
}

static dnk_value *cast(sketch *s, dnk_value *x, dnk_dtype to) {
    return x->type.dtype == to ? x : DNK_APPLY(s->graph, &dnk_op_cast, "", &(dnk_cast_attrs){to}, x);
}

static dnk_value *flip(sketch *s, dnk_value *x) {
    return DNK_APPLY(s->graph, &dnk_op_transpose, "", NULL, x);
}

#define INTS(s, ...) dnk_int_vector((s)->graph, (int64_t[]){__VA_ARGS__}, DNK_COUNT_OF(((int64_t[]){__VA_ARGS__})))
#define RESHAPE(s, x, ...) DNK_APPLY((s)->graph, &dnk_op_reshape, "", NULL, (x), INTS((s), __VA_ARGS__))

static dnk_value *input(sketch *s) {
    const dnk_matrix rows = plain_matrix(constant(s, DNK_F32, VOCABULARY, DEPTH)->data, VOCABULARY, DEPTH);
    dnk_value *table = dnk_graph_matrix(s->graph, "", &rows);
    return batch_of(s, DNK_APPLY(s->graph, &dnk_op_embedding, "", NULL, s->ports.tokens, table), 0);
}

static dnk_value *binary(sketch *s, const dnk_op *op, dnk_value *a, dnk_value *b) {
    return DNK_APPLY(s->graph, op, "", NULL, a, b);
}

static dnk_value *product(sketch *s, dnk_value *weights) {
    return binary(s, &dnk_op_mat_mul, input(s), weights);
}

/* The tokens as a file takes them: I64 [1, new]. */
static dnk_value *ids(sketch *s) {
    return dnk_unsqueeze(s->graph, "", cast(s, s->ports.tokens, DNK_I64), INTS(s, 0));
}

static const dnk_matrix *matrix_of(const sketch *s, const dnk_op *op) {
    const dnk_value *weights = dnk_input(first_node(s, op), DNK_LINEAR_WEIGHTS);
    require(weights);
    return weights->matrix;
}

/* Raises the sketch and starts another. */
static void expect(sketch *s, dnk_value *y, const char *ops) {
    raise_sketch(s, y, ops);
    dnk_graph_destroy(s->graph);
    *s = sketch_begin(NULL, 0);
}

/* ---- Float weights ---- */

static dnk_value *disguise(sketch *s, int way, dnk_value *stored) {
    dnk_value *wide = cast(s, stored, DNK_F32); /* [DEPTH, CHANNELS] */
    switch (way) {
    case 0: return wide;
    case 1: return flip(s, RESHAPE(s, wide, CHANNELS, DEPTH));
    case 2: return RESHAPE(s, cast(s, flip(s, flip(s, stored)), DNK_F32), 1, DEPTH, CHANNELS);
    default: return cast(s, flip(s, RESHAPE(s, stored, CHANNELS, DEPTH)), DNK_F32);
    }
}

TEST(weights_are_seen_through_casts_transposes_and_reshapes) {
    for (int way = 0; way < 4; way++) {
        for (dnk_dtype dtype = DNK_F32; dtype <= DNK_F64; dtype++) {
            sketch s = sketch_begin(NULL, 0);
            dnk_value *stored = constant(&s, dtype, DEPTH, CHANNELS);
            raise_sketch(&s, product(&s, disguise(&s, way, stored)), "Embedding Linear");
            require(matrix_of(&s, &dnk_op_linear)->data.data == stored->data);
            dnk_graph_destroy(s.graph);
        }
    }
}

TEST(other_right_operands_are_not_weights) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *rounded = cast(&s, cast(&s, constant(&s, DNK_F32, DEPTH, CHANNELS), DNK_F16), DNK_F32);
    expect(&s, product(&s, rounded), "Cast Cast Embedding MatMul");
    expect(&s, product(&s, cast(&s, constant(&s, DNK_U8, DEPTH, CHANNELS), DNK_F32)), "Cast Embedding MatMul");
    dnk_value *shuffled = RESHAPE(&s, flip(&s, constant(&s, DNK_F32, DEPTH, CHANNELS)), DEPTH, CHANNELS);
    expect(&s, product(&s, shuffled), "Transpose Embedding MatMul");
    expect(&s, product(&s, RESHAPE(&s, constant(&s, DNK_F32, DEPTH, 6), 2, DEPTH, 3)), "Embedding MatMul");
    expect(&s, binary(&s, &dnk_op_mat_mul, sketch_embedding(&s, 1), constant(&s, DNK_F32, 1, 8)), "Embedding MatMul");
    dnk_graph_destroy(s.graph);
}

TEST(a_bias_is_one_vector_along_the_channels) {
    enum { RIGHT, LEFT, TWICE, IS_READ, OF_EACH_HEAD, OF_ONE_NUMBER, WAYS };
    static const char *const ops[WAYS] = {"Embedding Linear",          "Embedding Linear",     "Embedding Linear Add",
                                          "Embedding Linear Add Gate", "Embedding Linear Add", "Embedding Linear Add"};
    sketch s = sketch_begin(NULL, 0);
    for (int way = 0; way < WAYS; way++) {
        dnk_value *y = product(&s, constant(&s, DNK_F32, DEPTH, CHANNELS));
        if (way == OF_EACH_HEAD) y = RESHAPE(&s, y, -1, 2, CHANNELS / 2);
        dnk_value *bias = constant(&s, DNK_F32, 1,
                                   way == OF_EACH_HEAD    ? CHANNELS / 2
                                   : way == OF_ONE_NUMBER ? 1
                                                          : CHANNELS);
        dnk_value *sum = way == LEFT ? binary(&s, &dnk_op_add, bias, y) : binary(&s, &dnk_op_add, y, bias);
        if (way == TWICE) sum = binary(&s, &dnk_op_add, sum, bias);
        expect(&s, way == IS_READ ? binary(&s, &dnk_op_mul, sum, y) : sum, ops[way]);
    }
    dnk_graph_destroy(s.graph);
}

/* ---- MatMulNBits ---- */

typedef struct coding {
    size_t bits, block;
    dnk_dtype scales;
    dnk_dtype zeros; /* DNK_BOOL for none. */
    const dnk_format *format;
} coding;

static dnk_value *coded_product(sketch *s, const coding *c) {
    const size_t blocks = dnk_divide_up(DEPTH, c->block);
    const size_t zeros = c->zeros == DNK_U8 ? dnk_divide_up(blocks * c->bits, 8) : blocks;
    dnk_value *x = input(s);
    dnk_value *codes = constant(s, DNK_U8, CHANNELS, blocks * c->block * c->bits / 8);
    dnk_value *scales = cast(s, constant(s, c->scales, CHANNELS, blocks), DNK_F32);
    dnk_value *points = c->zeros == DNK_BOOL ? NULL : constant(s, c->zeros, CHANNELS, zeros);
    const dnk_mat_mul_nbits_attrs attrs = {DEPTH, CHANNELS, (int64_t)c->bits, (int64_t)c->block, 0};
    return DNK_APPLY(s->graph, &dnk_op_mat_mul_nbits, "", &attrs, x, codes, scales, points, NULL,
                     sketch_vector(s, CHANNELS));
}

static void assert_repacks_exactly(const dnk_matrix *matrix) {
    dnk_matrix packed = packed_matrix_create(matrix, &(dnk_packing){matrix->format, matrix->group, NULL});
    require(dnk_matrix_equal(matrix, &packed));
    test_matrix_free(&packed);
}

TEST(coded_weights_keep_their_values) {
    static const coding codings[] = {
        {4, 16, DNK_F32, DNK_U8, &dnk_format_q4_wide}, {4, 32, DNK_F32, DNK_BOOL, &dnk_format_q4_wide},
        {4, 256, DNK_F16, DNK_U8, &dnk_format_q4},     {8, 16, DNK_F16, DNK_BOOL, &dnk_format_q8},
        {8, 32, DNK_F16, DNK_U8, &dnk_format_q8_wide}, {8, 64, DNK_F32, DNK_BOOL, &dnk_format_q8_wide},
    };
    for (const coding *c = codings; c < codings + DNK_COUNT_OF(codings); c++) {
        sketch s = sketch_begin(NULL, 0);
        raise_sketch(&s, coded_product(&s, c), "Embedding Linear");
        const dnk_matrix *matrix = matrix_of(&s, &dnk_op_linear);
        require(matrix->format == c->format && matrix->group == c->block);
        assert_repacks_exactly(matrix);
        dnk_graph_destroy(s.graph);
    }
}

TEST(what_no_format_holds_stays_a_primitive) {
    sketch s = sketch_begin(NULL, 0);
    expect(&s, coded_product(&s, &(coding){4, 32, DNK_F32, DNK_F32, NULL}), "Embedding MatMulNBits");
    expect(&s, coded_product(&s, &(coding){4, 512, DNK_F32, DNK_U8, NULL}), "Embedding MatMulNBits");
    expect(&s, coded_product(&s, &(coding){2, 32, DNK_F32, DNK_U8, NULL}), "Embedding MatMulNBits");
    dnk_graph_destroy(s.graph);
}

static dnk_value *filled(sketch *s, dnk_value *value, double number) {
    dnk_tensor tensor;
    require(dnk_value_tensor(value, &tensor));
    const void *element = dnk_scalar(s->graph, tensor.dtype, number)->data;
    const size_t size = dnk_dtype_size(tensor.dtype);
    for (size_t i = 0; i < dnk_tensor_count(&tensor); i++) memcpy((char *)tensor.data + i * size, element, size);
    return value;
}

TEST(r29_codes_past_the_end_of_a_row_do_not_count) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *ones = binary(&s, &dnk_op_gather, filled(&s, constant(&s, DNK_F32, VOCABULARY, DEPTH), 1), ids(&s));
    dnk_value *codes = filled(&s, constant(&s, DNK_U8, CHANNELS, 32), 0xFF);
    for (size_t channel = 0; channel < CHANNELS; channel++) memset((char *)codes->data + channel * 32, 0x99, DEPTH / 2);
    const dnk_mat_mul_nbits_attrs attrs = {DEPTH, CHANNELS, 4, 32, 0};
    raise_sketch(&s,
                 DNK_APPLY(s.graph, &dnk_op_mat_mul_nbits, "", &attrs, ones, codes,
                           filled(&s, constant(&s, DNK_F32, CHANNELS, 2), 0.5)),
                 "Embedding Linear");

    dnk_value *weights = dnk_input(first_node(&s, &dnk_op_linear), DNK_LINEAR_WEIGHTS);
    dnk_matrix packed = packed_matrix_create(weights->matrix, &weights->packing);
    weights->matrix = &packed;
    static const cue cues[] = {{.count = 1, .wanted = 1}, {.count = 3, .wanted = 3}, {.count = 9, .wanted = 9}, {0}};
    const recording y = play(&dnk_backend_cpu, (dnk_program_options){.threads = 1, .kv = DNK_F32}, s.graph, cues);
    for (size_t i = 0; i < y.rows * y.width; i++) assert_near(y.values[i], 20, 1e-5);
    free(y.values);
    test_matrix_free(&packed);
    dnk_graph_destroy(s.graph);
}

/* ---- Packed products ---- */

static dnk_value *slice(sketch *s, dnk_value *x, int64_t axis, int64_t start, int64_t end, int64_t step) {
    return DNK_APPLY(s->graph, &dnk_op_slice, "", NULL, x, INTS(s, start), INTS(s, end), INTS(s, axis), INTS(s, step));
}

static dnk_value *packed_product(sketch *s, int layout) {
    if (layout == 2) return coded_product(s, &(coding){4, 16, DNK_F32, DNK_U8, NULL});
    dnk_value *y = product(s, disguise(s, layout, constant(s, DNK_F32, DEPTH, CHANNELS)));
    return binary(s, &dnk_op_add, y, sketch_vector(s, CHANNELS));
}

TEST(a_packed_product_becomes_one_for_each_part) {
    for (int way = 0; way < 6; way++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *y = packed_product(&s, way % 3);
        if (way >= 3) y = RESHAPE(&s, y, 1, -1, 6, 6);
        dnk_value *inputs[] = {y, way >= 3 ? INTS(&s, 3, 2, 1) : INTS(&s, 18, 11, 7)};
        const dnk_node *split = dnk_graph_node(s.graph, &dnk_op_split, "", inputs, 2, &(dnk_split_attrs){2, 0}, 3);
        require(split);
        y = DNK_APPLY(s.graph, &dnk_op_concat, "", &(dnk_axis_attrs){2}, split->outputs[2], split->outputs[0],
                      split->outputs[1]);
        raise_sketch(&s, y, "Embedding Linear Linear Linear Concat");
        assert_ok(dnk_pass_fuse(s.graph, &test_error));
        const dnk_value *last = dnk_input(first_node(&s, &dnk_op_split_linear), DNK_SPLIT_WEIGHTS_3);
        require(last);
        if (last->matrix->format) assert_repacks_exactly(last->matrix);
        dnk_graph_destroy(s.graph);
    }
}

static bool keep_progress(void *user_data, uint64_t done, uint64_t total) {
    uint64_t *last = user_data;
    assert_in_range(done, last[0], total);
    last[0] = done;
    last[1] = total;
    return true;
}

TEST(the_parts_of_a_matrix_count_once_in_the_progress_of_packing) {
    /* Three blocks of 16 have 24 bytes of codes, 12 of scales and 2 of zero points. */
    static const uint64_t channel_bytes[] = {DEPTH * sizeof(float), DEPTH * sizeof(float), 24 + 12 + 2};
    for (int layout = 0; layout < 3; layout++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *y = packed_product(&s, layout);
        dnk_value *gate = slice(&s, y, -1, 0, 18, 1);
        raise_sketch(&s, binary(&s, &dnk_op_mul, gate, slice(&s, y, -1, 18, 36, 1)), "Embedding Linear Linear Gate");
        assert_ok(dnk_pass_quantize(s.graph, NULL, 0, &test_error));
        uint64_t last[2] = {0};
        dnk_sink sink = {0};
        const dnk_export_options options = {.threads = 1, .progress = keep_progress, .user_data = last};
        assert_ok(dnk_export_dnk(s.graph, &options, &sink, &test_error));
        assert_int_equal(last[0], VOCABULARY * DEPTH * sizeof(float) + CHANNELS * channel_bytes[layout]);
        assert_int_equal(last[1], last[0]);
        dnk_region_free(&sink.region);
        dnk_graph_destroy(s.graph);
    }
}

TEST(only_disjoint_runs_of_channels_are_parts) {
    enum { HALVES, OVERLAP, STRIDED, IS_READ, OF_EACH_HEAD, WAYS };
    sketch s = sketch_begin(NULL, 0);
    for (int way = 0; way < WAYS; way++) {
        dnk_value *y = packed_product(&s, 0);
        const int64_t half = way == OF_EACH_HEAD ? 9 : 18;
        if (way == OF_EACH_HEAD) y = RESHAPE(&s, y, -1, 2, 18);
        dnk_value *a = way == STRIDED ? slice(&s, y, -1, 0, 36, 2) : slice(&s, y, -1, 0, half, 1);
        dnk_value *b = way == OVERLAP ? slice(&s, y, -1, 17, 35, 1) : slice(&s, y, -1, half, INT64_MAX, 1);
        dnk_value *gated = binary(&s, &dnk_op_mul, b, a);
        if (way == IS_READ) gated = DNK_APPLY(s.graph, &dnk_op_concat, "", &(dnk_axis_attrs){-1}, gated, y);
        expect(&s, gated,
               way == HALVES    ? "Embedding Linear Linear Gate"
               : way == IS_READ ? "Embedding Linear Slice Slice Gate Concat"
                                : "Embedding Linear Slice Slice Gate");
    }
    dnk_graph_destroy(s.graph);
}

/* ---- Tables ---- */

static dnk_value *places(sketch *s, int64_t offset) {
    dnk_dims *dims = s->graph->dims;
    const dnk_dim *start = dnk_dim_add(dims, dnk_decoder_past(s->graph), dnk_dim_constant(dims, offset));
    dnk_value *limit = dnk_dim_scalar(s->graph, dnk_dim_add(dims, start, s->ports.tokens->type.dims[0]));
    dnk_value *range = DNK_FOLD(s->graph, &dnk_op_range, "", NULL, dnk_dim_scalar(s->graph, start), limit,
                                dnk_int_scalar(s->graph, 1));
    dnk_value *rows = binary(s, &dnk_op_gather, constant(s, DNK_F32, 16, DEPTH), range);
    return batch_of(s, rows, 0);
}

TEST(a_table_is_gathered_by_token_or_added_by_position) {
    sketch s = sketch_begin(NULL, 0);
    dnk_value *table = flip(&s, cast(&s, constant(&s, DNK_BF16, DEPTH, VOCABULARY), DNK_F32));
    dnk_value *x = binary(&s, &dnk_op_gather, table, ids(&s));
    expect(&s, binary(&s, &dnk_op_add, x, places(&s, 0)), "Embedding Embedding Residual");
    x = input(&s);
    expect(&s, binary(&s, &dnk_op_add, x, places(&s, 1)), "Embedding Range Gather Residual");
    x = input(&s);
    expect(&s, binary(&s, &dnk_op_mul, x, places(&s, 0)), "Embedding Range Gather Gate");

    dnk_value *negative = DNK_APPLY(s.graph, &dnk_op_neg, "", NULL, ids(&s));
    expect(&s, binary(&s, &dnk_op_gather, constant(&s, DNK_F32, VOCABULARY, DEPTH), negative), "Cast Neg Gather");
    table = constant(&s, DNK_F32, VOCABULARY, VOCABULARY);
    expect(&s, DNK_APPLY(s.graph, &dnk_op_gather, "", &(dnk_axis_attrs){1}, table, ids(&s)), "Cast Gather");
    dnk_graph_destroy(s.graph);
}

TEST(a_coded_table_in_each_storage) {
    sketch s = sketch_begin(NULL, 0);
    for (int way = 0; way < 12; way++) {
        const dnk_gather_quantized_attrs attrs = {0, 1, 16, 4, way % 3};
        const size_t blocks = way < 6 ? 4 : 3; /* The last is half full. */
        const bool gapless = way % 2 && attrs.storage != DNK_CODES_UINT8;
        dnk_value *zeros = gapless ? constant(&s, DNK_U8, VOCABULARY / 2, blocks) : constant(&s, DNK_U8, VOCABULARY, 2);
        dnk_value *codes = constant(&s, DNK_U8, VOCABULARY, blocks * 8 - 4);
        expect(&s,
               DNK_APPLY(s.graph, &dnk_op_gather_block_quantized, "", &attrs, codes, ids(&s),
                         constant(&s, DNK_F32, VOCABULARY, blocks), way % 2 ? zeros : NULL),
               gapless && blocks == 3 ? "Cast GatherBlockQuantized" : "Embedding");
    }
    dnk_graph_destroy(s.graph);
}

/* Raises the sketch and destroys it. */
static bool becomes_tied(sketch *s, dnk_value *logits) {
    raise_sketch(s, logits, "Embedding Linear");
    const bool tied = matrix_of(s, &dnk_op_embedding) == matrix_of(s, &dnk_op_linear);
    dnk_graph_destroy(s->graph);
    return tied;
}

TEST(a_head_is_tied_only_if_every_weight_is_the_tables) {
    enum { ROWS = 200, WIDE = 300, COUNT = ROWS * WIDE };
    static const size_t changes[] = {COUNT, 0, COUNT - 1, 70 * WIDE + 3, 130 * WIDE + 290};
    for (size_t i = 0; i < DNK_COUNT_OF(changes); i++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *table = constant(&s, DNK_F32, ROWS, WIDE);
        dnk_value *head = constant(&s, DNK_F32, WIDE, ROWS);
        for (size_t k = 0; k < COUNT; k++) {
            ((float *)head->data)[k % WIDE * ROWS + k / WIDE] =
                ((const float *)table->data)[k] + (float)(k == changes[i]);
        }
        dnk_value *x = binary(&s, &dnk_op_gather, table, ids(&s));
        assert_int_equal(becomes_tied(&s, binary(&s, &dnk_op_mat_mul, x, head)), changes[i] == COUNT);
    }
}

TEST(a_coded_head_is_tied_only_with_the_same_scales) {
    for (int same = 0; same < 2; same++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *codes = constant(&s, DNK_U8, VOCABULARY * 2, 16);
        dnk_value *scales = constant(&s, DNK_F32, VOCABULARY, 2);
        dnk_value *x = DNK_APPLY(s.graph, &dnk_op_gather_block_quantized, "",
                                 (&(dnk_gather_quantized_attrs){0, 1, 32, 4, DNK_CODES_UINT8}),
                                 RESHAPE(&s, codes, VOCABULARY, 32), ids(&s), scales);
        const dnk_mat_mul_nbits_attrs attrs = {64, VOCABULARY, 4, 32, 0};
        dnk_value *logits = DNK_APPLY(s.graph, &dnk_op_mat_mul_nbits, "", &attrs, x, codes,
                                      same ? scales : constant(&s, DNK_F32, VOCABULARY, 2));
        assert_int_equal(becomes_tied(&s, logits), same);
    }
}

TEST(weights_that_two_layers_read_are_one_matrix) {
    for (int transposed = 0; transposed < 2; transposed++) {
        sketch s = sketch_begin(NULL, 0);
        dnk_value *square = constant(&s, DNK_F32, DEPTH, DEPTH);
        dnk_value *y = product(&s, square);
        raise_sketch(&s, binary(&s, &dnk_op_mat_mul, y, transposed ? flip(&s, square) : square),
                     "Embedding Linear Linear");
        assert_int_equal(dnk_input(first_node(&s, &dnk_op_linear), DNK_LINEAR_WEIGHTS)->uses, 2 - transposed);
        dnk_graph_destroy(s.graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_are_seen_through_casts_transposes_and_reshapes),
        cmocka_unit_test(other_right_operands_are_not_weights),
        cmocka_unit_test(a_bias_is_one_vector_along_the_channels),
        cmocka_unit_test(coded_weights_keep_their_values),
        cmocka_unit_test(what_no_format_holds_stays_a_primitive),
        cmocka_unit_test(r29_codes_past_the_end_of_a_row_do_not_count),
        cmocka_unit_test(a_packed_product_becomes_one_for_each_part),
        cmocka_unit_test(the_parts_of_a_matrix_count_once_in_the_progress_of_packing),
        cmocka_unit_test(only_disjoint_runs_of_channels_are_parts),
        cmocka_unit_test(a_table_is_gathered_by_token_or_added_by_position),
        cmocka_unit_test(a_coded_table_in_each_storage),
        cmocka_unit_test(a_head_is_tied_only_if_every_weight_is_the_tables),
        cmocka_unit_test(a_coded_head_is_tied_only_with_the_same_scales),
        cmocka_unit_test(weights_that_two_layers_read_are_one_matrix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
