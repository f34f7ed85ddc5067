/* Finds that a condition only asks whether the text is longer than some length. */
#include "graph/decoder.h"
#include "passes/raise/trace.h"

/* The condition for every text of `least` to `most` tokens, however many of them are new. */
static dnk_truth truth_over(dnk_tracer *tracer, const dnk_dim *condition, size_t least, size_t most) {
    dnk_dims *dims = tracer->dims;
    const dnk_dim *total = least == most
                               ? dnk_trace_number(tracer, least)
                               : dnk_dim_symbol(dims, dnk_str_of("total"), (dnk_range){(int64_t)least, (int64_t)most});
    const dnk_dim *rows = tracer->meanings[DNK_TRACER_NEW];
    const dnk_dim *meanings[] = {[DNK_TRACER_NEW] = rows, [DNK_TRACER_PAST] = dnk_dim_sub(dims, total, rows)};
    const dnk_dim *truth = dnk_dim_substitute(dims, condition, tracer->symbols, meanings, 2);
    if (truth != tracer->zero && truth != tracer->one) return DNK_UNDECIDED;
    return truth == tracer->one ? DNK_TRUE : DNK_FALSE;
}

/* Bisection proposes the length, and the last line proves it. */
static bool find_switch(dnk_tracer *tracer, const dnk_dim *condition, dnk_length_switch *out) {
    size_t low = 1;
    size_t high = DNK_MAX_CONTEXT;
    const dnk_truth first = truth_over(tracer, condition, low, low);
    const dnk_truth last = truth_over(tracer, condition, high, high);
    if (first == last || first == DNK_UNDECIDED || last == DNK_UNDECIDED) return false;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        *(truth_over(tracer, condition, middle, middle) == first ? &low : &high) = middle;
    }
    *out = (dnk_length_switch){condition, low, last == DNK_TRUE};
    return truth_over(tracer, condition, 1, low) == first &&
           truth_over(tracer, condition, high, DNK_MAX_CONTEXT) == last;
}

dnk_truth dnk_trace_switch(dnk_tracer *tracer, const dnk_value *condition) {
    size_t count = 0;
    if (tracer->text == DNK_TEXT_ANY || !condition->elements) return DNK_UNDECIDED;
    if (!dnk_type_is_small(&condition->type, 1, &count) || count != 1) return DNK_UNDECIDED;
    dnk_length_switch found = tracer->found;
    if (found.condition ? found.condition != condition->elements[0]
                        : !find_switch(tracer, condition->elements[0], &found)) {
        return DNK_UNDECIDED;
    }
    tracer->found = found;
    if (tracer->text == DNK_TEXT_SHORT) {
        const dnk_dim *total =
            dnk_dim_add(tracer->dims, tracer->meanings[DNK_TRACER_PAST], tracer->meanings[DNK_TRACER_NEW]);
        tracer->fact = dnk_dim_sub(tracer->dims, dnk_trace_number(tracer, found.length), total);
    }
    return (tracer->text == DNK_TEXT_LONG) == found.when_long ? DNK_TRUE : DNK_FALSE;
}
