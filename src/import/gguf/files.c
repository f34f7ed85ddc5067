/* The parts of a split model are NAME-00001-of-00003.gguf and so on. The first has the metadata, and each has some of
 * the tensors. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "import/gguf/gguf.h"

#define DIGITS "0123456789"

enum { PART_DIGITS = 5, PART_SUFFIX = sizeof "-00001-of-00003.gguf" - 1 };

typedef struct part_name {
    size_t stem; /* Bytes before the suffix. */
    size_t number;
    size_t count; /* 0 for a name that is not a part's. */
} part_name;

static part_name read_name(const char *name) {
    const size_t length = strlen(name);
    if (length < PART_SUFFIX || !dnk_path_has_extension(name, ".gguf")) return (part_name){0};
    const char *number = name + length - PART_SUFFIX + 1;
    const char *count = number + PART_DIGITS + strlen("-of-");
    if (number[-1] != '-' || strspn(number, DIGITS) != PART_DIGITS || strncmp(number + PART_DIGITS, "-of-", 4) != 0 ||
        strspn(count, DIGITS) != PART_DIGITS) {
        return (part_name){0};
    }
    const part_name part = {length - PART_SUFFIX, strtoul(number, NULL, 10), strtoul(count, NULL, 10)};
    return part.number >= 1 && part.number <= part.count ? part : (part_name){0};
}

/* ---- Folders ---- */

typedef struct candidates {
    size_t count;
    dnk_buffer names; /* One for each model, with commas between them. */
    size_t last;      /* Where the last of those starts. */
    bool has_safetensors;
} candidates;

/* Names come in order, so a model's parts follow each other. An mmproj file is the image encoder of a model. */
static void consider(const char *name, void *context) {
    candidates *found = context;
    if (dnk_path_has_extension(name, ".safetensors")) found->has_safetensors = true;
    if (!dnk_path_has_extension(name, ".gguf") || strstr(name, "mmproj") || found->names.failed) return;
    const part_name part = read_name(name);
    if (part.count && found->count) {
        const char *last = found->names.data + found->last;
        const part_name other = read_name(last);
        if (other.count == part.count && other.stem == part.stem && memcmp(last, name, part.stem) == 0) return;
    }
    if (found->count++) dnk_buffer_printf(&found->names, ", ");
    found->last = found->names.size;
    dnk_buffer_printf(&found->names, "%s", name);
}

static dnk_status choose_only(const char *folder, dnk_path *out, dnk_error *err) {
    candidates found = {0};
    dnk_status status = dnk_folder_list(folder, consider, &found, err);
    if (status == DNK_OK && found.names.failed) status = dnk_fail_memory(err);
    if (status == DNK_OK && found.count != 1) {
        status = dnk_fail(err, DNK_INVALID_ARGUMENT, "the folder has %zu GGUF models; give one of them: %.350s",
                          found.count, dnk_buffer_str(&found.names).data);
        dnk_error_prefix(err, "%s", folder);
    }
    if (status == DNK_OK) status = dnk_path_join(folder, found.names.data, out, err);
    dnk_buffer_free(&found.names);
    return status;
}

/* Some programs store their models under a hash, with no extension. */
dnk_status dnk_gguf_claims(const char *path, bool is_folder, bool *out, dnk_error *err) {
    if (is_folder) {
        candidates found = {0};
        dnk_status status = dnk_folder_list(path, consider, &found, NULL);
        if (found.names.failed) status = DNK_OUT_OF_MEMORY;
        dnk_buffer_free(&found.names);
        *out = found.count > 0 && !found.has_safetensors;
        return dnk_fail_only_for_memory(status, err);
    }
    *out = dnk_path_has_extension(path, ".gguf");
    if (*out) return DNK_OK;
    dnk_bytes bytes;
    const dnk_status status = dnk_file_map(path, UINT64_MAX, &bytes, err);
    *out = dnk_gguf_is(bytes);
    dnk_file_unmap(bytes);
    return status == DNK_OUT_OF_MEMORY ? status : DNK_OK;
}

/* ---- Parts ---- */

/* The list ends with a missing part, which is reported when it is read, since a tokenizer needs only the first. */
dnk_status dnk_gguf_locate(const char *path, bool is_folder, dnk_source *source, dnk_error *err) {
    dnk_path file;
    DNK_TRY(is_folder ? choose_only(path, &file, err) : dnk_path_join("", path, &file, err));
    const part_name part = read_name(file.text);
    if (part.count == 0) DNK_TRY(dnk_source_add_file(source, file.text, err));
    for (size_t number = 1; number <= part.count; number++) {
        char digits[24];
        snprintf(digits, sizeof digits, "%05zu", number);
        memcpy(file.text + part.stem + 1, digits, PART_DIGITS);
        DNK_TRY(dnk_source_add_file(source, file.text, err));
        dnk_file_info info;
        if (dnk_file_stat(file.text, &info, NULL) != DNK_NOT_FOUND) continue;
        if (number > 1) break;
        dnk_error_set(err, "part 1 of %zu is missing", part.count);
        dnk_error_prefix(err, "%s", file.text);
        return DNK_NOT_FOUND;
    }
    return dnk_path_join("", source->files[0], &source->path, err);
}

static dnk_status fail_not_named(const dnk_source *source, int64_t index, int64_t count, dnk_error *err) {
    if (source->range) {
        return dnk_fail(err, DNK_UNSUPPORTED, "this is one of %" PRId64 " parts, which open only by their path", count);
    }
    return dnk_fail(err, DNK_INVALID_MODEL,
                    "this is part %" PRId64 " of %" PRId64 ", so its name must end in -%05" PRId64 "-of-%05" PRId64
                    ".gguf",
                    index + 1, count, index + 1, count);
}

dnk_status dnk_gguf_check_part(const dnk_source *source, size_t index, const dnk_gguf *first, const dnk_gguf *part,
                               dnk_error *err) {
    int64_t number = 0;
    int64_t count = 0;
    int64_t tensors = 0;
    int64_t expected = 0;
    DNK_TRY(dnk_gguf_integer(part, "split.no", &number, err));
    DNK_TRY(dnk_gguf_integer(part, "split.count", &count, err));
    DNK_TRY(dnk_gguf_integer(part, "split.tensors.count", &tensors, err));
    DNK_TRY(dnk_gguf_integer(first, "split.tensors.count", &expected, err));
    if (count == 0) count = 1; /* As merging leaves it. */
    if (number < 0 || number >= count) return dnk_fail(err, DNK_INVALID_MODEL, "split.no is not below split.count");
    const size_t named = source->range ? 0 : read_name(source->files[index]).count;
    if (count == 1 && named > 1) {
        return dnk_fail(err, DNK_INVALID_MODEL, "this is named as one of %zu parts, but is not split", named);
    }
    if ((uint64_t)number != index || (count > 1 && (uint64_t)count != named)) {
        return fail_not_named(source, number, count, err);
    }
    if (tensors == expected) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL,
                    "this is a part of another model, with %" PRId64 " tensors where the first part's has %" PRId64,
                    tensors, expected);
}
