/* MatMulNBits. The codes that pad a row's last block are never read. */
#include <inttypes.h>

#include "base/size.h"
#include "ops/math/operands.h"

enum { TILE_ROWS = 32, TILE_DEPTH = 128, LANES = 4 };

typedef struct layout {
    size_t depth, channels, bits, block_size;
    size_t blocks;     /* In a channel. */
    size_t code_bytes; /* Of a channel. */
    size_t zero_bytes; /* Of a channel, if the zero points are packed. */
} layout;

static layout layout_of(const dnk_mat_mul_nbits_attrs *attrs) {
    layout b = {.depth = (size_t)attrs->K,
                .channels = (size_t)attrs->N,
                .bits = (size_t)attrs->bits,
                .block_size = (size_t)attrs->block_size};
    b.blocks = dnk_divide_up(b.depth, b.block_size);
    b.code_bytes = b.blocks * b.block_size * b.bits / 8;
    b.zero_bytes = dnk_divide_up(b.blocks * b.bits, 8);
    return b;
}

static dnk_status check_weights(dnk_graph *graph, const dnk_node *node, dnk_error *err) {
    const layout b = layout_of(node->attrs);
    const unsigned floats = 1U << node->inputs[DNK_NBITS_A]->type.dtype;
    const dnk_value *zeros = dnk_input(node, DNK_NBITS_ZERO_POINTS);
    const size_t zeros_each = zeros && zeros->type.dtype == DNK_U8 ? b.zero_bytes : b.blocks;
    DNK_TRY(dnk_expect_dtype(node, DNK_NBITS_B, 1 << DNK_U8, err));
    DNK_TRY(dnk_expect_count(graph, node, DNK_NBITS_B, b.channels * b.code_bytes, err));
    DNK_TRY(dnk_expect_dtype(node, DNK_NBITS_SCALES, DNK_NARROW_FLOATS, err));
    DNK_TRY(dnk_expect_count(graph, node, DNK_NBITS_SCALES, b.channels * b.blocks, err));
    DNK_TRY(dnk_expect_dtype(node, DNK_NBITS_ZERO_POINTS, DNK_NARROW_FLOATS | 1 << DNK_U8, err));
    DNK_TRY(dnk_expect_count(graph, node, DNK_NBITS_ZERO_POINTS, b.channels * zeros_each, err));
    DNK_TRY(dnk_expect_dtype(node, DNK_NBITS_BIAS, floats, err));
    return dnk_expect_count(graph, node, DNK_NBITS_BIAS, b.channels, err);
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_mat_mul_nbits_attrs *attrs = node->attrs;
    dnk_type result = node->inputs[DNK_NBITS_A]->type;
    if (dnk_input(node, DNK_NBITS_G_IDX)) return dnk_fail(err, DNK_UNSUPPORTED, "the input g_idx is not supported");
    if (attrs->K < 1 || attrs->K > DNK_MAX_MATRIX_SIDE || attrs->N < 1 || attrs->N > DNK_MAX_MATRIX_SIDE) {
        return dnk_fail(err, DNK_INVALID_MODEL, "K is %" PRId64 " and N is %" PRId64 "; each must be from 1 to %d",
                        attrs->K, attrs->N, DNK_MAX_MATRIX_SIDE);
    }
    if (result.rank == 0) return dnk_fail(err, DNK_INVALID_MODEL, "input 0 is a scalar");
    DNK_TRY(dnk_expect_packing(attrs->bits, attrs->block_size, err));
    DNK_TRY(dnk_expect_dtype(node, DNK_NBITS_A, DNK_NARROW_FLOATS, err));
    DNK_TRY(dnk_unify_dims(graph, result.dims[result.rank - 1], dnk_dim_constant(graph->dims, attrs->K), "inner sizes",
                           NULL, err));
    result.dims[result.rank - 1] = dnk_dim_constant(graph->dims, attrs->N);
    node->outputs[0]->type = result;
    return check_weights(graph, node, err);
}

