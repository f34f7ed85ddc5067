#include "base/size.h"
#include "export/windows/builder.h"

/* The first is the default. */
static const dnk_window_layout *const layouts[] = {&dnk_window_layout_native, &dnk_window_layout_genai,
                                                   &dnk_window_layout_aihub};

dnk_status dnk_window_layout_find(const char *name, const dnk_window_layout **out, dnk_error *err) {
    for (size_t i = 0; i < DNK_COUNT_OF(layouts); i++) {
        *out = layouts[i];
        if (!name || strcmp(name, layouts[i]->name) == 0) return DNK_OK;
    }
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "unknown layout '%.80s'; the choices are: native, genai, aihub", name);
}

dnk_flavour dnk_window_layout_flavour(const dnk_window_layout *layout) {
    return layout->flavour;
}
