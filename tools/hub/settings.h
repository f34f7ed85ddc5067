/* The environment variables of huggingface_hub. An empty variable counts as unset. */
#ifndef DUNNOCK_TOOLS_HUB_SETTINGS_H
#define DUNNOCK_TOOLS_HUB_SETTINGS_H

#include "hub.h"

enum { DNK_HUB_MAX_SETTING = 3000 }; /* Bytes; leaves room in PATH_MAX for every name inside the cache. */

typedef struct dnk_hub_network {
    char endpoint[DNK_HUB_MAX_SETTING]; /* Without a trailing slash. */
    char token[DNK_HUB_MAX_SETTING];    /* Empty if there is none. */
    const char *ca_bundle;              /* NULL: libcurl's default. */
    const char *ca_folder;
    double metadata_timeout; /* Seconds without a byte. */
    double download_timeout;
} dnk_hub_network;

dnk_status dnk_hub_read_network(dnk_hub_network *out, dnk_error *err);
dnk_status dnk_hub_read_cache_root(char out[DNK_HUB_MAX_SETTING], dnk_error *err);

/* Whether the variable is 1, ON, YES or TRUE, in any case. */
bool dnk_hub_read_switch(const char *name);

#endif
