/* MatMul and MatMulInteger: a [..., rows, depth] times b [..., depth, columns]. The leading axes broadcast. A vector
 * counts as one row of a, or one column of b, and that axis is not in the result. */
#include "base/size.h"
#include "graph/print.h"
#include "ops/math/operands.h"

enum { A, B, A_ZERO_POINT, B_ZERO_POINT };

/* One product of the batch. `a`, `b` and `y` are the indices of its matrices' first elements. */
typedef struct product {
    size_t rows, depth, columns;
    size_t a, b, y;
} product;

static size_t batch_rank(size_t rank) {
    return rank > 2 ? rank - 2 : 0;
}

static dnk_status infer_shape(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_type *a = &node->inputs[A]->type;
    const dnk_type *b = &node->inputs[B]->type;
    if (a->rank == 0 || b->rank == 0) return dnk_fail(err, DNK_INVALID_MODEL, "an operand is a scalar");
    DNK_TRY(dnk_unify_dims(graph, a->dims[a->rank - 1], b->dims[batch_rank(b->rank)], "inner sizes", NULL, err));

    dnk_type result = *a;
    dnk_type other = *b;
    result.rank = batch_rank(a->rank);
    other.rank = batch_rank(b->rank);
    DNK_TRY(dnk_broadcast_types(graph, &result, &other, &result, err));
    if (a->rank > 1) result.dims[result.rank++] = a->dims[a->rank - 2];
    if (b->rank > 1) result.dims[result.rank++] = b->dims[b->rank - 1];
    node->outputs[0]->type = result;
    return DNK_OK;
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(dnk_expect_alike(node, A, DNK_NUMBERS, err));
    return infer_shape(graph, node, err);
}

/* A zero point is one number, or a vector with one for each row of a or each column of b. */
static dnk_status check_zero_point(dnk_graph *graph, const dnk_node *node, size_t operand, dnk_error *err) {
    const dnk_type *codes = &node->inputs[operand]->type;
    const dnk_value *zero = dnk_input(node, A_ZERO_POINT + operand);
    DNK_TRY(dnk_expect_dtype(node, operand, DNK_BYTES, err));
    DNK_TRY(dnk_expect_dtype(node, A_ZERO_POINT + operand, 1U << codes->dtype, err));
    if (!zero || dnk_dim_is(dnk_type_count(graph->dims, &zero->type), 1)) return DNK_OK;
    if (zero->type.rank == 1 && codes->rank > 1 && zero->type.dims[0] == codes->dims[codes->rank - 2 + operand]) {
        return DNK_OK;
    }
    return dnk_fail(err, DNK_UNSUPPORTED, "the zero point of %s is %s; only a scalar or a vector is supported",
                    dnk_type_show(graph, codes).text, dnk_type_show(graph, &zero->type).text);
}

static dnk_status infer_integer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    DNK_TRY(check_zero_point(graph, node, A, err));
    DNK_TRY(check_zero_point(graph, node, B, err));
    DNK_TRY(infer_shape(graph, node, err));
    node->outputs[0]->type.dtype = DNK_I32;
    return DNK_OK;
}

/* y [columns] += a [depth] * b [depth, columns] */
static void add_row_f32(const float *a, const float *b, float *restrict y, size_t depth, size_t columns) {
    size_t k = 0;
    for (; k + 4 <= depth; k += 4, b += 4 * columns) {
        for (size_t n = 0; n < columns; n++) {
            y[n] += (a[k] * b[n] + a[k + 1] * b[columns + n]) +
                    (a[k + 2] * b[2 * columns + n] + a[k + 3] * b[3 * columns + n]);
        }
    }
    for (; k < depth; k++, b += columns) {
        for (size_t n = 0; n < columns; n++) y[n] += a[k] * b[n];
    }
}

/* A few rows of b at a time, which stay in the cache while every row of a meets them. */
static void multiply_f32(const dnk_call *call, const product *p) {
    enum { BAND = 16 };
    const float *a = (const float *)call->inputs[A]->data + p->a;
    const float *b = (const float *)call->inputs[B]->data + p->b;
    float *y = (float *)call->outputs[0]->data + p->y;
    for (size_t k = 0; k < p->depth; k += BAND) {
        for (size_t row = 0; row < p->rows; row++) {
            add_row_f32(a + row * p->depth + k, b + k * p->columns, y + row * p->columns, dnk_min(BAND, p->depth - k),
                        p->columns);
        }
    }
}