static double zero_point(const dnk_call *call, const layout *b, size_t channel, size_t block) {
    const dnk_tensor *zeros = dnk_call_input(call, DNK_NBITS_ZERO_POINTS);
    if (!zeros) return 1U << (b->bits - 1);
    if (zeros->dtype != DNK_U8) return dnk_load_real(zeros, channel * b->blocks + block);
    return dnk_packed_code(dnk_element_at(zeros, channel * b->zero_bytes), block, b->bits);
}

/* Weights `first` to `first + count` of one channel. */
static void unpack(const dnk_call *call, const layout *b, size_t channel, size_t first, size_t count, double *out) {
    const uint8_t *codes = dnk_element_at(call->inputs[DNK_NBITS_B], channel * b->code_bytes);
    for (size_t k = first; k < first + count;) {
        const size_t block = k / b->block_size;
        const size_t end = dnk_min(first + count, (block + 1) * b->block_size);
        const double scale = dnk_load_real(call->inputs[DNK_NBITS_SCALES], channel * b->blocks + block);
        const double zero = zero_point(call, b, channel, block);
        for (; k < end; k++) out[k - first] = scale * (dnk_packed_code(codes, k, b->bits) - zero);
    }
}

/* Several sums at once, so that no addition waits for the one before. */
static double dot(const float *a, const double *weights, size_t count) {
    double sums[LANES] = {0};
    size_t k = 0;
    for (; k + LANES <= count; k += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) sums[lane] += a[k + lane] * weights[k + lane];
    }
    for (; k < count; k++) sums[0] += a[k] * weights[k];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* One channel of up to TILE_ROWS rows, which share the work of unpacking. */
static void multiply_tile(const dnk_call *call, const layout *b, size_t channel, size_t first_row, size_t rows) {
    const dnk_tensor *a = call->inputs[DNK_NBITS_A];
    const dnk_tensor *bias = dnk_call_input(call, DNK_NBITS_BIAS);
    double sums[TILE_ROWS] = {0};
    double weights[TILE_DEPTH] = {0};
    float values[TILE_DEPTH];
    for (size_t k = 0; k < b->depth; k += TILE_DEPTH) {
        const size_t count = dnk_min(TILE_DEPTH, b->depth - k);
        unpack(call, b, channel, k, count, weights);
        for (size_t row = 0; row < rows; row++) {
            dnk_floats_load(a->dtype, a->data, (first_row + row) * b->depth + k, count, values);
            sums[row] += dot(values, weights, count);
        }
    }
    const double offset = bias ? dnk_load_real(bias, channel) : 0;
    for (size_t row = 0; row < rows; row++) {
        dnk_store_real(call->outputs[0], (first_row + row) * b->channels + channel, sums[row] + offset);
    }
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    const layout b = layout_of(call->attrs);
    const size_t rows = dnk_tensor_rows(call->inputs[DNK_NBITS_A]);
    DNK_TRY(dnk_check_sizes(dnk_tensor_width(call->inputs[DNK_NBITS_A]), b.depth, "inner sizes", err));
    for (size_t row = 0; row < rows; row += TILE_ROWS) {
        for (size_t channel = 0; channel < b.channels; channel++) {
            multiply_tile(call, &b, channel, row, dnk_min(TILE_ROWS, rows - row));
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {DNK_FIELD(dnk_mat_mul_nbits_attrs, K, INT),
                                   DNK_FIELD(dnk_mat_mul_nbits_attrs, N, INT),
                                   DNK_FIELD(dnk_mat_mul_nbits_attrs, bits, INT),
                                   DNK_FIELD(dnk_mat_mul_nbits_attrs, block_size, INT),
                                   DNK_FIELD(dnk_mat_mul_nbits_attrs, accuracy_level, INT),
                                   {0}};
static const dnk_mat_mul_nbits_attrs defaults = {.bits = 4};

const dnk_op dnk_op_mat_mul_nbits = {.name = "MatMulNBits",
                                     .min_inputs = 3,
                                     .max_inputs = 6,
                                     .fields = fields,
                                     .attrs_size = sizeof(dnk_mat_mul_nbits_attrs),
                                     .defaults = &defaults,
                                     .infer = infer,
                                     .reference = reference};
