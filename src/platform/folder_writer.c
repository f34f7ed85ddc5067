#include "platform/folder_writer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/map.h"
#include "base/size.h"

enum {
    NAME_ATTEMPTS = 1000,
    MAX_RECORD_BYTES = 1 << 20,
    HASHED_BYTES = 64 << 20 /* Of each file: all of any that people edit. */
};

/* ---- The record: a line for each file and folder ---- */

typedef struct survey {
    const char *root;
    const dnk_bytes *record; /* If set, each line must be in it. */
    dnk_buffer lines;
    uint64_t bytes;
} survey;

static dnk_status survey_folder(survey *s, const char *folder, dnk_error *err);

static dnk_status survey_entry(survey *s, const char *name, dnk_error *err) {
    dnk_path path;
    struct stat facts;
    DNK_TRY(dnk_path_join(s->root, name, &path, err));
    if (lstat(path.text, &facts) != 0) return dnk_file_fail(err, "open", path.text);
    const size_t start = s->lines.size;
    if (S_ISREG(facts.st_mode)) {
        dnk_bytes file;
        DNK_TRY(dnk_file_map(path.text, UINT64_MAX, &file, err));
        const uint64_t hash = dnk_hash(file.data, dnk_min(file.size, HASHED_BYTES), 0);
        dnk_buffer_printf(&s->lines, "%016" PRIx64 " %zu %s\n", hash, file.size, name);
        s->bytes += file.size;
        dnk_file_unmap(file);
    } else {
        dnk_buffer_printf(&s->lines, "%s %s\n", S_ISDIR(facts.st_mode) ? "folder" : "other", name);
    }
    if (s->lines.failed) return dnk_fail_memory(err);
    if (s->record && !memmem(s->record->data, s->record->size, s->lines.data + start, s->lines.size - start)) {
        return dnk_fail(err, DNK_IO_ERROR,
                        "it holds '%.200s', which is not as an earlier export left it; move that, or choose another "
                        "folder",
                        name);
    }
    return S_ISDIR(facts.st_mode) ? survey_folder(s, name, err) : DNK_OK;
}

