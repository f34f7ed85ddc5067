/* The tracer's steps through ops that compute. Floats are taken as real numbers, so what it finds equal may differ in
 * its rounding. */
#include <float.h>
#include <math.h>

#include "graph/decoder.h"
#include "ops/infer.h"
#include "ops/math.h"
#include "passes/raise/trace.h"

static bool operand(dnk_tracer *tracer, const dnk_place *place, size_t input, dnk_element *out) {
    dnk_place source;
    if (!dnk_place_operand(tracer, place, input, &source)) return false;
    *out = dnk_trace(tracer, &source);
    return true;
}

static bool operands(dnk_tracer *tracer, const dnk_place *place, dnk_element out[2]) {
    return place->value->producer->input_count == 2 && operand(tracer, place, 0, &out[0]) &&
           operand(tracer, place, 1, &out[1]);
}

static bool is_real(const dnk_place *place) {
    return dnk_dtype_is_float(place->value->type.dtype);
}

static bool is_constant(const dnk_element *element) {
    return !element->integer && element->count == 0;
}

/* ---- Integers ---- */

/* False if the result's type could wrap it around. */
static bool give_integer(const dnk_place *place, const dnk_dim *integer, dnk_element *out) {
    const dnk_range room = dnk_dtype_range(place->value->type.dtype);
    const dnk_range range = dnk_dim_range(integer);
    *out = (dnk_element){.integer = integer};
    return range.low >= room.low && range.high <= room.high && range.low > INT64_MIN && range.high < INT64_MAX;
}

static bool give_truth(dnk_tracer *tracer, dnk_truth truth, dnk_element *out) {
    *out = (dnk_element){.integer = truth == DNK_TRUE ? tracer->one : tracer->zero};
    return truth != DNK_UNDECIDED;
}

static dnk_truth negate(dnk_truth truth) {
    if (truth == DNK_UNDECIDED) return truth;
    return truth == DNK_TRUE ? DNK_FALSE : DNK_TRUE;
}

/* Also of a float that is made of whole numbers. NULL if there is none. */
static const dnk_dim *as_integer(dnk_tracer *tracer, const dnk_element *element) {
    if (element->integer) return element->integer;
    if (fabs(element->constant) > DNK_MAX_CONTEXT || element->constant != floor(element->constant)) return NULL;
    const dnk_dim *sum = dnk_dim_constant(tracer->dims, (int64_t)element->constant);
    for (const dnk_product *p = element->products; p < element->products + element->count; p++) {
        if (p->load.value || p->wave.kind != DNK_WAVE_LINE || p->wave.gain != 1) return NULL;
        sum = (p->factor > 0 ? dnk_dim_add : dnk_dim_sub)(tracer->dims, sum, p->wave.at);
    }
    return sum;
}

/* a <= b */
static dnk_truth order(dnk_tracer *tracer, const dnk_element *a, const dnk_element *b) {
    if (is_constant(a) && is_constant(b)) {
        if (isnan(a->constant) || isnan(b->constant)) return DNK_UNDECIDED;
        return a->constant <= b->constant ? DNK_TRUE : DNK_FALSE;
    }
    const dnk_dim *left = as_integer(tracer, a);
    const dnk_dim *right = as_integer(tracer, b);
    return left && right ? dnk_trace_order(tracer, left, right) : DNK_UNDECIDED;
}

static dnk_truth equal(dnk_tracer *tracer, const dnk_element *a, const dnk_element *b) {
    const dnk_truth below = order(tracer, a, b);
    const dnk_truth above = order(tracer, b, a);
    if (below == DNK_FALSE || above == DNK_FALSE) return DNK_FALSE;
    return below == above ? below : DNK_UNDECIDED;
}

