/* One repository's part of the Hugging Face cache:
 *
 *     ROOT/models--OWNER--NAME/blobs/HASH              contents; HASH.incomplete while they download
 *                              snapshots/COMMIT/FILE   a link to a blob
 *                              refs/REVISION           a commit, with no newline
 *                              .no_exist/COMMIT/FILE   empty: that commit has no such file
 *                              trees/COMMIT.json       huggingface_hub's list of a commit's files; only read here
 *                              listings/COMMIT.json    our own such list, where the choice of a file needed one
 *     ROOT/.locks/models--OWNER--NAME/HASH.lock
 *
 * Every commit, hash and name given to these functions has passed the checks of names.h. */
#ifndef DUNNOCK_TOOLS_HUB_CACHE_H
#define DUNNOCK_TOOLS_HUB_CACHE_H

#include "names.h"
#include "report.h"
#include "settings.h"

#include <jansson.h>
#include <limits.h>

typedef struct dnk_hub_cache {
    char root[DNK_HUB_MAX_SETTING];
    char repository[2 * DNK_HUB_MAX_ID_PART + 16]; /* models--OWNER--NAME */
} dnk_hub_cache;

typedef struct dnk_hub_path {
    char text[PATH_MAX];
} dnk_hub_path;

typedef enum dnk_hub_presence { DNK_HUB_UNKNOWN, DNK_HUB_PRESENT, DNK_HUB_ABSENT } dnk_hub_presence;

/* Touches no file. */
dnk_status dnk_hub_cache_locate(const dnk_hub_id *id, dnk_hub_cache *out, dnk_error *err);

/* A path inside the repository's folder. */
dnk_hub_path dnk_hub_cache_path(const dnk_hub_cache *cache, const char *format, ...) DNK_HUB_PRINTF(2);

/* Writes a small file, which appears whole or not at all. */
dnk_status dnk_hub_cache_save(const dnk_hub_cache *cache, const dnk_hub_path *path, const char *text, dnk_error *err);

/* The commit that a revision last stood for; false if the cache does not say. */
bool dnk_hub_cache_read_ref(const dnk_hub_cache *cache, const char *revision, char out[DNK_HUB_SHA1_DIGITS + 1]);
dnk_status dnk_hub_cache_write_ref(const dnk_hub_cache *cache, const char *revision, const char *commit,
                                   dnk_error *err);

/* DNK_HUB_ABSENT means that the commit is known to have no such file. */
dnk_hub_presence dnk_hub_cache_find(const dnk_hub_cache *cache, const char *commit, const char *name);

/* Does nothing in a read-only cache, where the cost is one more request next time. */
void dnk_hub_cache_mark_absent(const dnk_hub_cache *cache, const char *commit, const char *name);

/* Waits until no other process is writing the blob. Close *out_descriptor to release the lock, as death also does.
 * It is -1 where the file system has no locks. */
dnk_status dnk_hub_cache_lock(const dnk_hub_cache *cache, const char *hash, const char *name,
                              dnk_hub_reporter *reporter, int *out_descriptor, dnk_error *err);

/* Puts a blob in a snapshot: by a link, or by moving it where there are no links. */
dnk_status dnk_hub_cache_link(const dnk_hub_cache *cache, const char *hash, const char *commit, const char *name,
                              dnk_error *err);

/* Opens a file to read and write, creating it and its folders if need be. */
dnk_status dnk_hub_open_file(const dnk_hub_path *path, int *out_descriptor, dnk_error *err);

/* Reads a file of up to 64 MiB. *out is NULL after a failure, whose message calls the file `name`. */
dnk_status dnk_hub_read_json(const dnk_hub_path *path, const char *name, json_t **out, dnk_error *err);

/* Reports errno. */
dnk_status dnk_hub_fail_file(dnk_error *err, const char *action, const dnk_hub_path *path);

#endif
