/* Packs a model into a file that the caller names, perhaps calibrating it first. */
#include "api/calibrate_weights.h"
#include "api/tooling.h"

static dnk_status refuse_own_file(const dnk_packer *packer, const char *output, dnk_error *err) {
    dnk_file_info info;
    if (dnk_file_stat(output, &info, NULL) != DNK_OK) return DNK_OK;
    for (size_t offset = 0; offset < packer->versions.size; offset += sizeof info.version) {
        if (memcmp(packer->versions.data + offset, &info.version, sizeof info.version) != 0) continue;
        dnk_error_set(err, "it is a file of the model that is being converted; choose another name");
        dnk_error_prefix(err, "cannot write %s", output);
        return DNK_INVALID_ARGUMENT;
    }
    return DNK_OK;
}

static dnk_status calibrate(dnk_packer *packer, const char *output, dnk_error *err) {
    dnk_file_writer *trial = NULL; /* A bad output should not wait minutes to be refused. */
    DNK_TRY(dnk_file_writer_create(output, &trial, err));
    dnk_file_writer_destroy(trial);
    dnk_path folder;
    DNK_TRY(dnk_path_folder(output, &folder, err));
    const dnk_weights_calibration calibration = {.text = dnk_str_of(packer->settings->options.calibration),
                                                 .least_tokens = DNK_CALIBRATION_LEAST_TOKENS,
                                                 .folder = folder.text};
    return dnk_weights_calibrate(packer, &calibration, err);
}

dnk_status dnk_tool_convert(const char *path, const dnk_model_options *options, const char *output, char **out_notes,
                            dnk_error *err) {
    if (out_notes) *out_notes = NULL;
    if (!output || !output[0]) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the output's path is missing");
    dnk_model_settings settings;
    DNK_TRY(dnk_model_settings_read(options, &settings, err));
    DNK_TRY(dnk_model_refuse_pipeline(path, &settings, err));
    dnk_packer packer;
    dnk_status status = dnk_packer_init(&packer, path, &settings, err);
    if (status == DNK_OK) status = refuse_own_file(&packer, output, err);
    if (status == DNK_OK) status = dnk_packer_import(&packer, err);
    if (status == DNK_OK && settings.options.calibration) status = calibrate(&packer, output, err);
    if (status == DNK_OK) status = dnk_packer_write_file(&packer, output, err);
    if (status == DNK_OK && out_notes) {
        *out_notes = packer.imported.notes.data;
        packer.imported.notes = (dnk_buffer){0};
    }
    dnk_packer_free(&packer);
    return status;
}

dnk_status dnk_model_convert(const char *path, const dnk_model_options *options, const char *output, dnk_error *err) {
    return dnk_tool_convert(path, options, output, NULL, err);
}