static bool follow_comparison(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_element x[2];
    if (!operands(tracer, place, x)) return false;
    const dnk_op *op = node->op;
    const bool swapped = op == &dnk_op_greater_or_equal || op == &dnk_op_less;
    const bool negated = op == &dnk_op_greater || op == &dnk_op_less || op == &dnk_op_xor;
    const dnk_truth truth = op == &dnk_op_equal || op == &dnk_op_xor ? equal(tracer, &x[0], &x[1])
                                                                     : order(tracer, &x[swapped], &x[!swapped]);
    return give_truth(tracer, negated ? negate(truth) : truth, out);
}

static bool follow_and_or(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_element x[2];
    if (!operands(tracer, place, x)) return false;
    const dnk_dim *decisive = node->op == &dnk_op_or ? tracer->one : tracer->zero;
    *out = (dnk_element){.integer = x[1].integer == decisive ? decisive : x[0].integer};
    return out->integer == decisive ||
           (x[0].integer && x[0].integer == x[1].integer); /* Then it is the other truth, or one expression. */
}

static bool follow_not(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    (void)node;
    return operand(tracer, place, 0, out) && out->integer &&
           give_integer(place, dnk_dim_sub(tracer->dims, tracer->one, out->integer), out);
}

static bool follow_where(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    if (!give_truth(tracer, dnk_trace_switch(tracer, dnk_input(node, 0)), out) && !operand(tracer, place, 0, out)) {
        return false;
    }
    if (out->integer != tracer->zero && out->integer != tracer->one) return false;
    return operand(tracer, place, out->integer == tracer->one ? 1 : 2, out);
}

static bool follow_min_max(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_element x[2];
    if (!operands(tracer, place, x)) return false;
    const bool max = node->op == &dnk_op_max;
    dnk_truth rising = order(tracer, &x[0], &x[1]);
    /* The lowest float as a floor under masked scores changes no finite number. */
    for (size_t side = 0; side < 2 && max && rising == DNK_UNDECIDED; side++) {
        if (is_constant(&x[side]) && x[side].constant <= -FLT_MAX) rising = side ? DNK_FALSE : DNK_TRUE;
    }
    *out = x[(rising == DNK_TRUE) == max];
    return rising != DNK_UNDECIDED;
}

static bool follow_is_nan(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    (void)node;
    if (!tracer->softmax_is_finite || !operand(tracer, place, 0, out) || out->count != 1) return false;
    const dnk_product *product = out->products;
    const dnk_value *source = product->load.value;
    if (out->constant != 0 || product->factor != 1 || product->wave.kind != DNK_WAVE_NONE) return false;
    if (!dnk_made_by(source, &dnk_op_softmax)) return false;
    if (tracer->assumed && tracer->assumed != source) return false;
    tracer->assumed = source;
    return give_truth(tracer, DNK_FALSE, out);
}

/* ---- Floats ---- */

static void scale(dnk_element *element, double factor) {
    element->constant *= factor;
    for (dnk_product *p = element->products; p < element->products + element->count; p++) {
        p->factor *= p->load.value ? factor : copysign(1, factor);
        if (!p->load.value) p->wave.gain *= fabs(factor);
    }
}

static bool add(const dnk_element *a, const dnk_element *b, dnk_element *out) {
    if (a->count + b->count > DNK_MAX_PRODUCTS) return false;
    *out = *a;
    out->constant += b->constant;
    for (size_t i = 0; i < b->count; i++) out->products[out->count++] = b->products[i];
    return true;
}

static bool multiply(const dnk_element *a, const dnk_element *b, dnk_element *out) {
    if (is_constant(a) || is_constant(b)) {
        *out = is_constant(a) ? *b : *a;
        scale(out, is_constant(a) ? a->constant : b->constant);
        return true;
    }
    if (a->count != 1 || b->count != 1 || a->constant != 0 || b->constant != 0) return false;
    const dnk_product *load = a->products[0].load.value ? a->products : b->products;
    const dnk_product *wave = a->products[0].load.value ? b->products : a->products;
    *out = (dnk_element){.count = 1, .products = {{load->factor * wave->factor, load->load, wave->wave}}};
    return load->wave.kind == DNK_WAVE_NONE && !wave->load.value;
}

