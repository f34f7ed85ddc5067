#include "platform/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/size.h"
#include "platform/budget.h"

dnk_status dnk_file_fail(dnk_error *err, const char *action, const char *path) {
    const int cause = errno;
    dnk_error_set(err, "%s", strerror(cause));
    dnk_error_prefix(err, "cannot %s %s", action, path);
    if (cause == ENOENT || cause == ENOTDIR) return DNK_NOT_FOUND;
    return cause == ENOMEM ? DNK_OUT_OF_MEMORY : DNK_IO_ERROR;
}

/* The change time catches a rewrite that restores the modification time, as cp -p does. */
static uint64_t version_of(const struct stat *facts) {
    const uint64_t identity[] = {(uint64_t)facts->st_ino,         (uint64_t)facts->st_size,
                                 (uint64_t)facts->st_mtim.tv_sec, (uint64_t)facts->st_mtim.tv_nsec,
                                 (uint64_t)facts->st_ctim.tv_sec, (uint64_t)facts->st_ctim.tv_nsec};
    return dnk_hash(identity, sizeof identity, 0);
}

dnk_status dnk_file_stat(const char *path, dnk_file_info *out, dnk_error *err) {
    struct stat facts;
    *out = (dnk_file_info){0};
    if (stat(path, &facts) != 0) return dnk_file_fail(err, "open", path);
    *out = (dnk_file_info){S_ISDIR(facts.st_mode), (uint64_t)facts.st_size, version_of(&facts)};
    return DNK_OK;
}

dnk_status dnk_folder_create(const char *path, dnk_error *err) {
    dnk_path partial;
    DNK_TRY(dnk_path_join(path, "", &partial, err));
    for (char *slash = strchr(partial.text, '/'); slash; slash = strchr(slash + 1, '/')) {
        if (slash == partial.text) continue;
        *slash = '\0';
        if (mkdir(partial.text, 0777) != 0 && errno != EEXIST) return dnk_file_fail(err, "create", partial.text);
        *slash = '/';
    }
    return DNK_OK;
}

int dnk_entries_compare(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

dnk_status dnk_folder_list(const char *path, void (*visit)(const char *name, void *context), void *context,
                           dnk_error *err) {
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, dnk_entries_compare);
    if (count < 0) return dnk_file_fail(err, "list", path);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.') visit(entries[i]->d_name, context);
        free(entries[i]);
    }
    free(entries);
    return DNK_OK;
}

static dnk_status fail_to_map(const char *name, uint64_t size, dnk_error *err) {
    const dnk_status status = dnk_file_fail(err, "map", name);
    if (status != DNK_OUT_OF_MEMORY) return status;
    const dnk_room room = dnk_budget_read("").addresses;
    if (size <= room.bytes) return status;
    dnk_error_set(err, "it needs %s of memory, but only %s are available (%s)", dnk_amount_of(size).text,
                  dnk_amount_of(room.bytes).text, room.bound);
    return dnk_annotate(err, status, "cannot map %s", name);
}

static dnk_status map_descriptor(int descriptor, const char *path, uint64_t limit, dnk_bytes *out, dnk_error *err) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0) return dnk_file_fail(err, "read", path);
    if (!S_ISREG(facts.st_mode)) return dnk_fail(err, DNK_IO_ERROR, "%s is not a regular file", path);
    const uint64_t size = (uint64_t)facts.st_size;
    if (limit > PTRDIFF_MAX) limit = PTRDIFF_MAX;
    if (size > limit) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%s has %" PRIu64 " bytes, over the limit of %" PRIu64, path, size,
                        limit);
    }
    if (size == 0) return DNK_OK;
    const void *data = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return fail_to_map(path, size, err);
    *out = (dnk_bytes){data, (size_t)size};
    return DNK_OK;
}

dnk_status dnk_file_map(const char *path, uint64_t limit, dnk_bytes *out, dnk_error *err) {
    *out = (dnk_bytes){(const uint8_t *)"", 0};
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* Opening a FIFO would wait. */
    if (descriptor < 0) return dnk_file_fail(err, "open", path);
    const dnk_status status = map_descriptor(descriptor, path, limit, out, err);
    close(descriptor);
    return status;
}

