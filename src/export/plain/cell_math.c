/* Element-by-element operations, and the ranges of their integer results. */
#include <math.h>

#include "export/plain/cell.h"

enum { MAX_OPERANDS = 3 };

/* ---- Broadcasting ---- */

/* Raises the operands to one rank. */
static dnk_extent align(dnk_cell **operands, size_t count) {
    dnk_extent shape = {0};
    for (size_t i = 0; i < count; i++) shape.rank = dnk_max(shape.rank, operands[i]->shape.rank);
    for (size_t i = 0; i < count; i++) {
        operands[i] = dnk_cell_raise(operands[i], shape.rank);
        for (size_t axis = 0; axis < shape.rank; axis++) {
            shape.dims[axis] = dnk_max(shape.dims[axis], operands[i]->shape.dims[axis]);
        }
    }
    return shape;
}

/* Joins neighbouring axes that the same operands have. */
static dnk_extent join_axes(dnk_cell **operands, size_t count, dnk_extent whole) {
    dnk_extent shapes[MAX_OPERANDS] = {0};
    size_t rank = 0;
    unsigned before = 0;
    for (size_t axis = 0; axis < whole.rank; axis++) {
        unsigned present = 0;
        for (size_t i = 0; i < count; i++) present |= (unsigned)(operands[i]->shape.dims[axis] > 1) << i;
        if (!present) continue;
        rank += present != before;
        for (size_t i = 0; i < count; i++) {
            size_t *size = &shapes[i].dims[rank - 1];
            *size = dnk_max(*size, 1) * operands[i]->shape.dims[axis];
            shapes[i].rank = rank;
        }
        before = present;
    }
    for (size_t i = 0; i < count; i++) {
        operands[i] = rank == 0 || rank > DNK_CELL_RANK ? dnk_cell_flat(dnk_cell_expand(operands[i], whole))
                                                        : dnk_cell_view(operands[i], shapes[i]);
    }
    return align(operands, count);
}

static dnk_cell *broadcast(const char *op_type, dnk_dtype dtype, dnk_cell **operands, size_t count) {
    const dnk_extent whole = align(operands, count);
    const dnk_extent shape = whole.rank == 0 || whole.rank > DNK_CELL_RANK ? join_axes(operands, count, whole) : whole;
    return dnk_cell_view(dnk_cell_node(op_type, dtype, shape, operands, count), whole);
}

/* ---- Ranges. One that may overflow is all of I64, as the result then wraps around. ---- */

static const dnk_range everything = {INT64_MIN, INT64_MAX};

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static dnk_range either(dnk_range a, dnk_range b) {
    return (dnk_range){least(a.low, b.low), most(a.high, b.high)};
}

/* Each returns false on overflow. */
typedef bool exact_op(int64_t a, int64_t b, int64_t *out);

static bool add(int64_t a, int64_t b, int64_t *out) {
    return !__builtin_add_overflow(a, b, out);
}

static bool subtract(int64_t a, int64_t b, int64_t *out) {
    return !__builtin_sub_overflow(a, b, out);
}

static bool multiply(int64_t a, int64_t b, int64_t *out) {
    return !__builtin_mul_overflow(a, b, out);
}

static bool divide(int64_t a, int64_t b, int64_t *out) {
    if (b == 0 || (a == INT64_MIN && b == -1)) return false;
    *out = a / b;
    return true;
}

static bool minimum(int64_t a, int64_t b, int64_t *out) {
    *out = least(a, b);
    return true;
}

static bool maximum(int64_t a, int64_t b, int64_t *out) {
    *out = most(a, b);
    return true;
}

/* For an op that is monotonic in each operand. */
static dnk_range corners(exact_op *op, dnk_range a, dnk_range b) {
    dnk_range result = {INT64_MAX, INT64_MIN};
    for (unsigned corner = 0; corner < 4; corner++) {
        int64_t value = 0;
        if (!op(corner & 1 ? a.low : a.high, corner & 2 ? b.low : b.high, &value)) return everything;
        result = either(result, (dnk_range){value, value});
    }
    return result;
}

static dnk_range range_of(exact_op *op, dnk_range a, dnk_range b) {
    if (op == divide && b.low <= 0 && b.high >= 0) return corners(op, a, (dnk_range){b.low < 0 ? -1 : 1, 1});
    return corners(op, a, b);
}

/* ---- Integers ---- */

static const struct {
    const char *op_type;
    exact_op *exact;
} arithmetic[] = {{"Add", add},     {"Sub", subtract}, {"Mul", multiply}, {"Div", divide},
                  {"Min", minimum}, {"Max", maximum},  {"Pow", multiply}};

