/* The cache of packed models: CACHE_DIR/NAME-FORMAT-HASH.dnk. Files appear by rename and their bytes depend only on
 * what the hash covers, so processes share the folder without locks. */
#include "api/model_cache.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "formats/dnk_file.h"
#include "passes/passes.h"

enum { NAME_BYTES = 96 };

/* ---- Naming ---- */

static const char *after_last(const char *text, const char *separator) {
    for (const char *at = strstr(text, separator); at; at = strstr(text, separator)) text = at + strlen(separator);
    return text;
}

/* The last part of an absolute path or, in the Hugging Face cache, the NAME of models--ORG--NAME/snapshots/COMMIT. */
static dnk_str readable_name(char *path) {
    char *repository = strstr(path, "/models--");
    char *snapshots = repository ? strstr(repository, "/snapshots/") : NULL;
    if (snapshots) *snapshots = '\0';
    dnk_str name = dnk_str_of(after_last(path, snapshots ? "--" : "/"));
    if (dnk_path_has_extension(name.data, ".dnk")) name.size -= strlen(".dnk");
    if (dnk_path_has_extension(name.data, ".gguf")) name.size -= strlen(".gguf");
    for (; name.size && name.data[0] == '.'; name.size--) name.data++;
    if (name.size > NAME_BYTES) {
        for (name.size = NAME_BYTES; name.size && (name.data[name.size] & 0xC0) == 0x80;) name.size--;
    }
    return name.size && !memchr(name.data, '/', name.size) ? name : dnk_str_of("model");
}

dnk_status dnk_model_cache_path(const dnk_packer *packer, const char *detail, const char *extension, dnk_path *out,
                                dnk_error *err) {
    const dnk_format *format = packer->settings->format;
    const char *format_name = format ? format->name : "auto";
    char recipe[128];
    snprintf(recipe, sizeof recipe, "%s %d %d %s %" PRIu32 "%s", dnk_version(), DNK_CONTAINER_VERSION,
             DNK_PASSES_REVISION, format_name, packer->settings->options.group, detail);
    const uint64_t hash = dnk_hash(packer->versions.data, packer->versions.size, dnk_hash(recipe, strlen(recipe), 0));

    char absolute[PATH_MAX] = "";
    const char *given = packer->source.path.text;
    if (dnk_path_has_extension(given, ".gguf")) { /* Its name tells the type; the target of a link may be a hash. */
        snprintf(absolute, sizeof absolute, "%s", after_last(given, "/"));
    } else if (!packer->source.range && !realpath(given, absolute)) {
        return dnk_file_fail(err, "open", given);
    }
    const dnk_str name = readable_name(absolute);
    char file[NAME_BYTES + 64];
    snprintf(file, sizeof file, "%.*s-%s-%016" PRIx64 "%s", (int)name.size, name.data, format_name, hash, extension);
    return dnk_path_join(packer->settings->options.cache_dir, file, out, err);
}

/* ---- Fitting ---- */

static bool runs_as_it_lies(const dnk_packer *packer) {
    return !packer->repack && packer->imported.misaligned.size == 0;
}

static dnk_status fit_packed(const dnk_packer *packer, bool in_file, dnk_fit *out, dnk_error *err) {
    const dnk_imported *imported = &packer->imported;
    const bool mapped = !packer->settings->options.no_mmap && (in_file || runs_as_it_lies(packer));
    dnk_demand demand = dnk_demand_of(imported, packer->settings, mapped);
    for (size_t i = 0; i < imported->mapping_count && !demand.mapped; i++) demand.source += imported->mappings[i].size;
    demand.text_reading = packer->text_reading;
    return dnk_fit_find_on_best(&demand, out, err);
}

dnk_status dnk_packer_fit(const dnk_packer *packer, dnk_fit *out, dnk_error *err) {
    return fit_packed(packer, packer->settings->options.cache_dir != NULL, out, err);
}

/* A packed copy tells the same as its source, and far sooner. */
static dnk_status fit_source(dnk_packer *packer, dnk_fit *out, dnk_error *err) {
    dnk_path path;
    const bool found = packer->settings->options.cache_dir &&
                       dnk_model_cache_path(packer, "", ".dnk", &path, NULL) == DNK_OK &&
                       dnk_import_dnk(path.text, &packer->imported, NULL) == DNK_OK;
    if (!found) dnk_packer_forget(packer);
    DNK_TRY(dnk_packer_import(packer, err));
    return dnk_packer_fit(packer, out, err);
}

dnk_status dnk_model_fit_source(const char *path, const dnk_model_settings *settings, dnk_fit *out, dnk_error *err) {
    dnk_packer packer;
    dnk_status status = dnk_packer_init(&packer, path, settings, err);
    if (status == DNK_OK) status = fit_source(&packer, out, err);
    dnk_packer_free(&packer);
    return status;
}