static bool combine_reals(const dnk_op *op, dnk_element x[2], dnk_element *out) {
    if (op == &dnk_op_sub) scale(&x[1], -1);
    if (op == &dnk_op_div) {
        if (!is_constant(&x[1]) || x[1].constant == 0) return false;
        x[1].constant = 1 / x[1].constant;
    }
    return op == &dnk_op_mul || op == &dnk_op_div ? multiply(&x[0], &x[1], out) : add(&x[0], &x[1], out);
}

static bool follow_binary(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_element x[2];
    if (!operands(tracer, place, x)) return false;
    if (is_real(place)) return combine_reals(node->op, x, out);
    const dnk_dim *a = x[0].integer;
    const dnk_dim *b = x[1].integer;
    if (!a || !b) return false;
    if (node->op == &dnk_op_sub) return give_integer(place, dnk_dim_sub(tracer->dims, a, b), out);
    if (node->op == &dnk_op_mul) return give_integer(place, dnk_dim_mul(tracer->dims, a, b), out);
    if (node->op != &dnk_op_div) return give_integer(place, dnk_dim_add(tracer->dims, a, b), out);
    return dnk_dim_range(a).low >= 0 && dnk_dim_range(b).low > 0 &&
           give_integer(place, dnk_dim_div(tracer->dims, a, b), out);
}

static bool follow_neg(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    (void)node;
    if (!operand(tracer, place, 0, out)) return false;
    if (out->integer) return give_integer(place, dnk_dim_sub(tracer->dims, tracer->zero, out->integer), out);
    scale(out, -1);
    return is_real(place);
}

static bool follow_cos_sin(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    if (!operand(tracer, place, 0, out) || out->count != 1 || out->constant != 0) return false;
    const dnk_product line = out->products[0];
    const dnk_wave wave = {node->op == &dnk_op_cos ? DNK_WAVE_COS : DNK_WAVE_SIN, line.wave.at,
                           .frequency = line.factor * line.wave.gain, .gain = 1};
    out->products[0] = (dnk_product){.factor = 1, .wave = wave};
    return !line.load.value && line.wave.kind == DNK_WAVE_LINE;
}

/* Only an outer product, such as that of positions and frequencies. */
static bool follow_mat_mul(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const dnk_type *left = &dnk_input(node, 0)->type;
    dnk_place factors[2];
    if (!is_real(place) || !dnk_dim_is(left->dims[left->rank - 1], 1)) return false;
    if (!dnk_place_factors(tracer, place, tracer->zero, factors)) return false;
    const dnk_element x[] = {dnk_trace(tracer, &factors[0]), dnk_trace(tracer, &factors[1])};
    return multiply(&x[0], &x[1], out);
}

/* ---- Both ---- */

/* F32 holds every position exactly. The free variables reach further, as they do not know of each other. */
static bool give_real(const dnk_dim *integer, dnk_element *out) {
    const int64_t most = 2 * DNK_TRACER_VARIABLES * (int64_t)DNK_MAX_CONTEXT;
    const dnk_range range = dnk_dim_range(integer);
    if (range.low == range.high) {
        *out = (dnk_element){.constant = (float)range.low};
    } else {
        *out = (dnk_element){.count = 1, .products = {{.factor = 1, .wave = {DNK_WAVE_LINE, integer, .gain = 1}}}};
    }
    return range.low >= -most && range.high <= most;
}

static bool follow_cast(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const dnk_dtype from = dnk_input(node, 0)->type.dtype;
    const dnk_dtype to = place->value->type.dtype;
    if (!operand(tracer, place, 0, out)) return false;
    if (to == DNK_BOOL) return give_truth(tracer, negate(equal(tracer, out, &(dnk_element){0})), out);
    if (to == DNK_F32 || to == DNK_F64) return out->integer ? give_real(out->integer, out) : dnk_dtype_is_float(from);
    const dnk_dim *integer = is_real(place) ? NULL : as_integer(tracer, out);
    return integer && give_integer(place, integer, out);
}

