#include "formats/dnk_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/size.h"

/* Safetensors allows no gaps, so each section's tensor ends in the padding that aligns the next. The metadata has a
 * label under the section's name: its true size, then perhaps a space and its hash. */
#define VERSION_KEY "dunnock.version"

typedef struct label {
    char text[48];
} label;

static label label_of(const void *hashed, size_t size) {
    label result;
    if (hashed) {
        snprintf(result.text, sizeof result.text, "%zu %016" PRIx64, size, dnk_hash(hashed, size, 0));
    } else {
        snprintf(result.text, sizeof result.text, "%zu", size);
    }
    return result;
}

dnk_section_name dnk_weight_section(size_t index) {
    dnk_section_name name;
    snprintf(name.text, sizeof name.text, "weight.%zu", index);
    return name;
}

/* ---- Reading ---- */

bool dnk_container_has_signature(dnk_bytes file) {
    static const char start[] = "{\"__metadata__\":{\"" VERSION_KEY "\"";
    const size_t offset = sizeof(uint64_t);
    return file.size >= offset + strlen(start) && memcmp(file.data + offset, start, strlen(start)) == 0;
}

static dnk_status check_version(const json_t *metadata, dnk_error *err) {
    const char *text = dnk_json_text(json_object_get(metadata, VERSION_KEY));
    if (!text) return dnk_fail(err, DNK_INVALID_MODEL, "this is not a .dnk file: its metadata lacks " VERSION_KEY);
    char *end = NULL;
    const long long version = strtoll(text, &end, 10);
    if (*end != '\0' || version < 1) {
        return dnk_fail(err, DNK_INVALID_MODEL, "'%.40s' is not a .dnk format version", text);
    }
    if (version > DNK_CONTAINER_VERSION) {
        return dnk_fail(err, DNK_UNSUPPORTED,
                        "the file has .dnk format version %lld, and this library reads up to version %d; update "
                        "Dunnock or convert the model again",
                        version, DNK_CONTAINER_VERSION);
    }
    return DNK_OK;
}

dnk_status dnk_container_open(dnk_bytes file, dnk_container *out, dnk_error *err) {
    DNK_TRY(dnk_safetensors_open(file, &out->file, err));
    dnk_status status = check_version(out->file.metadata, err);
    for (size_t i = 0; i < out->file.count && status == DNK_OK; i++) {
        const dnk_stored_tensor *tensor = &out->file.tensors[i];
        if (!json_object_get(out->file.metadata, tensor->name)) {
            status = dnk_fail(err, DNK_INVALID_MODEL, "section '%.200s' is not in the metadata", tensor->name);
        } else if ((uintptr_t)tensor->bytes.data % DNK_SECTION_ALIGNMENT != 0) {
            status = dnk_fail(err, DNK_INVALID_MODEL, "section '%.200s' is not aligned to %d bytes", tensor->name,
                              DNK_SECTION_ALIGNMENT);
        }
    }
    if (status != DNK_OK) dnk_container_close(out);
    return status;
}

dnk_status dnk_container_copy_outline(dnk_bytes file, uint8_t *out, dnk_error *err) {
    dnk_safetensors parsed;
    DNK_TRY(dnk_safetensors_open(file, &parsed, err));
    memcpy(out, file.data, parsed.count ? (size_t)(parsed.tensors[0].bytes.data - file.data) : file.size);
    for (const dnk_stored_tensor *tensor = parsed.tensors; tensor < parsed.tensors + parsed.count; tensor++) {
        const char *text = dnk_json_text(json_object_get(parsed.metadata, tensor->name));
        const bool is_hashed = text && strchr(text, ' ');
        if (is_hashed) memcpy(out + (tensor->bytes.data - file.data), tensor->bytes.data, tensor->bytes.size);
    }
    dnk_safetensors_close(&parsed);
    return DNK_OK;
}

void dnk_container_close(dnk_container *container) {
    dnk_safetensors_close(&container->file);
}