static dnk_status check_fit(const dnk_packer *packer, bool in_file, dnk_error *err) {
    dnk_fit fit;
    DNK_TRY(fit_packed(packer, in_file, &fit, err));
    return dnk_fit_accept(&fit, NULL, err);
}

/* ---- Loading ---- */

static dnk_status pack_in_memory(dnk_packer *packer, dnk_imported *out, dnk_error *err) {
    DNK_TRY(dnk_packer_import(packer, err));
    DNK_TRY(check_fit(packer, false, err));
    return dnk_packer_write_memory(packer, out, err);
}

/* Replaces a model that is mapped from the cache with its copy. */
static dnk_status move_to_memory(dnk_packer *packer, dnk_imported *model, dnk_error *err) {
    dnk_packer_forget(packer);
    packer->imported = *model;
    packer->repack = false;
    *model = (dnk_imported){0};
    return pack_in_memory(packer, model, err);
}

/* Whether a failure to store a model is the cache's fault, so that packing in memory can still work. */
static bool blames_cache(dnk_status status) {
    return status == DNK_IO_ERROR || status == DNK_NOT_FOUND || status == DNK_LIMIT_EXCEEDED;
}

static dnk_status store(dnk_packer *packer, const char *path, dnk_imported *out, dnk_error *err) {
    /* Such a failure may pass with no change to any file, and the cache would repeat it for good. */
    const dnk_stored_text *text = &packer->imported.text;
    if (text->status == DNK_IO_ERROR) return dnk_fail(err, DNK_IO_ERROR, "%s", text->error.message);
    DNK_TRY(dnk_folder_create(packer->settings->options.cache_dir, err));
    DNK_TRY(dnk_packer_write_file(packer, path, err));
    dnk_packer_forget(packer); /* So that the source and its copy are never mapped together. */
    return dnk_import_dnk(path, out, err);
}

/* `remark` gets what the user should know about the cache this time. */
static dnk_status load_through_cache(dnk_packer *packer, dnk_imported *out, dnk_error *remark, dnk_error *err) {
    dnk_path path;
    dnk_error cause;
    dnk_status status = dnk_model_cache_path(packer, "", ".dnk", &path, &cause);
    if (status == DNK_OK) {
        const dnk_status found = dnk_import_dnk(path.text, out, &cause);
        if (found == DNK_OK) return DNK_OK;
        if (found == DNK_OUT_OF_MEMORY) return dnk_fail(err, found, "%s", cause.message);
        if (found != DNK_NOT_FOUND) dnk_error_set(remark, "an unusable cached file was rebuilt: %s", cause.message);
        dnk_imported_free(out);
    }
    DNK_TRY(dnk_packer_import(packer, err));
    DNK_TRY(check_fit(packer, true, err));
    if (status == DNK_OK) status = store(packer, path.text, out, &cause);
    if (status == DNK_OK) return DNK_OK;
    if (!blames_cache(status)) return dnk_fail(err, status, "%s", cause.message);
    dnk_error_set(remark, "the weights were packed in memory, without the cache: %s", cause.message);
    dnk_imported_free(out);
    return pack_in_memory(packer, out, err);
}

static dnk_status load(dnk_packer *packer, dnk_imported *out, dnk_error *err) {
    const dnk_model_options *options = &packer->settings->options;
    bool only_misaligned = false;
    if (packer->source.kind->packed) {
        DNK_TRY(dnk_packer_import(packer, err));
        if (options->no_mmap && !packer->repack) return pack_in_memory(packer, out, err);
        if (runs_as_it_lies(packer)) {
            *out = packer->imported;
            packer->imported = (dnk_imported){0};
            return DNK_OK;
        }
        only_misaligned = !packer->repack;
    }
    dnk_error remark = {""};
    DNK_TRY(options->cache_dir ? load_through_cache(packer, out, &remark, err) : pack_in_memory(packer, out, err));
    if (options->no_mmap && out->mapping_count) DNK_TRY(move_to_memory(packer, out, err));
    if (remark.message[0]) dnk_buffer_printf(&out->notes, "%s\n", remark.message);
    const dnk_error reading = dnk_fit_reading_note(packer->settings, packer->text_reading);
    if (reading.message[0]) dnk_buffer_printf(&out->notes, "%s\n", reading.message);
    if (only_misaligned) {
        dnk_buffer_printf(
            &out->notes,
            "the model runs from a copy in %s, because its offset, %" PRIu64 ", is not aligned to %d bytes\n",
            out->region.data ? "memory" : "the cache", packer->source.range->offset, DNK_SECTION_ALIGNMENT);
    }
    return out->notes.failed ? dnk_fail_memory(err) : DNK_OK;
}

dnk_status dnk_model_load_packed(const char *path, const dnk_model_settings *settings, dnk_imported *out,
                                 dnk_error *err) {
    dnk_packer packer;
    dnk_status status = dnk_packer_init(&packer, path, settings, err);
    if (status == DNK_OK) status = load(&packer, out, err);
    dnk_packer_free(&packer);
    return status;
}
