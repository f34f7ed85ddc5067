/* Proofs about masks. The band of a query is its own key and those before it: all of them or, with a window, those
 * under that many places away. */
#ifndef DNK_PASSES_RAISE_BAND_H
#define DNK_PASSES_RAISE_BAND_H

#include "passes/raise/trace.h"

/* `entry` is for the tracer's query and key. The first call is for the query's own key. */
typedef bool dnk_entry_test(void *context, const dnk_element *entry, bool in_band);

/* Whether, for some window, `test` passes every entry of a tensor [..., new, past + new]. The indices of the leading
 * axes are those of `place`. The window is 0 if none is needed. */
bool dnk_prove_band(dnk_tracer *tracer, const dnk_place *place, dnk_entry_test *test, void *context,
                    size_t *out_window);

#endif
