/* The names of a commit's files, as a JSON array of strings that have passed dnk_hub_is_safe_name. */
#ifndef DUNNOCK_TOOLS_HUB_LISTING_H
#define DUNNOCK_TOOLS_HUB_LISTING_H

#include "cache.h"
#include "remote.h"

#include <jansson.h>

enum { DNK_HUB_MAX_LISTING_BYTES = 16 << 20 };

/* Asks the Hub about the id's revision, and keeps the answer in the cache. `err` must not be NULL. */
dnk_status dnk_hub_listing_fetch(dnk_hub_remote *remote, const dnk_hub_cache *cache,
                                 char out_commit[DNK_HUB_SHA1_DIGITS + 1], json_t **out, dnk_error *err);

/* What an earlier fetch kept, or NULL. */
json_t *dnk_hub_listing_recall(const dnk_hub_cache *cache, const char *commit);

/* The files that the snapshot holds, down to one folder deep. NULL when memory runs out. */
json_t *dnk_hub_listing_present(const dnk_hub_cache *cache, const char *commit);

bool dnk_hub_listing_has(const json_t *listing, const char *name);

#endif
