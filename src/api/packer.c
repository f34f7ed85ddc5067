#include "api/packer.h"

#include "base/size.h"
#include "passes/identity.h"
#include "passes/passes.h"

/* ---- Finding ---- */

/* A file that cannot be opened is reported by whoever needs it. */
static void add_version(dnk_packer *packer, const char *path) {
    dnk_file_info info;
    const uint64_t version = dnk_file_stat(path, &info, NULL) == DNK_OK ? info.version : 0;
    dnk_buffer_append(&packer->versions, &version, sizeof version);
}

dnk_status dnk_packer_init(dnk_packer *packer, const char *path, const dnk_model_settings *settings, dnk_error *err) {
    *packer = (dnk_packer){.settings = settings};
    if (!path || !path[0]) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the model's path is missing");
    if (settings->range) {
        if (!dnk_buffer_append(&packer->versions, &settings->range->version, sizeof(uint64_t))) {
            return dnk_fail_memory(err);
        }
        return dnk_source_of_range(settings->range, &packer->source, err);
    }
    const dnk_source *source = &packer->source;
    DNK_TRY(dnk_source_locate(path, &packer->source, err));
    for (size_t i = 0; i < source->file_count; i++) add_version(packer, source->files[i]);
    const char *folder = dnk_text_folder(source);
    for (const char *const *name = dnk_text_files; folder && *name; name++) {
        dnk_path file;
        DNK_TRY(dnk_path_join(folder, *name, &file, err));
        add_version(packer, file.text);
    }
    return packer->versions.failed ? dnk_fail_memory(err) : DNK_OK;
}

void dnk_packer_forget(dnk_packer *packer) {
    dnk_imported_free(&packer->imported);
    dnk_text_sections_free(&packer->text);
}

void dnk_packer_free(dnk_packer *packer) {
    dnk_packer_forget(packer);
    dnk_buffer_free(&packer->versions);
    dnk_source_free(&packer->source);
}

/* ---- Importing ---- */

/* A packed model keeps whatever the options leave open, float weights included. */
dnk_status dnk_packer_choose_formats(dnk_packer *packer, dnk_error *err) {
    dnk_graph *graph = packer->imported.graph;
    const dnk_format *format = packer->settings->format;
    const size_t group = packer->settings->options.group;
    dnk_weights_summary weights;
    DNK_TRY(dnk_weights_summarize(graph, &weights, err));
    const dnk_format *stored = weights.format;
    packer->repack = true;
    if (packer->source.kind->packed) {
        /* What another program quantized can be regrouped only into a format that the user names. */
        const bool foreign =
            stored && !graph->calibrated_group && (weights.mixed || (stored->bits && !stored->quantize));
        if (!format && !foreign) format = stored;
        packer->repack =
            stored && format && (foreign || format != stored || (format->bits && group && group != weights.group));
        if (!packer->repack) return DNK_OK;
    }
    DNK_TRY(dnk_pass_quantize(graph, format, group, err));
    DNK_TRY(dnk_weights_summarize(graph, &weights, err));
    if (format && weights.changed && !packer->settings->options.calibration) { /* That leaves its own note. */
        dnk_buffer_printf(&packer->imported.notes,
                          "these %s weights were made from %s ones, %s; the original model would give better ones\n",
                          format->name, (stored && stored->bits ? stored : weights.changed)->name,
                          format->bits ? "so they are quantized twice" : "and keep their rounding errors");
    }
    return DNK_OK;
}

dnk_status dnk_packer_read_text(dnk_packer *packer, dnk_error *err) {
    dnk_stored_text *text = &packer->imported.text;
    const char *folder = dnk_text_folder(&packer->source);
    if (folder) packer->text_reading = dnk_text_reading_bytes(folder);
    text->status = dnk_text_pack_source(&packer->source, &packer->text, &text->error);
    dnk_heap_trim(); /* Its JSON can leave hundreds of megabytes, to which the weights would add. */
    text->vocabulary = dnk_buffer_bytes(&packer->text.vocabulary);
    text->chat = dnk_buffer_bytes(&packer->text.chat);
    return text->status == DNK_OUT_OF_MEMORY ? dnk_fail_memory(err) : DNK_OK;
}

