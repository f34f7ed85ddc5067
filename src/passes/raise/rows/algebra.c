#include "passes/raise/rows/algebra.h"

#include <float.h>
#include <math.h>

#include "ops/infer.h"
#include "passes/raise/rows/rules.h"

enum { MAX_DEPTH = 6 }; /* Of a formula's tree. It bounds the work at each node. */

bool dnk_number_of(const dnk_value *value, double *out) {
    *out = dnk_known_number(value);
    return isfinite(*out);
}

bool dnk_numbers_agree(double actual, double expected) {
    return fabs(actual - expected) <= 8 * FLT_EPSILON * fabs(expected);
}

/* ---- Products ---- */

static bool is_counting_number(double number) {
    return number >= 1 && number == floor(number);
}

/* Only whole, positive powers merge: x / x is not 1, nor is sqrt(x) * sqrt(x) always x. */
static bool add_factor(dnk_monomial *product, dnk_value *value, double power) {
    for (size_t i = 0; i < product->count; i++) {
        if (product->values[i] != value || !is_counting_number(power) || !is_counting_number(product->powers[i])) {
            continue;
        }
        product->powers[i] += power;
        return true;
    }
    if (product->count == DNK_MAX_FACTORS) return false;
    product->values[product->count] = value;
    product->powers[product->count++] = power;
    return true;
}

static bool multiply_by(dnk_monomial *product, dnk_value *value, double power, size_t depth);

/* `power` is a whole number. */
static bool multiply_by_result(dnk_monomial *product, const dnk_node *node, double power, size_t depth) {
    const dnk_op *op = node->op;
    dnk_value *a = dnk_input(node, 0);
    if (op == &dnk_op_mul || op == &dnk_op_div) {
        return multiply_by(product, a, power, depth) &&
               multiply_by(product, dnk_input(node, 1), op == &dnk_op_mul ? power : -power, depth);
    }
    if (op == &dnk_op_neg) {
        product->coefficient *= pow(-1, power);
        return multiply_by(product, a, power, depth);
    }
    double exponent = op == &dnk_op_reciprocal ? -1 : 0.5;
    if (op == &dnk_op_reciprocal || op == &dnk_op_sqrt ||
        (op == &dnk_op_pow && dnk_number_of(dnk_input(node, 1), &exponent))) {
        if (exponent == floor(exponent)) return multiply_by(product, a, power * exponent, depth);
        if (fabs(power) == 1) return add_factor(product, a, power * exponent);
    }
    return add_factor(product, node->outputs[0], power);
}

static bool multiply_by(dnk_monomial *product, dnk_value *value, double power, size_t depth) {
    double number = 0;
    if (dnk_number_of(value, &number)) {
        product->coefficient *= pow(number, power);
        return true;
    }
    const bool inside = value->producer && value->producer->output_count == 1 && value->uses == 1 && depth < MAX_DEPTH;
    return inside ? multiply_by_result(product, value->producer, power, depth + 1) : add_factor(product, value, power);
}

bool dnk_monomial_of_node(const dnk_node *node, dnk_monomial *out) {
    *out = (dnk_monomial){.coefficient = 1};
    return multiply_by_result(out, node, 1, 0);
}

bool dnk_monomial_of(dnk_value *value, dnk_monomial *out) {
    *out = (dnk_monomial){.coefficient = 1};
    return multiply_by(out, value, 1, 0);
}

/* ---- Polynomials ---- */

static bool multiply_cubics(dnk_cubic *product, const dnk_cubic *factor) {
    dnk_cubic result = {0};
    for (size_t i = 0; i <= DNK_MAX_DEGREE; i++) {
        for (size_t j = 0; j <= DNK_MAX_DEGREE; j++) {
            const double term = product->terms[i] * factor->terms[j];
            if (term == 0) continue;
            if (i + j > DNK_MAX_DEGREE) return false;
            result.terms[i + j] += term;
        }
    }
    *product = result;
    return true;
}

static bool expand(dnk_value *value, const dnk_value *x, size_t depth, dnk_cubic *out);

/* A factor that is x, or a sum. */
static bool expand_factor(const dnk_value *value, const dnk_value *x, size_t depth, dnk_cubic *out) {
    *out = (dnk_cubic){{0, 1}};
    if (value == x) return true;
    const dnk_node *sum = dnk_match(value, &dnk_op_add);
    dnk_cubic other;
    if (!sum || depth == 0 || !expand(dnk_input(sum, 0), x, depth - 1, out) ||
        !expand(dnk_input(sum, 1), x, depth - 1, &other)) {
        return false;
    }
    for (size_t i = 0; i <= DNK_MAX_DEGREE; i++) out->terms[i] += other.terms[i];
    return true;
}

static bool expand(dnk_value *value, const dnk_value *x, size_t depth, dnk_cubic *out) {
    dnk_monomial product;
    if (!dnk_monomial_of(value, &product)) return false;
    *out = (dnk_cubic){{product.coefficient}};
    for (size_t i = 0; i < product.count; i++) {
        dnk_cubic factor;
        if (!is_counting_number(product.powers[i]) || product.powers[i] > DNK_MAX_DEGREE) return false;
        if (!expand_factor(product.values[i], x, depth, &factor)) return false;
        for (size_t times = (size_t)product.powers[i]; times > 0; times--) {
            if (!multiply_cubics(out, &factor)) return false;
        }
    }
    return true;
}

bool dnk_cubic_of(dnk_value *value, const dnk_value *x, dnk_cubic *out) {
    return expand(value, x, 2, out);
}

/* ---- Means ---- */

dnk_value *dnk_row_mean_operand(dnk_graph *graph, dnk_value *mean) {
    dnk_monomial product;
    if (!dnk_monomial_of(mean, &product) || product.count != 1 || product.powers[0] != 1) return NULL;
    const dnk_value *reduced = product.values[0];
    const dnk_node *sum = dnk_match_reshaped(reduced, &dnk_op_reduce_sum);
    const dnk_node *node = sum ? sum : dnk_match_reshaped(reduced, &dnk_op_reduce_mean);
    dnk_value *x = dnk_input(node, 0);
    const size_t width = x ? dnk_row_width(x) : 0;
    if (!width || !dnk_numbers_agree(product.coefficient, sum ? 1 / (double)width : 1)) return NULL;

    const dnk_value *given = dnk_input(node, 1);
    dnk_axis_list axes;
    if (!given || dnk_known_axes(graph, given, x->type.rank, &axes, NULL) != DNK_OK) return NULL;
    dnk_type kept = x->type;
    kept.dims[kept.rank - 1] = dnk_dim_constant(graph->dims, 1);
    return axes.count == 1 && (size_t)axes.items[0] == kept.rank - 1 && dnk_type_equal(&mean->type, &kept) ? x : NULL;
}