dnk_status dnk_container_section(const dnk_container *container, const char *name, dnk_bytes *out, dnk_error *err) {
    *out = (dnk_bytes){0};
    const dnk_stored_tensor *tensor = dnk_safetensors_find(&container->file, name);
    if (!tensor) return dnk_fail(err, DNK_NOT_FOUND, "there is no section '%.200s'", name);
    const char *text = dnk_json_text(json_object_get(container->file.metadata, name));
    char *end = NULL;
    const unsigned long long size = text ? strtoull(text, &end, 10) : 0;
    if (!text || size > tensor->bytes.size || tensor->bytes.size - size >= DNK_SECTION_ALIGNMENT ||
        strcmp(text, label_of(*end ? tensor->bytes.data : NULL, (size_t)size).text) != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "section '%.200s' is damaged: its size or hash is wrong", name);
    }
    *out = (dnk_bytes){tensor->bytes.data, (size_t)size};
    return DNK_OK;
}

/* ---- Writing ---- */

dnk_status dnk_sink_append(dnk_sink *sink, const void *data, size_t size, dnk_error *err) {
    if (sink->file) {
        DNK_TRY(dnk_file_writer_append(sink->file, data, size, err));
    } else if (size > sink->region.size - sink->written) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the sections outgrew their declared sizes");
    } else {
        memcpy(sink->region.data + sink->written, data, size);
    }
    sink->written += size;
    return DNK_OK;
}

static size_t padding_after(uint64_t size) {
    return (size_t)(-size % DNK_SECTION_ALIGNMENT);
}

/* Everything before the first section. False when memory runs out. */
static bool build_header(const dnk_section *sections, size_t count, dnk_buffer *out, uint64_t *out_body_size) {
    json_t *header =
        json_pack("{s:{s:o}}", "__metadata__", VERSION_KEY, json_sprintf("%d", (int)DNK_CONTAINER_VERSION));
    json_t *metadata = json_object_get(header, "__metadata__");
    bool ok = header != NULL;
    json_int_t offset = 0;
    for (const dnk_section *section = sections; section < sections + count && ok; section++) {
        const json_int_t size = (json_int_t)section->size + (json_int_t)padding_after(section->size);
        json_t *entry =
            json_pack("{s:s,s:[I],s:[II]}", "dtype", "U8", "shape", size, "data_offsets", offset, offset + size);
        const label text = label_of(section->data, section->size);
        ok = json_object_set_new(header, section->name, entry) == 0 &&
             json_object_set_new(metadata, section->name, json_string(text.text)) == 0;
        offset += size;
    }
    uint64_t length = 0;
    ok = ok && dnk_buffer_append(out, &length, sizeof length) && dnk_json_write(header, out) &&
         dnk_buffer_printf(out, "%*s", (int)padding_after(out->size), "");
    json_decref(header);
    if (!ok) return false;
    length = out->size - sizeof length;
    memcpy(out->data, &length, sizeof length);
    *out_body_size = (uint64_t)offset;
    return true;
}

static dnk_status write_header(const dnk_section *sections, size_t count, dnk_sink *sink, dnk_error *err) {
    dnk_buffer header = {0};
    uint64_t body_size = 0;
    dnk_status status = build_header(sections, count, &header, &body_size) ? DNK_OK : dnk_fail_memory(err);
    if (status == DNK_OK && !sink->file) {
        const uint64_t total = header.size + body_size;
        status = dnk_region_create(total < SIZE_MAX ? (size_t)total : SIZE_MAX, "packed weights", &sink->region, err);
    }
    if (status == DNK_OK) status = dnk_sink_append(sink, header.data, header.size, err);
    dnk_buffer_free(&header);
    return status;
}

dnk_status dnk_container_write(const dnk_section *sections, size_t count, dnk_section_fn *produce, void *context,
                               dnk_sink *sink, dnk_error *err) {
    static const uint8_t zeros[DNK_SECTION_ALIGNMENT];
    DNK_TRY(write_header(sections, count, sink, err));
    for (size_t i = 0; i < count; i++) {
        const dnk_section *section = &sections[i];
        const uint64_t start = sink->written;
        DNK_TRY(section->data ? dnk_sink_append(sink, section->data, section->size, err)
                              : produce(context, i, sink, err));
        if (sink->written - start != section->size) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "section '%s' does not have its declared size", section->name);
        }
        DNK_TRY(dnk_sink_append(sink, zeros, padding_after(section->size), err));
    }
    return DNK_OK;
}
