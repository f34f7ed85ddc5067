/* One commit of a repository in the cache, and the two ways to fill it: by the names that transformers gives files
 * (fetch.c), and from a list of the repository's files (listed.c). */
#ifndef DUNNOCK_TOOLS_HUB_SNAPSHOT_H
#define DUNNOCK_TOOLS_HUB_SNAPSHOT_H

#include "download.h"

#define DNK_HUB_WEIGHTS "model.safetensors"
#define DNK_HUB_SHARD_INDEX "model.safetensors.index.json"

/* What to do about a file of which the cache knows nothing. */
typedef enum dnk_hub_rule { DNK_HUB_UNKNOWN_FAILS, DNK_HUB_UNKNOWN_IS_ABSENT, DNK_HUB_UNKNOWN_IS_FETCHED } dnk_hub_rule;

typedef struct dnk_hub_snapshot {
    dnk_hub_reporter reporter;
    dnk_hub_remote remote;
    dnk_hub_cache cache;
    char commit[DNK_HUB_SHA1_DIGITS + 1];
    char file[DNK_HUB_MAX_NAME + 1]; /* The model, or empty if that is the whole folder. */
    dnk_hub_rule rule;
} dnk_hub_snapshot;

/* Configuration and tokenizer files, and those that stand in for a missing tokenizer.json. Each list ends in NULL. */
extern const char *const dnk_hub_small_files[];
extern const char *const dnk_hub_vocabulary_files[];

/* "repository" or "cache": what a file is missing from, under the present rule. */
const char *dnk_hub_snapshot_holder(const dnk_hub_snapshot *s);

/* Does nothing the second time. */
dnk_status dnk_hub_snapshot_connect(dnk_hub_snapshot *s, dnk_error *err);

dnk_status dnk_hub_snapshot_obtain(dnk_hub_snapshot *s, const char *name, bool *out_present, dnk_error *err);
dnk_status dnk_hub_snapshot_require(dnk_hub_snapshot *s, const char *name, dnk_error *err);

/* These serve an id with a tag, and a repository that lacks the files that transformers would load. On entry to the
 * last two, `err` says what was lacking, unless there is a tag. */

/* Whether the cache holds exactly what the Hub would give. */
bool dnk_hub_listed_is_cached(dnk_hub_snapshot *s);

/* The best of what the cache holds. */
dnk_status dnk_hub_listed_offline(dnk_hub_snapshot *s, dnk_error *err);

dnk_status dnk_hub_listed_fetch(dnk_hub_snapshot *s, dnk_error *err);

#endif
