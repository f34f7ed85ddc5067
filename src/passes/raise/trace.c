/* The tracer's cases, its index arithmetic, and the walk itself. */
#include "passes/raise/trace.h"

#include <math.h>

#include "base/size.h"
#include "graph/decoder.h"

/* Of one element. They keep a pass linear in the size of the graph, and the stack small. */
enum { MAX_STEPS = 512, MAX_DEPTH = 64 };

bool dnk_tracer_begin(dnk_tracer *tracer, dnk_graph *graph) {
    const dnk_value *tokens = dnk_port_find(graph->inputs, graph->input_count, "tokens");
    if (!tokens || dnk_graph_status(graph, NULL) != DNK_OK) return false;
    dnk_dims *dims = dnk_dims_create();
    if (!dims) {
        dnk_graph_fail_memory(graph);
        return false;
    }
    *tracer = (dnk_tracer){.graph = graph, .dims = dims, .symbols = {tokens->type.dims[0], dnk_decoder_past(graph)}};
    tracer->zero = dnk_dim_constant(dims, 0);
    tracer->one = dnk_dim_constant(dims, 1);
    for (size_t i = 0; i < DNK_TRACER_VARIABLES; i++) {
        tracer->variables[i] = dnk_dim_symbol(dims, dnk_str_of("free"), (dnk_range){0, DNK_MAX_CONTEXT});
    }
    dnk_tracer_assume(tracer, DNK_KEY_ANY);
    return true;
}

bool dnk_tracer_end(dnk_tracer *tracer) {
    const dnk_status status = dnk_dims_status(tracer->dims, NULL);
    dnk_dims_destroy(tracer->dims);
    if (status == DNK_OUT_OF_MEMORY) dnk_graph_fail_memory(tracer->graph);
    return status == DNK_OK && !tracer->lost && dnk_graph_status(tracer->graph, NULL) == DNK_OK;
}

static void assume(dnk_tracer *tracer, const dnk_dim *past, const dnk_dim *query, const dnk_dim *rest,
                   const dnk_dim *key) {
    tracer->query = query;
    tracer->key = key;
    tracer->position = dnk_dim_add(tracer->dims, past, query);
    tracer->meanings[DNK_TRACER_NEW] = dnk_dim_add(tracer->dims, query, rest);
    tracer->meanings[DNK_TRACER_PAST] = past;
    tracer->fact = NULL;
    tracer->size_count = 0;
}

void dnk_tracer_assume(dnk_tracer *tracer, dnk_key_case where) {
    dnk_dims *dims = tracer->dims;
    const dnk_dim *past = tracer->variables[0];
    const dnk_dim *query = tracer->variables[1];
    const dnk_dim *rest = dnk_dim_add(dims, tracer->variables[2], tracer->one); /* new - query */
    const dnk_dim *gap = dnk_dim_add(dims, tracer->variables[3], tracer->one);
    const dnk_dim *key = dnk_dim_add(dims, past, query);
    switch (where) {
    case DNK_KEY_PAST:
        key = past;
        past = dnk_dim_add(dims, key, gap);
        break;
    case DNK_KEY_EARLIER: query = dnk_dim_add(dims, query, gap); break;
    case DNK_KEY_SAME: break;
    case DNK_KEY_LATER:
        key = dnk_dim_add(dims, key, gap);
        rest = dnk_dim_add(dims, rest, gap);
        break;
    case DNK_KEY_ANY: key = tracer->variables[3]; break;
    }
    assume(tracer, past, query, rest, key);
}

void dnk_tracer_assume_distance(dnk_tracer *tracer, size_t distance) {
    assume(tracer, dnk_trace_number(tracer, distance), tracer->zero, tracer->one, tracer->zero);
}

/* ---- Indices ---- */

const dnk_dim *dnk_trace_size(dnk_tracer *tracer, const dnk_dim *size) {
    for (size_t i = 0; i < tracer->size_count; i++) {
        if (tracer->sizes[i][0] == size) return tracer->sizes[i][1];
    }
    const dnk_dim *own = dnk_dim_substitute(tracer->dims, size, tracer->symbols, tracer->meanings, 2);
    if (!own) {
        tracer->lost = true;
        return tracer->one;
    }
    if (tracer->size_count < DNK_TRACER_SIZES) {
        tracer->sizes[tracer->size_count][0] = size;
        tracer->sizes[tracer->size_count++][1] = own;
    }
    return own;
}

const dnk_dim *dnk_any_index(dnk_tracer *tracer, const dnk_dim *size) {
    const int64_t most = dnk_dim_range(size).high;
    if (most <= 1) return tracer->zero;
    return dnk_dim_symbol(tracer->dims, dnk_str_of("index"), (dnk_range){0, most - 1});
}

dnk_place dnk_any_place(dnk_tracer *tracer, dnk_value *value) {
    dnk_place place = {value, {NULL}};
    for (size_t axis = 0; axis < value->type.rank; axis++) {
        place.at[axis] = dnk_any_index(tracer, value->type.dims[axis]);
    }
    return place;
}

const dnk_dim *dnk_place_join(dnk_tracer *tracer, const dnk_place *place, size_t first, size_t end) {
    const dnk_dim *number = tracer->zero;
    for (size_t axis = first; axis < end; axis++) {
        const dnk_dim *size = place->value->type.dims[axis];
        if (dnk_dim_is(size, 1)) continue;
        if (number == tracer->zero) {
            number = place->at[axis];
        } else {
            number = dnk_dim_mul(tracer->dims, number, dnk_trace_size(tracer, size));
            number = dnk_dim_add(tracer->dims, number, place->at[axis]);
        }
    }
    return number;
}