static dnk_status survey_folder(survey *s, const char *folder, dnk_error *err) {
    dnk_path path;
    DNK_TRY(dnk_path_join(s->root, folder, &path, err));
    struct dirent **entries = NULL;
    const int count = scandir(path.text, &entries, NULL, dnk_entries_compare);
    if (count < 0) return dnk_file_fail(err, "list", path.text);
    dnk_status status = DNK_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        const bool is_record = !folder[0] && strcmp(name, DNK_FOLDER_RECORD) == 0;
        if (status == DNK_OK && !is_record && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            status = dnk_path_join(folder, name, &path, err);
            if (status == DNK_OK) status = survey_entry(s, path.text, err);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

static dnk_status check_replaceable(const char *target, dnk_error *err) {
    struct stat facts;
    if (lstat(target, &facts) != 0) return errno == ENOENT ? DNK_OK : dnk_file_fail(err, "write", target);
    if (!S_ISDIR(facts.st_mode)) {
        return dnk_fail(err, DNK_IO_ERROR, "cannot write %s: it exists and is not a folder", target);
    }
    dnk_path path;
    dnk_bytes record;
    DNK_TRY(dnk_path_join(target, DNK_FOLDER_RECORD, &path, err));
    dnk_status status = dnk_file_map(path.text, MAX_RECORD_BYTES, &record, err);
    survey s = {.root = target, .record = &record};
    if (status == DNK_OK || status == DNK_NOT_FOUND) status = survey_folder(&s, "", err);
    dnk_buffer_free(&s.lines);
    dnk_file_unmap(record);
    return dnk_annotate(err, status, "cannot replace %s", target);
}

bool dnk_folder_is_intact(const char *path) {
    dnk_path file;
    dnk_bytes record;
    if (dnk_path_join(path, DNK_FOLDER_RECORD, &file, NULL) != DNK_OK) return false;
    if (dnk_file_map(file.text, MAX_RECORD_BYTES, &record, NULL) != DNK_OK) return false;
    survey s = {.root = path};
    const bool intact =
        survey_folder(&s, "", NULL) == DNK_OK && dnk_str_equal(dnk_buffer_str(&s.lines), dnk_text_of(record));
    dnk_buffer_free(&s.lines);
    dnk_file_unmap(record);
    return intact;
}

static dnk_status write_record(dnk_folder_writer *writer, dnk_error *err) {
    dnk_path path;
    DNK_TRY(dnk_path_join(writer->draft.text, DNK_FOLDER_RECORD, &path, err));
    survey s = {.root = writer->draft.text};
    dnk_status status = survey_folder(&s, "", err);
    if (status == DNK_OK) status = dnk_file_save(path.text, dnk_buffer_bytes(&s.lines), err);
    dnk_buffer_free(&s.lines);
    writer->bytes = s.bytes;
    return status;
}

/* ---- Drafts that a kill left behind ---- */

static dnk_status resolve_target(const char *path, dnk_path *out, dnk_error *err) {
    char real[PATH_MAX];
    DNK_TRY(dnk_path_join("", realpath(path, real) ? real : path, out, err));
    for (size_t length = strlen(out->text); length > 1 && out->text[length - 1] == '/';) out->text[--length] = '\0';
    return DNK_OK;
}

static int open_folder(const char *path) {
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* The PID of ".PID-N.tmp", or 0. */
static pid_t owner_of(const char *suffix) {
    char digits[10];
    int length = 0;
    const bool ours = sscanf(suffix, ".%9[0-9]-%*[0-9].tmp%n", digits, &length) == 1 && length && !suffix[length];
    return ours ? (pid_t)strtol(digits, NULL, 10) : 0;
}

/* The lock speaks for a process in another container. A whole folder with no target beside it may be the only copy of
 * one that was being replaced. */
static void remove_if_abandoned(const char *name, void *context) {
    const char *target = context;
    const char *stem = strrchr(target, '/') ? strrchr(target, '/') + 1 : target;
    const pid_t owner = strncmp(name, stem, strlen(stem)) == 0 ? owner_of(name + strlen(stem)) : 0;
    if (owner == 0 || kill(owner, 0) == 0 || errno != ESRCH) return;
    dnk_path draft;
    if (snprintf(draft.text, sizeof draft.text, "%s%s", target, name + strlen(stem)) >= DNK_PATH_BYTES) return;
    const int folder = open_folder(draft.text);
    if (folder < 0) return;
    const bool only_copy = faccessat(folder, DNK_FOLDER_RECORD, F_OK, 0) == 0 && access(target, F_OK) != 0;
    if (!only_copy && flock(folder, LOCK_EX | LOCK_NB) == 0) dnk_folder_remove(draft.text);
    close(folder);
}

void dnk_folder_remove_drafts(const char *path) {
    dnk_path target;
    dnk_path parent;
    if (resolve_target(path, &target, NULL) != DNK_OK || dnk_path_folder(target.text, &parent, NULL) != DNK_OK) return;
    dnk_folder_list(parent.text, remove_if_abandoned, target.text, NULL);
}

/* ---- Writing ---- */

static dnk_status make_sibling(const char *target, dnk_path *out, dnk_error *err) {
    errno = EEXIST;
    for (int attempt = 0; attempt < NAME_ATTEMPTS && errno == EEXIST; attempt++) {
        if (snprintf(out->text, sizeof out->text, "%s.%d-%d.tmp", target, (int)getpid(), attempt) >= DNK_PATH_BYTES) {
            errno = ENAMETOOLONG;
        } else if (mkdir(out->text, 0777) == 0) {
            return DNK_OK;
        }
    }
    out->text[0] = '\0';
    return dnk_file_fail(err, "write", target);
}

dnk_status dnk_folder_writer_begin(const char *path, dnk_folder_writer *out, dnk_error *err) {
    *out = (dnk_folder_writer){0};
    const char *target = out->target.text;
    DNK_TRY(resolve_target(path, &out->target, err));
    DNK_TRY(check_replaceable(target, err));
    if (dnk_folder_writer_covers(out, ".")) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "cannot replace %s: it is the working folder; name a new folder, or run this from outside it",
                        target);
    }
    dnk_path parent;
    DNK_TRY(dnk_path_folder(target, &parent, err));
    DNK_TRY(dnk_folder_create(parent.text, err));
    dnk_folder_remove_drafts(target);
    DNK_TRY(make_sibling(target, &out->draft, err));
    out->lock = open_folder(out->draft.text);
    if (out->lock >= 0) flock(out->lock, LOCK_EX | LOCK_NB);
    return DNK_OK;
}

static void forget_draft(dnk_folder_writer *writer) {
    if (writer->lock >= 0) close(writer->lock);
    writer->draft.text[0] = '\0';
}

bool dnk_folder_writer_covers(const dnk_folder_writer *writer, const char *path) {
    char real[PATH_MAX];
    const size_t length = strlen(writer->target.text);
    return realpath(path, real) && strncmp(real, writer->target.text, length) == 0 &&
           (real[length] == '\0' || real[length] == '/');
}

/* Bionic has the call only from Android 11. */
static bool exchange(const char *a, const char *b) {
#if defined(RENAME_EXCHANGE) && !defined(__ANDROID__)
    return renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE) == 0;
#else
    (void)a, (void)b;
    return false;
#endif
}

/* Where the two cannot be exchanged in one step, the old folder is set aside first, and put back if the new one cannot
 * take its place. */
static dnk_status replace(const dnk_folder_writer *writer, dnk_error *err) {
    const char *target = writer->target.text;
    dnk_path old;
    DNK_TRY(check_replaceable(target, err));
    if (exchange(writer->draft.text, target)) {
        dnk_folder_remove(writer->draft.text);
        return DNK_OK;
    }
    DNK_TRY(make_sibling(target, &old, err));
    if (rename(target, old.text) == 0 && rename(writer->draft.text, target) == 0) {
        dnk_folder_remove(old.text);
        return DNK_OK;
    }
    const dnk_status status = dnk_file_fail(err, "replace", target);
    if (rmdir(old.text) != 0 && rename(old.text, target) != 0) {
        dnk_error_prefix(err, "the earlier folder is now %s", old.text);
    }
    return status;
}

dnk_status dnk_folder_writer_commit(dnk_folder_writer *writer, dnk_error *err) {
    DNK_TRY(write_record(writer, err));
    if (rename(writer->draft.text, writer->target.text) != 0) {
        if (errno != ENOTEMPTY && errno != EEXIST) return dnk_file_fail(err, "write", writer->target.text);
        if (writer->yields) return DNK_OK;
        DNK_TRY(replace(writer, err));
    }
    forget_draft(writer);
    return DNK_OK;
}

void dnk_folder_writer_end(dnk_folder_writer *writer) {
    if (!writer->draft.text[0]) return;
    dnk_folder_remove(writer->draft.text);
    forget_draft(writer);
}