static dnk_status check_descriptor(int descriptor, struct stat *facts, dnk_error *err) {
    if (fstat(descriptor, facts) != 0) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "descriptor %d cannot be used: %s", descriptor, strerror(errno));
    }
    if (!S_ISREG(facts->st_mode)) {
        const char *kind = S_ISFIFO(facts->st_mode)   ? "a pipe"
                           : S_ISSOCK(facts->st_mode) ? "a socket"
                           : S_ISDIR(facts->st_mode)  ? "a folder"
                                                      : "a device";
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "descriptor %d is %s; only a regular file can be mapped", descriptor,
                        kind);
    }
    const int flags = fcntl(descriptor, F_GETFL);
    if ((flags & O_ACCMODE) != O_WRONLY && !(flags & O_PATH)) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "descriptor %d is not open for reading", descriptor);
}

dnk_status dnk_file_range_of(int descriptor, uint64_t offset, uint64_t size, dnk_file_range *out, dnk_error *err) {
    struct stat facts;
    DNK_TRY(check_descriptor(descriptor, &facts, err));
    const uint64_t whole = (uint64_t)facts.st_size;
    if (size == UINT64_MAX) size = offset < whole ? whole - offset : 0;
    if (offset > whole || size > whole - offset) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "%" PRIu64 " bytes at offset %" PRIu64
                        " end past the file of descriptor %d, which has %" PRIu64,
                        size, offset, descriptor, whole);
    }
    const uint64_t part[] = {offset, size};
    *out = (dnk_file_range){descriptor, offset, size, dnk_hash(part, sizeof part, version_of(&facts)), ""};
    snprintf(out->name, sizeof out->name, "descriptor %d at offset %" PRIu64, descriptor, offset);
    if (size == 0) return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s: the range is empty", out->name);
    if (size <= PTRDIFF_MAX) return DNK_OK;
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%s: %" PRIu64 " bytes are too many to address", out->name, size);
}

static size_t into_page(uint64_t position) {
    return (size_t)(position % (uint64_t)sysconf(_SC_PAGESIZE));
}

dnk_status dnk_file_map_range(const dnk_file_range *range, dnk_bytes *out, dnk_error *err) {
    *out = (dnk_bytes){(const uint8_t *)"", 0};
    const size_t skipped = into_page(range->offset);
    const uint8_t *data = mmap64(NULL, skipped + (size_t)range->size, PROT_READ, MAP_PRIVATE, range->descriptor,
                                 (off64_t)(range->offset - skipped));
    if (data == MAP_FAILED) return fail_to_map(range->name, range->size, err);
    *out = (dnk_bytes){data + skipped, (size_t)range->size};
    return DNK_OK;
}

dnk_status dnk_file_map_scratch(const char *folder, uint64_t size, uint8_t **out, dnk_error *err) {
    dnk_path path;
    DNK_TRY(dnk_path_join(folder, ".scratch-XXXXXX", &path, err));
    const int descriptor = mkostemp(path.text, O_CLOEXEC);
    if (descriptor < 0) return dnk_file_fail(err, "make a scratch file in", folder);
    unlink(path.text);
    errno = size > PTRDIFF_MAX ? EFBIG : posix_fallocate(descriptor, 0, (off_t)size);
    void *data = errno ? MAP_FAILED : mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    const dnk_status status = data == MAP_FAILED ? dnk_file_fail(err, "make a scratch file in", folder) : DNK_OK;
    close(descriptor);
    if (status == DNK_OK) *out = data;
    return status;
}

void dnk_file_unmap(dnk_bytes mapping) {
    const size_t before = into_page((uintptr_t)mapping.data);
    if (mapping.size > 0) munmap((void *)(mapping.data - before), mapping.size + before);
}

void dnk_file_evict(dnk_bytes part) {
    const size_t before = into_page((uintptr_t)part.data);
    if (part.size > 0) madvise((void *)(part.data - before), part.size + before, MADV_DONTNEED);
}

/* A fault maps at most the pages of its own page table, which has 8 bytes for each. */
void dnk_file_evict_around(const dnk_bytes *mappings, size_t mapping_count, dnk_bytes part) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t span = page * (page / 8);
    for (const dnk_bytes *file = mappings; mapping_count > 0; mapping_count--, file++) {
        const size_t offset = (uintptr_t)part.data - (uintptr_t)file->data;
        if (offset >= file->size) continue;
        const size_t first = offset - dnk_min(offset, (uintptr_t)part.data % span);
        const size_t after = (span - ((uintptr_t)part.data + part.size) % span) % span;
        dnk_file_evict((dnk_bytes){file->data + first, dnk_min(offset + part.size + after, file->size) - first});
    }
}
