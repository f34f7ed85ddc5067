#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/file.h"

enum { NAME_ATTEMPTS = 1000 };

/* Android's security policy denies an app the link that would give a name to a file without one. */
#if defined(__ANDROID__)
enum { CAN_LINK = false };
#else
enum { CAN_LINK = true };
#endif

struct dnk_file_writer {
    int descriptor;
    dnk_path path;
    char self[32];                       /* Names the open file under /proc. */
    char temporary[DNK_PATH_BYTES + 32]; /* Empty unless a file of ours has this name. */
};

/* Opens a file with no name in the target's folder, if the system has such files and can name them later. */
static void open_unnamed(dnk_file_writer *writer) {
    writer->descriptor = -1;
    dnk_path folder;
    if (!CAN_LINK || dnk_path_folder(writer->path.text, &folder, NULL) != DNK_OK) return;
    writer->descriptor = open(folder.text, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (writer->descriptor < 0) return;
    snprintf(writer->self, sizeof writer->self, "/proc/self/fd/%d", writer->descriptor);
    if (access(writer->self, F_OK) == 0) return;
    close(writer->descriptor);
    writer->descriptor = -1;
}

/* Gives the open file a free temporary name or, if none is open, creates one with such a name. */
static bool take_temporary_name(dnk_file_writer *writer) {
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(writer->temporary, sizeof writer->temporary, "%s.%d-%d.tmp", writer->path.text, (int)getpid(),
                 attempt);
        if (writer->descriptor >= 0) {
            if (linkat(AT_FDCWD, writer->self, AT_FDCWD, writer->temporary, AT_SYMLINK_FOLLOW) == 0) return true;
        } else {
            writer->descriptor = open(writer->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            if (writer->descriptor >= 0) return true;
        }
        if (errno != EEXIST) break;
    }
    writer->temporary[0] = '\0';
    return false;
}

dnk_status dnk_file_writer_create(const char *path, dnk_file_writer **out, dnk_error *err) {
    *out = NULL;
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        return dnk_fail(err, DNK_IO_ERROR, "cannot write %s: it exists and is not a regular file", path);
    }
    dnk_file_writer *writer = calloc(1, sizeof *writer);
    if (!writer) return dnk_fail_memory(err);
    dnk_status status = dnk_path_join("", path, &writer->path, err);
    if (status == DNK_OK) {
        open_unnamed(writer);
        if (writer->descriptor < 0 && !take_temporary_name(writer)) status = dnk_file_fail(err, "write", path);
    }
    if (status != DNK_OK) {
        free(writer);
        return status;
    }
    *out = writer;
    return DNK_OK;
}

dnk_status dnk_file_writer_append(dnk_file_writer *writer, const void *data, size_t size, dnk_error *err) {
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(writer->descriptor, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR) return dnk_file_fail(err, "write", writer->path.text);
        if (written > 0) done += (size_t)written;
    }
    return DNK_OK;
}

dnk_status dnk_file_writer_commit(dnk_file_writer *writer, dnk_error *err) {
    if (fsync(writer->descriptor) != 0 || (!writer->temporary[0] && !take_temporary_name(writer)) ||
        rename(writer->temporary, writer->path.text) != 0) {
        return dnk_file_fail(err, "write", writer->path.text);
    }
    writer->temporary[0] = '\0';
    return DNK_OK;
}

void dnk_file_writer_destroy(dnk_file_writer *writer) {
    if (!writer) return;
    close(writer->descriptor);
    if (writer->temporary[0]) unlink(writer->temporary);
    free(writer);
}

dnk_status dnk_file_save(const char *path, dnk_bytes contents, dnk_error *err) {
    dnk_file_writer *writer = NULL;
    DNK_TRY(dnk_file_writer_create(path, &writer, err));
    dnk_status status = dnk_file_writer_append(writer, contents.data, contents.size, err);
    if (status == DNK_OK) status = dnk_file_writer_commit(writer, err);
    dnk_file_writer_destroy(writer);
    return status;
}
