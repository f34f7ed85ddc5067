/* Brings one file into the cache. Its bytes get their final name only after their hash has been checked. */
#ifndef DUNNOCK_TOOLS_HUB_DOWNLOAD_H
#define DUNNOCK_TOOLS_HUB_DOWNLOAD_H

#include "cache.h"
#include "remote.h"

/* Goes on from whatever an earlier process left. `err` must not be NULL. */
dnk_status dnk_hub_download(dnk_hub_remote *remote, const dnk_hub_cache *cache, const dnk_hub_file *file,
                            dnk_error *err);

#endif