void dnk_place_part(dnk_tracer *tracer, dnk_place *place, size_t first, size_t end, const dnk_dim *number) {
    const dnk_dim *const *sizes = place->value->type.dims;
    while (first < end && dnk_dim_is(sizes[first], 1)) place->at[first++] = tracer->zero;
    for (size_t axis = end; axis > first + 1; axis--) {
        const dnk_dim *size = dnk_trace_size(tracer, sizes[axis - 1]);
        const dnk_dim *outer = dnk_dim_div(tracer->dims, number, size);
        place->at[axis - 1] = dnk_dim_sub(tracer->dims, number, dnk_dim_mul(tracer->dims, outer, size));
        number = outer;
    }
    if (first < end) place->at[first] = number;
}

/* Fills all but the last `kept` axes of `out`. */
static bool broadcast(dnk_tracer *tracer, const dnk_place *place, size_t kept, dnk_place *out) {
    const dnk_type *whole = &place->value->type;
    const dnk_type *part = &out->value->type;
    if (part->rank > whole->rank || part->rank < kept) return false;
    for (size_t axis = 0; axis < part->rank - kept; axis++) {
        const size_t from = axis + whole->rank - part->rank;
        const bool single = dnk_dim_is(part->dims[axis], 1);
        if (!single && part->dims[axis] != whole->dims[from]) return false;
        out->at[axis] = single ? tracer->zero : place->at[from];
    }
    return true;
}

bool dnk_place_operand(dnk_tracer *tracer, const dnk_place *place, size_t input, dnk_place *out) {
    out->value = dnk_input(place->value->producer, input);
    return out->value && broadcast(tracer, place, 0, out);
}

bool dnk_place_factors(dnk_tracer *tracer, const dnk_place *place, const dnk_dim *depth, dnk_place out[2]) {
    const size_t rank = place->value->type.rank;
    for (size_t side = 0; side < 2; side++) {
        out[side].value = dnk_input(place->value->producer, side);
        if (!broadcast(tracer, place, 2, &out[side])) return false;
        const dnk_dim **last = &out[side].at[out[side].value->type.rank - 2];
        last[side] = place->at[rank - 2 + side];
        last[1 - side] = depth;
    }
    return true;
}

/* Uses that past + new is within the context, so a window as wide as that hides nothing. */
static bool at_most(dnk_tracer *tracer, const dnk_dim *a, const dnk_dim *b) {
    dnk_dims *dims = tracer->dims;
    if (dnk_dim_at_most(dims, a, b)) return true;
    if (tracer->fact && dnk_dim_at_most(dims, dnk_dim_add(dims, a, tracer->fact), b)) return true;
    if (tracer->graph->context_limit == 0) return false;
    const dnk_dim *total = dnk_dim_add(dims, tracer->meanings[DNK_TRACER_PAST], tracer->meanings[DNK_TRACER_NEW]);
    const dnk_dim *room = dnk_dim_sub(dims, dnk_trace_number(tracer, tracer->graph->context_limit), total);
    return dnk_dim_at_most(dims, dnk_dim_add(dims, a, room), b);
}

dnk_truth dnk_trace_order(dnk_tracer *tracer, const dnk_dim *a, const dnk_dim *b) {
    const dnk_range left = dnk_dim_range(a);
    const dnk_range right = dnk_dim_range(b);
    if (left.high <= right.low) return DNK_TRUE;
    if (left.low > right.high) return DNK_FALSE;
    if (at_most(tracer, a, b)) return DNK_TRUE;
    return at_most(tracer, dnk_dim_add(tracer->dims, b, tracer->one), a) ? DNK_FALSE : DNK_UNDECIDED;
}

/* ---- The walk ---- */

static dnk_trace_fn *find_step(const dnk_op *op) {
    const dnk_trace_step *const lists[] = {dnk_movement_steps, dnk_arithmetic_steps};
    for (size_t i = 0; i < DNK_COUNT_OF(lists); i++) {
        for (const dnk_trace_step *step = lists[i]; step->op; step++) {
            if (step->op == op) return step->follow;
        }
    }
    return NULL;
}

static bool is_multiple(const dnk_element *element) {
    const dnk_product *first = element->products;
    return element->count == 1 && element->constant == 0 && first->load.value && first->wave.kind == DNK_WAVE_NONE;
}

static bool follow(dnk_tracer *tracer, const dnk_place *place, dnk_element *out) {
    const dnk_value *value = place->value;
    if (value->data || value->elements) return dnk_trace_known(tracer, place, out);
    dnk_trace_fn *step = value->producer ? find_step(value->producer->op) : NULL;
    if (!step || tracer->depth == MAX_DEPTH || tracer->steps == MAX_STEPS) return false;
    tracer->steps++;
    tracer->depth++;
    const bool followed = step(tracer, value->producer, place, out);
    tracer->depth--;
    if (!followed) return false;
    for (size_t i = 0; i < out->count && tracer->views_only; i++) {
        if (out->products[i].load.value) return is_multiple(out);
    }
    return true;
}

dnk_element dnk_trace(dnk_tracer *tracer, const dnk_place *place) {
    if (tracer->depth == 0) tracer->steps = 0;
    dnk_element element = {0};
    if (follow(tracer, place, &element)) return element;
    return (dnk_element){.count = 1, .products = {{.factor = 1, .load = *place}}};
}

dnk_product dnk_trace_view(dnk_tracer *tracer, const dnk_place *place) {
    tracer->views_only = true;
    const dnk_element element = dnk_trace(tracer, place);
    tracer->views_only = false;
    const bool usable = is_multiple(&element) && isfinite(element.products[0].factor);
    return usable ? element.products[0] : (dnk_product){.factor = 1, .load = *place};
}
