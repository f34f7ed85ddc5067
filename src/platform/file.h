/* Reading files by mapping them, and writing them so that they appear whole or not at all.
 * Every error names the path. */
#ifndef DNK_PLATFORM_FILE_H
#define DNK_PLATFORM_FILE_H

#include "base/bytes.h"
#include "base/status.h"

enum { DNK_PATH_BYTES = 4096 };

typedef struct dnk_path {
    char text[DNK_PATH_BYTES];
} dnk_path;

dnk_status dnk_path_join(const char *folder, const char *name, dnk_path *out, dnk_error *err);

/* The folder that holds `file`, ending in a slash. */
dnk_status dnk_path_folder(const char *file, dnk_path *out, dnk_error *err);

/* Of something that exists, with its links resolved. */
dnk_status dnk_path_absolute(const char *path, dnk_path *out, dnk_error *err);

/* Unless `status` is DNK_OK, puts the file's path before the message. Returns `status`. */
dnk_status dnk_path_annotate(dnk_error *err, dnk_status status, const char *folder, const char *name);

/* For a name that a model's file supplies. Refuses absolute names, "..", and links that lead anywhere but the
 * folder itself or the blobs of the Hugging Face cache in which the folder is a snapshot. */
dnk_status dnk_path_resolve_inside(const char *folder, const char *name, dnk_path *out, dnk_error *err);

typedef struct dnk_file_info {
    bool is_folder;
    uint64_t size;
    uint64_t version; /* Differs once the file is replaced or written to. */
} dnk_file_info;

/* Follows links. DNK_NOT_FOUND if nothing is there. */
dnk_status dnk_file_stat(const char *path, dnk_file_info *out, dnk_error *err);

/* Makes the folder and its missing parents. */
dnk_status dnk_folder_create(const char *path, dnk_error *err);

/* Calls `visit` with each name in the folder, in the order of their bytes. Hidden ones are left out. */
dnk_status dnk_folder_list(const char *path, void (*visit)(const char *name, void *context), void *context,
                           dnk_error *err);

/* That order, for scandir. alphasort's depends on the locale. */
struct dirent;
int dnk_entries_compare(const struct dirent **a, const struct dirent **b);

/* Maps a regular file for reading; DNK_LIMIT_EXCEEDED if it is over `limit` bytes. An empty file gives no bytes. */
dnk_status dnk_file_map(const char *path, uint64_t limit, dnk_bytes *out, dnk_error *err);
void dnk_file_unmap(dnk_bytes mapping);

/* Maps `size` bytes of a new file in `folder` for writing. It has no name, so it is gone with the mapping, and its room
 * on the disk is taken at once. What is written outlasts dnk_file_evict. Release it with dnk_file_unmap. */
dnk_status dnk_file_map_scratch(const char *folder, uint64_t size, uint8_t **out, dnk_error *err);

/* Part of a file that someone else has opened. The descriptor stays theirs, and its position is never moved. */
typedef struct dnk_file_range {
    int descriptor;
    uint64_t offset;
    uint64_t size;
    uint64_t version; /* Differs for another file or part, and once the file is written to. */
    char name[64];    /* For messages. */
} dnk_file_range;

/* Checks that the range can be mapped. A `size` of UINT64_MAX reaches to the end of the file. */
dnk_status dnk_file_range_of(int descriptor, uint64_t offset, uint64_t size, dnk_file_range *out, dnk_error *err);

/* As dnk_file_map, but the bytes are only as aligned as the offset is. The mapping outlives the descriptor. */
dnk_status dnk_file_map_range(const dnk_file_range *range, dnk_bytes *out, dnk_error *err);

/* Lets go of the pages behind part of a mapping that dnk_file_map made. They are read again if touched. */
void dnk_file_evict(dnk_bytes part);

/* The same if `part` starts in one of the mappings, with the neighbours that reading it may have brought in. Those
 * would otherwise add up, tensor after tensor. Any other memory is left alone. */
void dnk_file_evict_around(const dnk_bytes *mappings, size_t mapping_count, dnk_bytes part);

/* A file being written. It has no name until the commit, where the system allows that, so that not even a kill
 * leaves anything behind; elsewhere it is PATH.PID-N.tmp. */
typedef struct dnk_file_writer dnk_file_writer;

dnk_status dnk_file_writer_create(const char *path, dnk_file_writer **out, dnk_error *err);
dnk_status dnk_file_writer_append(dnk_file_writer *writer, const void *data, size_t size, dnk_error *err);

/* Flushes to storage, then replaces whatever had the name. */
dnk_status dnk_file_writer_commit(dnk_file_writer *writer, dnk_error *err);

/* Discards what was not committed. */
void dnk_file_writer_destroy(dnk_file_writer *writer);

/* All of that, for bytes that are at hand. */
dnk_status dnk_file_save(const char *path, dnk_bytes contents, dnk_error *err);

/* The status and message for `errno` after `action` ("open", "write") failed on `path`. Never DNK_OK. */
dnk_status dnk_file_fail(dnk_error *err, const char *action, const char *path);

#endif
