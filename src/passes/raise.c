#include "passes/raise.h"

#include "base/size.h"
#include "graph/decoder.h"
#include "passes/fold.h"
#include "passes/raise/heads.h"
#include "passes/raise/rows.h"
#include "passes/raise/traced.h"

/* This mask hides a key in F32, for any scores under 1e22. Infinity and the lowest float are under it, even scaled. */
#define HIDING_MASK (-1e30)
#define LOWEST_HALF (-65504.0)

static const dnk_rule *const preparations[] = {&dnk_raise_requirement, &dnk_raise_row_maximum, &dnk_raise_positions,
                                               &dnk_raise_round_trip};
static const dnk_rule *const clearings[] = {&dnk_raise_round_trip};

static dnk_status raise_decoder(dnk_graph *graph, const dnk_cache_port *ports, size_t count, dnk_error *err) {
    dnk_raiser raiser = {.graph = graph, .positions = dnk_port_find(graph->inputs, graph->input_count, "positions")};
    if (!raiser.positions) return dnk_fail(err, DNK_INVALID_MODEL, "only a decoder has a cache");
    raiser.rows = raiser.positions->type.dims[0];
    raiser.total = dnk_dim_add(graph->dims, dnk_decoder_past(graph), raiser.rows);
    raiser.hiding = LOWEST_HALF;
    for (size_t i = 0; i < count; i++) {
        if (!ports[i].was_half) raiser.hiding = HIDING_MASK;
    }
    const dnk_status status = dnk_raise_cache(&raiser, ports, count, err);
    if (status == DNK_OK) dnk_raise_attention(&raiser);
    dnk_map_free(&raiser.angles);
    return status == DNK_OK ? dnk_rules_apply(graph, clearings, DNK_COUNT_OF(clearings), err) : status;
}

dnk_status dnk_pass_raise(dnk_graph *graph, const dnk_cache_port *ports, size_t count, dnk_error *err) {
    DNK_TRY(dnk_graph_status(graph, err));
    dnk_graph_tidy(graph);
    if (count > 0) DNK_TRY(dnk_rules_apply(graph, preparations, DNK_COUNT_OF(preparations), err));
    DNK_TRY(dnk_raise_rows(graph, err));
    if (count > 0) DNK_TRY(raise_decoder(graph, ports, count, err));
    DNK_TRY(dnk_pass_reshapes(graph, err));
    return dnk_raise_pairwise(graph, err);
}