dnk_status dnk_packer_import(dnk_packer *packer, dnk_error *err) {
    if (packer->imported.graph) return DNK_OK;
    const dnk_source *source = &packer->source;
    DNK_TRY((source->kind->packed ? dnk_import_dnk_outline : source->kind->import)(source, &packer->imported, err));
    if (!packer->imported.graph) return dnk_fail(err, DNK_INVALID_MODEL, "the model has no graph");
    DNK_TRY(dnk_model_settings_check_context(packer->settings, packer->imported.graph->context_limit, err));
    if (!packer->imported.graph->identity) dnk_import_dnk_matrices(&packer->imported); /* It is about to be sampled. */
    dnk_graph_identify(packer->imported.graph, packer->imported.mappings, packer->imported.mapping_count);
    DNK_TRY(dnk_packer_choose_formats(packer, err));
    if (packer->imported.notes.failed) return dnk_fail_memory(err);
    return packer->source.kind->packed ? DNK_OK : dnk_packer_read_text(packer, err);
}

/* ---- Writing ---- */

/* A file that only lies at the wrong offset, or must not stay mapped, keeps its bytes. */
static dnk_status copy_to(const dnk_packer *packer, dnk_sink *sink, dnk_error *err) {
    enum { BATCH_BYTES = 4 << 20 };
    const dnk_model_options *given = &packer->settings->options;
    const dnk_bytes file = packer->imported.mappings[0];
    if (!sink->file) DNK_TRY(dnk_region_create(file.size, "a copy of the model", &sink->region, err));
    while (sink->written < file.size) {
        const size_t done = (size_t)sink->written;
        DNK_TRY(dnk_sink_append(sink, file.data + done, dnk_min(BATCH_BYTES, file.size - done), err));
        dnk_file_evict(file);
        if (given->progress && !given->progress(given->user_data, sink->written, file.size)) {
            return dnk_fail(err, DNK_CANCELLED, "cancelled");
        }
    }
    return DNK_OK;
}

dnk_export_options dnk_packer_export_options(const dnk_packer *packer) {
    const dnk_model_options *given = &packer->settings->options;
    return (dnk_export_options){.mappings = packer->imported.mappings,
                                .mapping_count = packer->imported.mapping_count,
                                .threads = given->threads,
                                .progress = given->progress,
                                .user_data = given->user_data};
}

static dnk_status write_to(const dnk_packer *packer, dnk_sink *sink, dnk_error *err) {
    const dnk_imported *imported = &packer->imported;
    const dnk_stored_text *text = &imported->text;
    if (!packer->repack && (imported->misaligned.size || !sink->file)) return copy_to(packer, sink, err);
    dnk_import_dnk_matrices(imported);
    dnk_section extras[3];
    size_t count = 0;
    if (text->status == DNK_OK) {
        extras[count++] = (dnk_section){DNK_SECTION_VOCABULARY, text->vocabulary.size, text->vocabulary.data};
        extras[count++] = (dnk_section){DNK_SECTION_CHAT, text->chat.size, text->chat.data};
    } else if (text->status != DNK_NOT_FOUND) {
        extras[count++] = (dnk_section){DNK_SECTION_TEXT_ERROR, strlen(text->error.message), text->error.message};
    }
    if (imported->notes.size) {
        extras[count++] = (dnk_section){DNK_SECTION_NOTES, imported->notes.size, imported->notes.data};
    }
    dnk_export_options options = dnk_packer_export_options(packer);
    options.extras = extras;
    options.extra_count = count;
    const dnk_status status = dnk_export_dnk(imported->graph, &options, sink, err);
    if (status == DNK_INVALID_MODEL) dnk_error_prefix(err, "%s", packer->source.path.text);
    return status;
}

dnk_status dnk_packer_write_file(const dnk_packer *packer, const char *path, dnk_error *err) {
    dnk_sink sink = {0};
    DNK_TRY(dnk_file_writer_create(path, &sink.file, err));
    dnk_status status = write_to(packer, &sink, err);
    if (status == DNK_OK) status = dnk_file_writer_commit(sink.file, err);
    dnk_file_writer_destroy(sink.file);
    return status;
}

dnk_status dnk_packer_write_memory(const dnk_packer *packer, dnk_imported *out, dnk_error *err) {
    dnk_sink sink = {0};
    const dnk_status status = write_to(packer, &sink, err);
    out->region = sink.region;
    return status == DNK_OK ? dnk_import_region(out, err) : status;
}
