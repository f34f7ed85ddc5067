#include "cli/output.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns -1 where a file cannot be made without a name, or could not be given one later. */
static int open_unnamed_beside(const char *path) {
    char *copy = access("/proc/self/fd", F_OK) == 0 ? strdup(path) : NULL;
    const int descriptor = copy ? open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
    free(copy);
    return descriptor;
}

dnk_status dnk_cli_output_open(const char *path, dnk_cli_output *out, dnk_error *err) {
    *out = (dnk_cli_output){.path = path};
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        return dnk_cli_fail(err, DNK_IO_ERROR, "cannot write %s: it exists and is not a regular file", path);
    }
    char *draft = NULL;
    if (asprintf(&draft, "%s.%d.tmp", path, (int)getpid()) < 0) return dnk_cli_fail_memory(err);
    out->draft = draft;

    const int unnamed = open_unnamed_beside(path);
    out->stream = unnamed >= 0 ? fdopen(unnamed, "wb") : fopen(draft, "wbxe");
    out->has_draft = out->stream && unnamed < 0;
    if (out->stream) return DNK_OK;
    const dnk_status status = dnk_cli_fail_errno(err, "write", path);
    if (unnamed >= 0) close(unnamed);
    return status;
}

dnk_status dnk_cli_output_write(dnk_cli_output *output, const void *data, size_t size, dnk_error *err) {
    return fwrite(data, 1, size, output->stream) == size ? DNK_OK : dnk_cli_fail_errno(err, "write", output->path);
}

dnk_status dnk_cli_output_commit(dnk_cli_output *output, dnk_error *err) {
    const int descriptor = fileno(output->stream);
    if (fflush(output->stream) != 0 || fsync(descriptor) != 0) return dnk_cli_fail_errno(err, "write", output->path);
    if (!output->has_draft) {
        char link[32];
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        output->has_draft = linkat(AT_FDCWD, link, AT_FDCWD, output->draft, AT_SYMLINK_FOLLOW) == 0;
    }
    if (!output->has_draft || rename(output->draft, output->path) != 0) {
        return dnk_cli_fail_errno(err, "write", output->path);
    }
    output->has_draft = false;
    return DNK_OK;
}

void dnk_cli_output_close(dnk_cli_output *output) {
    if (output->stream) fclose(output->stream);
    if (output->has_draft) unlink(output->draft);
    free(output->draft);
    *output = (dnk_cli_output){0};
}
