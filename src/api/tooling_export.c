#include "api/devices.h"
#include "api/export.h"
#include "formats/json.h"
#include "platform/folder_writer.h"

static dnk_status write_contents(dnk_export_job *job, dnk_error *err) {
    const dnk_tool_exporting *exporting = job->exporting;
    if (exporting->size_count > 0 && job->packer.source.kind != &dnk_source_onnx) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "only an ONNX file has symbols to fix; give this model a window and contexts");
    }
    bool is_plain = false;
    DNK_TRY(dnk_export_if_plain(job, &is_plain, err));
    return is_plain ? DNK_OK : dnk_export_decoder(job, err);
}

static dnk_status refuse_own_folder(const dnk_source *source, const dnk_folder_writer *writer, dnk_error *err) {
    for (size_t i = 0; i < source->file_count; i++) {
        if (!dnk_folder_writer_covers(writer, source->files[i])) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "cannot replace %s: it holds the model that is being exported; choose another folder",
                        writer->target.text);
    }
    return DNK_OK;
}

static dnk_status finish_report(const dnk_export_job *job, uint64_t bytes, dnk_error *err) {
    const dnk_buffer *notes = &job->packer.imported.notes;
    const bool failed = notes->failed ||
                        json_object_set_new(job->report, "bytes", json_integer((json_int_t)bytes)) != 0 ||
                        json_object_set_new(job->report, "notes", dnk_json_lines(dnk_buffer_str(notes).data)) != 0;
    return failed ? dnk_fail_memory(err) : DNK_OK;
}

dnk_status dnk_tool_export(const char *path, const dnk_model_options *options, const dnk_tool_exporting *exporting,
                           const char *folder, json_t **out, dnk_error *err) {
    *out = NULL;
    if (!folder || !folder[0]) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the output's path is missing");
    dnk_model_settings settings;
    DNK_TRY(dnk_model_settings_read(options, &settings, err));
    settings.range = exporting->range;
    const dnk_backend *compiler = NULL; /* Its absence should not wait for the export. */
    if (exporting->compile) DNK_TRY(dnk_device_choose("npu", NULL, &compiler, err));
    DNK_TRY(dnk_model_refuse_pipeline(path, &settings, err));
    dnk_folder_writer writer = {0};
    dnk_export_job job = {.exporting = exporting, .folder = writer.draft.text, .report = json_object()};
    dnk_status status = job.report ? dnk_packer_init(&job.packer, path, &settings, err) : dnk_fail_memory(err);
    if (status == DNK_OK) status = dnk_folder_writer_begin(folder, &writer, err);
    writer.yields = exporting->to_cache;
    if (status == DNK_OK) status = refuse_own_folder(&job.packer.source, &writer, err);
    if (status == DNK_OK) status = write_contents(&job, err);
    if (status == DNK_OK && exporting->compile) status = dnk_export_compile(&job, err);
    if (status == DNK_OK) status = dnk_folder_writer_commit(&writer, err);
    if (status == DNK_OK) status = finish_report(&job, writer.bytes, err);
    if (status == DNK_OK) *out = json_incref(job.report);
    json_decref(job.report);
    dnk_packer_free(&job.packer);
    dnk_folder_writer_end(&writer);
    return status;
}

void dnk_tool_export_clean_up(const char *folder) {
    dnk_folder_remove_drafts(folder);
}
