/* Linear(x), cut along its channels by a Split or by Slices  ->  a Linear(x) for each part, over the same weights */
#include "ops/infer.h"
#include "passes/raise/rows/rules.h"

enum { MAX_PARTS = 8, REACH = 256 }; /* Slices of one value are near each other; the bound keeps the pass linear. */

typedef struct part {
    dnk_value *value;
    size_t first; /* This and `count` are in channels. */
    size_t count;
} part;

typedef struct cut {
    const dnk_value *whole;
    size_t channels;
    part parts[MAX_PARTS];
    size_t count;
} cut;

/* Adds `count` entries of `axis`, from `first` on. The axes from that one on must make up exactly the channels, and
 * no channel may be in two parts, or its weights would be stored twice. */
static bool add_part(cut *c, dnk_value *value, size_t axis, int64_t first, const dnk_dim *count) {
    dnk_type inner = {.rank = c->whole->type.rank - axis};
    memcpy(inner.dims, c->whole->type.dims + axis, inner.rank * sizeof *inner.dims);
    size_t channels = 0;
    int64_t size = 0;
    int64_t taken = 0;
    if (!dnk_type_is_small(&inner, c->channels, &channels) || channels != c->channels) return false;
    if (!dnk_dim_is_constant(inner.dims[0], &size) || !dnk_dim_is_constant(count, &taken)) return false;
    if (c->count == MAX_PARTS || first < 0 || taken < 1 || taken > size - first) return false;
    const size_t each = channels / (size_t)size;
    const part fresh = {value, (size_t)first * each, (size_t)taken * each};
    for (const part *p = c->parts; p < c->parts + c->count; p++) {
        if (fresh.first < p->first + p->count && p->first < fresh.first + fresh.count) return false;
    }
    c->parts[c->count++] = fresh;
    return true;
}

static bool add_split(cut *c, const dnk_node *split) {
    const size_t axis = dnk_axis_index(((const dnk_split_attrs *)split->attrs)->axis, c->whole->type.rank);
    int64_t first = 0;
    for (size_t i = 0; i < split->output_count; i++) {
        const dnk_dim *count = split->outputs[i]->type.dims[axis];
        if (!add_part(c, split->outputs[i], axis, first, count)) return false;
        first += dnk_dim_range(count).high;
    }
    return true;
}

static bool add_slice(dnk_graph *graph, cut *c, const dnk_node *slice) {
    dnk_slice_axis axes[DNK_MAX_RANK];
    if (dnk_slice_axes(graph, slice, axes, NULL) != DNK_OK) return false;
    size_t cuts = 0;
    size_t axis = 0;
    for (size_t i = 0; i < c->whole->type.rank; i++) {
        if (axes[i].step != 1) return false;
        if (axes[i].count == c->whole->type.dims[i]) continue;
        axis = i;
        cuts++;
    }
    int64_t first = 0;
    return cuts == 1 && dnk_dim_is_constant(axes[axis].first, &first) &&
           add_part(c, slice->outputs[0], axis, first, axes[axis].count);
}

/* False unless the whole is read only in parts, and first by `root`. */
static bool find_parts(dnk_graph *graph, const dnk_node *root, cut *c) {
    size_t readers = 0;
    const dnk_node *node = root;
    for (size_t seen = 0; node && seen < REACH && readers < c->whole->uses; seen++, node = node->next) {
        if (dnk_input(node, 0) != c->whole) continue;
        if (!(node->op == &dnk_op_split ? add_split(c, node)
                                        : node->op == &dnk_op_slice && add_slice(graph, c, node))) {
            return false;
        }
        readers++;
    }
    return readers == c->whole->uses;
}

static void split(dnk_graph *graph, const dnk_node *root, size_t fewest) {
    if (root->op != &dnk_op_split && root->op != &dnk_op_slice) return;
    cut c = {.whole = dnk_input(root, 0)};
    const dnk_node *linear = c.whole->producer;
    if (linear && linear->op == &dnk_op_reshape) linear = dnk_match_reshaped(dnk_input(linear, 0), &dnk_op_linear);
    if (!linear || linear->op != &dnk_op_linear || linear->input_count > DNK_LINEAR_BIAS + 1) return;
    const dnk_value *weights = dnk_input(linear, DNK_LINEAR_WEIGHTS);
    const dnk_value *bias = dnk_input(linear, DNK_LINEAR_BIAS);
    c.channels = weights->matrix->channels;
    if (!weights->matrix->layout->narrow || (bias && !bias->data)) return;
    if (!find_parts(graph, root, &c) || c.count < fewest) return;

    dnk_value *results[MAX_PARTS];
    for (size_t i = 0; i < c.count; i++) {
        const part *p = &c.parts[i];
        const dnk_matrix view = dnk_matrix_narrow(weights->matrix, p->first, p->count);
        dnk_value *matrix = dnk_graph_matrix(graph, weights->name, &view);
        dnk_value *rows = DNK_APPLY(graph, &dnk_op_linear, linear->name, NULL, dnk_input(linear, DNK_LINEAR_X), matrix,
                                    dnk_vector_view(graph, bias, p->first, p->count));
        if (!rows) return;
        results[i] = dnk_reshape_to(graph, rows, p->value->type.rank, p->value->type.dims);
    }
    for (size_t i = 0; i < c.count; i++) dnk_graph_replace(graph, c.parts[i].value, results[i]);
}

static void apply_three(dnk_graph *graph, dnk_node *root) {
    split(graph, root, 3);
}

static void apply_any(dnk_graph *graph, dnk_node *root) {
    split(graph, root, 2);
}

/* RoPE cuts a lone head in two, so halves must wait until it is raised. */
const dnk_rule dnk_raise_split_in_three = {NULL, apply_three};
const dnk_rule dnk_raise_split = {NULL, apply_any};