/* NULL for an op that gives a bool. Pow is only for floats, which have no range. */
static exact_op *exact_of(const char *op_type) {
    for (size_t i = 0; i < DNK_COUNT_OF(arithmetic); i++) {
        if (strcmp(arithmetic[i].op_type, op_type) == 0) return arithmetic[i].exact;
    }
    return NULL;
}

static bool is_integer(const dnk_cell *x) {
    return x->dtype == DNK_I32 || x->dtype == DNK_I64;
}

static bool is_always(const dnk_cell *x, int64_t value) {
    return x->range.low == value && x->range.high == value;
}

/* Whether the scalar b leaves a as it is. */
static bool is_neutral(exact_op *op, const dnk_cell *a, const dnk_cell *b) {
    if (!op || b->shape.rank > 0) return false;
    if (op == minimum) return a->range.high <= b->range.low;
    if (op == maximum) return a->range.low >= b->range.high;
    return is_always(b, op == multiply || op == divide);
}

static dnk_cell *integer_binary(const char *op_type, dnk_cell *a, dnk_cell *b) {
    exact_op *op = exact_of(op_type);
    if (is_neutral(op, a, b)) return a;
    if (op != subtract && op != divide && is_neutral(op, b, a)) return b;
    const dnk_range range = op ? range_of(op, a->range, b->range) : (dnk_range){0, 1};
    if (op && range.low == range.high && a->shape.rank + b->shape.rank == 0) return dnk_cell_int(a->net, range.low);
    const dnk_dtype width = dnk_range_is_narrow(either(range, either(a->range, b->range))) ? DNK_I32 : DNK_I64;
    dnk_cell *operands[] = {dnk_cell_cast(a, width), dnk_cell_cast(b, width)};
    return dnk_cell_within(broadcast(op_type, op ? width : DNK_BOOL, operands, 2), range);
}

/* The HTP divides by a constant power of two with a shift, which rounds down. That leaves a negative number a positive
 * remainder, as no true division does. */
static dnk_cell *integer_quotient(dnk_cell *a, dnk_cell *b) {
    dnk_cell *quotient = integer_binary("Div", a, b);
    if (a->range.low >= 0 || b->range.high < 2 || (!b->data && b->range.low != b->range.high)) return quotient;
    dnk_cell *zero = dnk_cell_int(a->net, 0);
    dnk_cell *is_low = integer_binary("Less", integer_binary("Mul", quotient, b), a);
    dnk_cell *step =
        dnk_cell_where(dnk_cell_binary("And", is_low, integer_binary("Less", a, zero)), dnk_cell_int(a->net, 1), zero);
    return dnk_cell_within(integer_binary("Add", quotient, step), quotient->range);
}

/* The HTP's compiler fails on some comparisons of many places with one clamped length, but not on their difference. */
static dnk_cell *integer_comparison(const char *op_type, dnk_cell *a, dnk_cell *b) {
    const bool with_length = dnk_cell_count(b) == 1 ? !b->data : dnk_cell_count(a) == 1 && !a->data;
    if (!with_length || !dnk_range_is_narrow(corners(subtract, a->range, b->range))) {
        return integer_binary(op_type, a, b);
    }
    return integer_binary(op_type, integer_binary("Sub", a, b), dnk_cell_int(a->net, 0));
}

/* ---- The operations ---- */

dnk_cell *dnk_cell_unary(const char *op_type, dnk_cell *x) {
    return broadcast(op_type, strcmp(op_type, "IsNaN") == 0 ? DNK_BOOL : x->dtype, &x, 1);
}

dnk_cell *dnk_cell_binary(const char *op_type, dnk_cell *a, dnk_cell *b) {
    if (!is_integer(a)) return broadcast(op_type, exact_of(op_type) ? a->dtype : DNK_BOOL, (dnk_cell *[]){a, b}, 2);
    if (!exact_of(op_type)) return integer_comparison(op_type, a, b);
    if (exact_of(op_type) != divide) return integer_binary(op_type, a, b);
    if (b->range.low > 0 || b->range.high < 0) return integer_quotient(a, b);
    /* Padding may be zero too, and the CPU provider fails on that. */
    dnk_cell *zero = dnk_cell_with("Equal", b, 0);
    dnk_cell *quotient = integer_binary(op_type, a, dnk_cell_where(zero, dnk_cell_like(b, 1), b));
    return dnk_cell_where(zero, dnk_cell_like(a, 0), quotient);
}

dnk_cell *dnk_cell_with(const char *op_type, dnk_cell *a, double b) {
    return dnk_cell_binary(op_type, a, dnk_cell_like(a, b));
}

