/* The downloader, in the types that ctypes has. Only the Python package may call these. */
#include <stdlib.h>

#include "hub/hub.h"

/* A flag that cancels a download, or NULL if memory is short. Release it with dnk_free. */
DNK_API atomic_bool *dnk_python_flag_create(void);
DNK_API void dnk_python_flag_set(atomic_bool *flag);

DNK_API bool dnk_python_is_id(const char *text);

/* Release *out_path with dnk_free. */
DNK_API dnk_status dnk_python_fetch(const char *id, bool progress, const atomic_bool *cancel, char **out_path,
                                    dnk_error *err);

atomic_bool *dnk_python_flag_create(void) {
    atomic_bool *flag = malloc(sizeof *flag);
    if (flag) atomic_init(flag, false);
    return flag;
}

void dnk_python_flag_set(atomic_bool *flag) {
    atomic_store(flag, true);
}

bool dnk_python_is_id(const char *text) {
    return dnk_hub_is_id(text);
}

dnk_status dnk_python_fetch(const char *id, bool progress, const atomic_bool *cancel, char **out_path, dnk_error *err) {
    const dnk_hub_options options = {.files = DNK_HUB_MODEL, .progress = progress ? stderr : NULL, .cancel = cancel};
    return dnk_hub_fetch(id, &options, out_path, err);
}