static void multiply_any(const dnk_call *call, const product *p) {
    const dnk_tensor *a = call->inputs[A];
    const dnk_tensor *b = call->inputs[B];
    for (size_t i = 0; i < p->rows * p->columns; i++) {
        const size_t row = p->a + i / p->columns * p->depth;
        const size_t column = p->b + i % p->columns;
        if (dnk_dtype_is_float(a->dtype)) {
            double sum = 0;
            for (size_t k = 0; k < p->depth; k++) {
                sum += dnk_load_real(a, row + k) * dnk_load_real(b, column + k * p->columns);
            }
            dnk_store_real(call->outputs[0], p->y + i, sum);
        } else {
            uint64_t sum = 0;
            for (size_t k = 0; k < p->depth; k++) {
                sum += (uint64_t)dnk_load_int(a, row + k) * (uint64_t)dnk_load_int(b, column + k * p->columns);
            }
            dnk_store_int(call->outputs[0], p->y + i, (int64_t)sum);
        }
    }
}

static uint32_t zero_point(const dnk_call *call, size_t input, size_t index) {
    const dnk_tensor *zero = dnk_call_input(call, input);
    return zero ? (uint32_t)dnk_load_int(zero, dnk_tensor_count(zero) == 1 ? 0 : index) : 0;
}

/* Flipping the top bit of a signed byte adds 128 to it, so one loop serves both types. What that and b's zero point
 * add to a result is the row's sum times a constant, which comes off at the end. */
static void multiply_bytes(const dnk_call *call, const product *p) {
    const uint8_t flip = call->inputs[B]->dtype == DNK_I8 ? 0x80 : 0;
    const size_t columns = p->columns;
    for (size_t row = 0; row < p->rows; row++) {
        uint32_t *restrict y = (uint32_t *)call->outputs[0]->data + p->y + row * columns;
        const uint32_t a_zero = zero_point(call, A_ZERO_POINT, row);
        uint32_t row_sum = 0;
        for (size_t k = 0; k < p->depth; k++) {
            const uint32_t a = (uint32_t)dnk_load_int(call->inputs[A], p->a + row * p->depth + k) - a_zero;
            const uint8_t *b = (const uint8_t *)call->inputs[B]->data + p->b + k * columns;
            for (size_t n = 0; n < columns; n++) y[n] += a * (uint32_t)(b[n] ^ flip);
            row_sum += a;
        }
        for (size_t n = 0; n < columns; n++) y[n] -= row_sum * (zero_point(call, B_ZERO_POINT, n) + flip);
    }
}

/* Clears the result, and then calls `multiply` for each product that is not empty. */
static dnk_status run_batch(const dnk_call *call, void (*multiply)(const dnk_call *, const product *), dnk_error *err) {
    dnk_tensor a = *call->inputs[A];
    dnk_tensor b = *call->inputs[B];
    dnk_tensor y = *call->outputs[0];
    product p = {.rows = a.rank > 1 ? a.dims[a.rank - 2] : 1,
                 .depth = dnk_tensor_width(&a),
                 .columns = b.rank > 1 ? dnk_tensor_width(&b) : 1};
    const size_t bytes = dnk_tensor_bytes(&y);
    DNK_TRY(dnk_check_sizes(p.depth, b.dims[batch_rank(b.rank)], "inner sizes", err));

    a.rank = batch_rank(a.rank);
    b.rank = batch_rank(b.rank);
    y.rank = dnk_max(a.rank, b.rank);
    dnk_walk walk;
    DNK_TRY(dnk_walk_broadcast(&walk, &y, (const dnk_tensor *[]){&a, &b}, 2, err));
    if (bytes == 0) return DNK_OK;
    memset(y.data, 0, bytes);
    for (; walk.length > 0 && p.depth > 0; dnk_walk_next(&walk)) {
        for (size_t i = 0; i < walk.length; i++) {
            p.a = dnk_walk_at(&walk, A, i) * p.rows * p.depth;
            p.b = dnk_walk_at(&walk, B, i) * p.depth * p.columns;
            p.y = (walk.position + i) * p.rows * p.columns;
            multiply(call, &p);
        }
    }
    return DNK_OK;
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    return run_batch(call, call->inputs[A]->dtype == DNK_F32 ? multiply_f32 : multiply_any, err);
}

static dnk_status reference_integer(const dnk_call *call, dnk_error *err) {
    return run_batch(call, multiply_bytes, err);
}

const dnk_op dnk_op_mat_mul = {
    .name = "MatMul", .min_inputs = 2, .max_inputs = 2, .infer = infer, .reference = reference};
const dnk_op dnk_op_mat_mul_integer = {
    .name = "MatMulInteger", .min_inputs = 2, .max_inputs = 4, .infer = infer_integer, .reference = reference_integer};