dnk_cell *dnk_cell_where(dnk_cell *condition, dnk_cell *a, dnk_cell *b) {
    if (a->dtype == DNK_BOOL) {
        dnk_cell *otherwise = dnk_cell_binary("And", dnk_cell_unary("Not", condition), b);
        return dnk_cell_binary("Or", dnk_cell_binary("And", condition, a), otherwise);
    }
    const dnk_range range = either(a->range, b->range);
    const dnk_dtype dtype = !is_integer(a) ? a->dtype : dnk_range_is_narrow(range) ? DNK_I32 : DNK_I64;
    dnk_cell *operands[] = {condition, dnk_cell_cast(a, dtype), dnk_cell_cast(b, dtype)};
    return dnk_cell_within(broadcast("Where", dtype, operands, 3), range);
}

dnk_cell *dnk_cell_clamp(dnk_cell *x, double low, double high) {
    return dnk_cell_with("Min", dnk_cell_with("Max", x, low), high);
}

/* The HTP's own Cast takes a negative integer for false. */
dnk_cell *dnk_cell_is_set(dnk_cell *x) {
    return x->dtype == DNK_BOOL ? x : dnk_cell_unary("Not", dnk_cell_with("Equal", x, 0));
}

dnk_cell *dnk_cell_quotient(dnk_cell *a, dnk_cell *b) {
    const double large = 8192; /* Past twice this, a reciprocal is subnormal in fp16. */
    float known = INFINITY;
    if (b->data && dnk_cell_count(b) == 1) memcpy(&known, b->data, sizeof known);
    if (fabsf(known) <= large) return dnk_cell_binary("Div", a, b);
    dnk_cell *is_large = dnk_cell_with("Greater", dnk_cell_unary("Abs", b), large);
    dnk_cell *scale = dnk_cell_where(is_large, dnk_cell_like(b, 0x1p-4), dnk_cell_like(b, 1));
    return dnk_cell_binary("Div", dnk_cell_binary("Mul", a, scale), dnk_cell_binary("Mul", b, scale));
}

static dnk_cell *truncated_remainder(dnk_cell *a, dnk_cell *b) {
    if (!is_integer(a)) {
        dnk_cell *size = dnk_cell_unary("Abs", a);
        dnk_cell *unit = dnk_cell_unary("Abs", b);
        dnk_cell *whole = dnk_cell_binary("Mul", dnk_cell_unary("Floor", dnk_cell_quotient(size, unit)), unit);
        dnk_cell *rest = dnk_cell_binary("Sub", size, whole);
        /* The quotient was rounded, so it may be off by one. */
        rest = dnk_cell_where(dnk_cell_with("Less", rest, 0), dnk_cell_binary("Add", rest, unit), rest);
        rest = dnk_cell_where(dnk_cell_binary("GreaterOrEqual", rest, unit), dnk_cell_binary("Sub", rest, unit), rest);
        return dnk_cell_where(dnk_cell_binary("Less", size, unit), a,
                              dnk_cell_binary("Mul", rest, dnk_cell_unary("Sign", a)));
    }
    if (b->range.low <= 0 && b->range.high >= 0) {
        b = dnk_cell_where(dnk_cell_with("Equal", b, 0), dnk_cell_like(b, 1), b);
    }
    const dnk_range toward_zero = either(a->range, (dnk_range){0, 0});
    dnk_cell *whole = dnk_cell_within(dnk_cell_binary("Mul", integer_quotient(a, b), b), toward_zero);
    const int64_t reach = most(most(b->range.high, 1) - 1, -(least(b->range.low, -1) + 1));
    const dnk_range range = {most(toward_zero.low, -reach), least(toward_zero.high, reach)};
    return dnk_cell_within(dnk_cell_binary("Sub", a, whole), range);
}

dnk_cell *dnk_cell_remainder(dnk_cell *a, dnk_cell *b, bool floored) {
    dnk_cell *rest = truncated_remainder(a, b);
    if (!floored || (is_integer(a) && a->range.low >= 0 && b->range.low >= 0)) return rest;
    dnk_cell *opposed = dnk_cell_binary("Xor", dnk_cell_with("Less", rest, 0), dnk_cell_with("Less", b, 0));
    dnk_cell *moved = dnk_cell_binary("And", opposed, dnk_cell_is_set(rest));
    dnk_cell *result = dnk_cell_binary("Add", rest, dnk_cell_where(moved, b, dnk_cell_like(b, 0)));
    return dnk_cell_within(result, either(b->range, (dnk_range){0, 0}));
}
