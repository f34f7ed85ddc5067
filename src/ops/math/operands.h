/* What the math primitives share: sets of element types, and the view of a tensor around one axis. */
#ifndef DNK_OPS_MATH_OPERANDS_H
#define DNK_OPS_MATH_OPERANDS_H

#include "ops/element.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "ops/walk.h"

/* A bit for each dnk_dtype. */
enum {
    DNK_NARROW_FLOATS = 1 << DNK_F32 | 1 << DNK_F16 | 1 << DNK_BF16,
    DNK_FLOATS = DNK_NARROW_FLOATS | 1 << DNK_F64,
    DNK_BYTES = 1 << DNK_I8 | 1 << DNK_U8,
    DNK_BOOLS = 1 << DNK_BOOL,
    DNK_ANY_DTYPE = (1 << DNK_DTYPE_COUNT) - 1,
    DNK_NUMBERS = DNK_ANY_DTYPE & ~DNK_BOOLS,
};

/* Input `index` has one of the `dtypes`, or is absent. */
dnk_status dnk_expect_dtype(const dnk_node *node, size_t index, unsigned dtypes, dnk_error *err);

/* Input `first` has one of the `dtypes`, and every later input has the same. */
dnk_status dnk_expect_alike(const dnk_node *node, size_t first, unsigned dtypes, dnk_error *err);

/* Input `index` has `count` elements in a fixed shape, or is absent. */
dnk_status dnk_expect_count(dnk_graph *graph, const dnk_node *node, size_t index, size_t count, dnk_error *err);

/* Gives the result the shape to which all inputs broadcast. */
dnk_status dnk_infer_broadcast(dnk_graph *graph, dnk_node *node, dnk_dtype dtype, dnk_error *err);

/* The order of two results of dnk_load_int. */
static inline bool dnk_int_less(dnk_dtype dtype, int64_t a, int64_t b) {
    return dtype == DNK_U64 ? (uint64_t)a < (uint64_t)b : a < b;
}

/* Whether a[i] < b[k], exactly, for tensors of one type. */
bool dnk_element_less(const dnk_tensor *a, size_t i, const dnk_tensor *b, size_t k);

/* The nearest value of a float type. */
double dnk_round_to(dnk_dtype dtype, double value);

/* For tensors of one type and count. */
static inline void dnk_copy_elements(const dnk_tensor *from, const dnk_tensor *to) {
    if (dnk_tensor_count(from) > 0) memcpy(to->data, from->data, dnk_tensor_bytes(from));
}

/* A tensor as `count` lines along one axis. An empty tensor has none. */
typedef struct dnk_lines {
    size_t count;
    size_t length;
    size_t stride;
} dnk_lines;

dnk_lines dnk_lines_of(const dnk_tensor *tensor, size_t axis);

static inline size_t dnk_line_start(dnk_lines lines, size_t line) {
    return line / lines.stride * lines.length * lines.stride + line % lines.stride;
}

/* Checks the attributes of these names, of an op on block-quantized weights. */
dnk_status dnk_expect_packing(int64_t bits, int64_t block_size, dnk_error *err);

/* Code number `index` of codes that are packed from each byte's low bits up. `bits` divides 8. */
static inline unsigned dnk_packed_code(const uint8_t *bytes, size_t index, size_t bits) {
    return (unsigned)bytes[index * bits / 8] >> (index * bits % 8) & ((1U << bits) - 1);
}

#endif
