#include "backend/static/flavour.h"

#include "backend/static/static.h"

static const dnk_flavour_rules *const flavours[] = {
    [DNK_FLAVOUR_NATIVE] = &dnk_flavour_native,
    [DNK_FLAVOUR_HOST_SLIDES] = &dnk_flavour_host_slides,
    [DNK_FLAVOUR_GRAPH_WRITES] = &dnk_flavour_graph_writes,
    [DNK_FLAVOUR_GRAPH_SLIDES] = &dnk_flavour_graph_slides,
};

const dnk_flavour_rules *dnk_flavour_find(dnk_flavour flavour) {
    return flavours[flavour];
}

size_t dnk_static_cache_length(const dnk_pipeline *pipeline, size_t layer, size_t context) {
    const dnk_flavour_rules *flavour = flavours[pipeline->flavour];
    const size_t past = dnk_pipeline_past(pipeline, pipeline->layers[layer].span, context);
    return flavour->bank_count * past - (flavour->past_leaves_room ? pipeline->window + 1 : 0);
}
