/* An entry is CACHE_DIR/KIND-HASH.opencl: a checksum of eight bytes, then the contents. The checksum covers the hash
 * too, so an entry under another's name is damaged. Files appear by rename, and processes share them without locks. */
#include "backend/opencl/store.h"

#include <inttypes.h>
#include <stdio.h>

#include "backend/opencl/sources.h"
#include "base/map.h"
#include "platform/file.h"

enum { MAX_ENTRY_BYTES = 256 << 20 };

/* Also mixes the device into `key`. */
static bool locate(const dnk_cl_context *context, const char *kind, uint64_t *key, dnk_path *out) {
    *key = dnk_hash(key, sizeof *key, context->device.identity);
    char name[64];
    snprintf(name, sizeof name, "%s-%016" PRIx64 ".opencl", kind, *key);
    return context->cache_dir && dnk_path_join(context->cache_dir, name, out, NULL) == DNK_OK;
}

bool dnk_cl_store_read(const dnk_cl_context *context, const char *kind, uint64_t key, dnk_buffer *out) {
    dnk_path path;
    dnk_bytes file;
    if (!locate(context, kind, &key, &path) || dnk_file_map(path.text, MAX_ENTRY_BYTES, &file, NULL) != DNK_OK) {
        return false;
    }
    bool found = file.size >= sizeof(uint64_t);
    if (found) {
        const dnk_bytes contents = {file.data + sizeof(uint64_t), file.size - sizeof(uint64_t)};
        const uint64_t checksum = dnk_hash(contents.data, contents.size, key);
        found = memcmp(file.data, &checksum, sizeof checksum) == 0;
        found = found && dnk_buffer_append(out, contents.data, contents.size);
    }
    dnk_file_unmap(file);
    return found;
}

void dnk_cl_store_write(const dnk_cl_context *context, const char *kind, uint64_t key, dnk_bytes contents) {
    dnk_path path;
    if (!locate(context, kind, &key, &path) || dnk_folder_create(context->cache_dir, NULL) != DNK_OK) return;
    const uint64_t checksum = dnk_hash(contents.data, contents.size, key);
    dnk_buffer entry = {0};
    dnk_buffer_append(&entry, &checksum, sizeof checksum);
    if (dnk_buffer_append(&entry, contents.data, contents.size)) {
        dnk_file_save(path.text, dnk_buffer_bytes(&entry), NULL);
    }
    dnk_buffer_free(&entry);
}

static uint64_t key_of(const dnk_cl_context *context, const char *question) {
    const uint64_t kernels = dnk_hash(dnk_cl_sources_digest, strlen(dnk_cl_sources_digest), context->variant->features);
    return dnk_hash(question, strlen(question), kernels);
}

bool dnk_cl_recall(const dnk_cl_context *context, const char *question, void *answer, size_t size) {
    dnk_buffer entry = {0};
    const bool found = dnk_cl_store_read(context, "tuning", key_of(context, question), &entry) && entry.size == size;
    if (found) memcpy(answer, entry.data, size);
    dnk_buffer_free(&entry);
    return found;
}

void dnk_cl_remember(const dnk_cl_context *context, const char *question, const void *answer, size_t size) {
    dnk_cl_store_write(context, "tuning", key_of(context, question), (dnk_bytes){answer, size});
}
