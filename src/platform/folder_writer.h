/* Writes a folder so that it appears whole or not at all. It replaces an empty folder, or one that was written this
 * way and has gained no file and no change since. To know that, each folder keeps a hidden list of its files. */
#ifndef DNK_PLATFORM_FOLDER_WRITER_H
#define DNK_PLATFORM_FOLDER_WRITER_H

#include "platform/file.h"

#define DNK_FOLDER_RECORD ".dunnock-files"

typedef struct dnk_folder_writer {
    dnk_path target; /* With links resolved, if it exists. */
    dnk_path draft;  /* Where the files go: beside the target. Empty unless a folder of ours has this name. */
    int lock;        /* The draft, open and locked for as long as it has that name; or -1. */
    uint64_t bytes;  /* Of the files, after the commit. */
    bool yields;     /* Set it for a cache: a folder that is there at the commit stays, since it may be in use. */
} dnk_folder_writer;

/* Fails at once if `path` cannot be replaced, which the working folder cannot: the user's shell would stay in the old
 * one. Makes missing parents. End the writer after a failure too. */
dnk_status dnk_folder_writer_begin(const char *path, dnk_folder_writer *out, dnk_error *err);

/* Whether `path` is the target or lies in it. */
bool dnk_folder_writer_covers(const dnk_folder_writer *writer, const char *path);

dnk_status dnk_folder_writer_commit(dnk_folder_writer *writer, dnk_error *err);

/* Discards what was not committed. */
void dnk_folder_writer_end(dnk_folder_writer *writer);

/* Removes the drafts of `path` whose processes have died. dnk_folder_writer_begin does so too. */
void dnk_folder_remove_drafts(const char *path);

/* Whether a folder that was written this way still has exactly the files on its list. */
bool dnk_folder_is_intact(const char *path);

/* Removes a folder and all in it, as far as it can. Follows no link. */
void dnk_folder_remove(const char *path);

#endif
