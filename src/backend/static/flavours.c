#include "backend/static/flavour.h"

#include "base/size.h"

static const dnk_flavour_rules *const flavours[] = {
    [DNK_FLAVOUR_NATIVE] = &dnk_flavour_native,
    [DNK_FLAVOUR_HOST_SLIDES] = &dnk_flavour_host_slides,
    [DNK_FLAVOUR_GRAPH_WRITES] = &dnk_flavour_graph_writes,
    [DNK_FLAVOUR_GRAPH_SLIDES] = &dnk_flavour_graph_slides,
};

const dnk_flavour_rules *dnk_flavour_find(dnk_flavour flavour) {
    return (size_t)flavour < DNK_COUNT_OF(flavours) ? flavours[flavour] : NULL;
}
