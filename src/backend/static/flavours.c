#include "backend/static/flavour.h"

#include "base/size.h"

static const dnk_flavour_rules *const flavours[] = {
    [DNK_FLAVOUR_NATIVE] = &dnk_flavour_native,
};

const dnk_flavour_rules *dnk_flavour_find(dnk_flavour flavour) {
    return (size_t)flavour < DNK_COUNT_OF(flavours) ? flavours[flavour] : NULL;
}