static bool is_index(size_t symbol, dnk_range range, void *context) {
    (void)range, (void)context;
    return symbol >= DNK_TRACER_VARIABLES;
}

/* `count` times the element at `summed`, a place from dnk_any_place, if all elements are one whole number. */
static bool give_multiple(dnk_tracer *tracer, const dnk_place *summed, const dnk_dim *count, const dnk_place *place,
                          dnk_element *out) {
    const dnk_element each = dnk_trace(tracer, summed);
    const dnk_dim *integer = as_integer(tracer, &each);
    if (!integer || dnk_dim_any_symbol(integer, is_index, NULL)) return false;
    integer = dnk_dim_mul(tracer->dims, integer, count);
    return is_real(place) ? place->value->type.dtype == DNK_F32 && give_real(integer, out)
                          : give_integer(place, integer, out);
}

/* Of a tensor whose elements are all alike, as those of the attention mask are. */
static bool follow_reduce(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    dnk_dims *dims = tracer->graph->dims;
    const dnk_place any = dnk_any_place(tracer, dnk_input(node, 0));
    const dnk_dim *each = dnk_dim_div(dims, dnk_type_count(dims, &any.value->type),
                                      dnk_type_count(dims, &place->value->type)); /* Elements in one result. */
    if (dnk_dim_range(each).low < 1) return false;
    return give_multiple(tracer, &any, node->op == &dnk_op_reduce_sum ? dnk_trace_size(tracer, each) : tracer->one,
                         place, out);
}

static bool follow_cum_sum(dnk_tracer *tracer, const dnk_node *node, const dnk_place *place, dnk_element *out) {
    const dnk_cum_sum_attrs *attrs = node->attrs;
    const dnk_place any = dnk_any_place(tracer, dnk_input(node, 0));
    const dnk_dim *const *given = dnk_input(node, 1)->elements;
    int64_t number = 0;
    size_t axis = 0;
    if (attrs->reverse || !given || !dnk_dim_is_constant(given[0], &number)) return false;
    if (dnk_resolve_axis(number, any.value->type.rank, &axis, NULL) != DNK_OK) return false;
    const dnk_dim *count = attrs->exclusive ? place->at[axis] : dnk_dim_add(tracer->dims, place->at[axis], tracer->one);
    return give_multiple(tracer, &any, count, place, out);
}

const dnk_trace_step dnk_arithmetic_steps[] = {
    {&dnk_op_add, follow_binary},
    {&dnk_op_sum, follow_binary},
    {&dnk_op_sub, follow_binary},
    {&dnk_op_mul, follow_binary},
    {&dnk_op_div, follow_binary},
    {&dnk_op_neg, follow_neg},
    {&dnk_op_cos, follow_cos_sin},
    {&dnk_op_sin, follow_cos_sin},
    {&dnk_op_mat_mul, follow_mat_mul},
    {&dnk_op_cast, follow_cast},
    {&dnk_op_where, follow_where},
    {&dnk_op_equal, follow_comparison},
    {&dnk_op_xor, follow_comparison},
    {&dnk_op_less, follow_comparison},
    {&dnk_op_less_or_equal, follow_comparison},
    {&dnk_op_greater, follow_comparison},
    {&dnk_op_greater_or_equal, follow_comparison},
    {&dnk_op_and, follow_and_or},
    {&dnk_op_or, follow_and_or},
    {&dnk_op_not, follow_not},
    {&dnk_op_min, follow_min_max},
    {&dnk_op_max, follow_min_max},
    {&dnk_op_is_nan, follow_is_nan},
    {&dnk_op_reduce_sum, follow_reduce},
    {&dnk_op_reduce_min, follow_reduce},
    {&dnk_op_reduce_max, follow_reduce},
    {&dnk_op_cum_sum, follow_cum_sum},
    {NULL, NULL},
};
