/* Takes a tensor [..., new, past + new] through every pair of a query and a key, case by case. */
#include "passes/raise/band.h"

#include "graph/decoder.h"

typedef struct walk {
    dnk_tracer *tracer;
    dnk_place place;
    dnk_entry_test *test;
    void *context;
} walk;

static dnk_element trace_entry(walk *w) {
    const size_t rank = w->place.value->type.rank;
    w->place.at[rank - 2] = w->tracer->query;
    w->place.at[rank - 1] = w->tracer->key;
    return dnk_trace(w->tracer, &w->place);
}

static bool passes(walk *w, bool in_band) {
    const dnk_element entry = trace_entry(w);
    return w->test(w->context, &entry, in_band);
}

static bool earlier_keys_pass(walk *w, size_t window) {
    dnk_tracer *tracer = w->tracer;
    dnk_dims *dims = tracer->dims;
    for (dnk_key_case where = DNK_KEY_PAST; where <= DNK_KEY_EARLIER; where++) {
        dnk_tracer_assume(tracer, where);
        if (window > 0) {
            const dnk_dim *distance = dnk_dim_sub(dims, tracer->position, tracer->key);
            tracer->fact = dnk_dim_sub(dims, distance, dnk_trace_number(tracer, window));
            if (!passes(w, false)) return false;
            tracer->fact = dnk_dim_sub(dims, dnk_trace_number(tracer, window - 1), distance);
        }
        if (window != 1 && !passes(w, true)) return false;
    }
    return true;
}

/* What the window would have to be: the distance from which the first key gets less than the query's own. */
static size_t guess_window(walk *w) {
    const size_t limit = w->tracer->graph->context_limit;
    size_t near = 0;
    size_t far = limit ? limit : DNK_MAX_CONTEXT;
    dnk_tracer_assume_distance(w->tracer, 0);
    const double own = trace_entry(w).constant;
    while (far - near > 1) {
        const size_t middle = near + (far - near) / 2;
        dnk_tracer_assume_distance(w->tracer, middle);
        *(trace_entry(w).constant < own ? &far : &near) = middle;
    }
    return far;
}

bool dnk_prove_band(dnk_tracer *tracer, const dnk_place *place, dnk_entry_test *test, void *context,
                    size_t *out_window) {
    walk w = {tracer, *place, test, context};
    *out_window = 0;
    dnk_tracer_assume(tracer, DNK_KEY_SAME);
    if (!passes(&w, true)) return false;
    dnk_tracer_assume(tracer, DNK_KEY_LATER);
    if (!passes(&w, false)) return false;
    if (earlier_keys_pass(&w, 0)) return true;
    *out_window = guess_window(&w);
    return earlier_keys_pass(&w, *out_window);
}
