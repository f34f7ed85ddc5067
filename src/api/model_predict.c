/* Tells what a load would take, from the same figures by which the load itself decides. */
#include <stdio.h>

#include "api/model_cache.h"
#include "api/model_static.h"
#include "api/sized.h"

static dnk_status fit_pipeline(const char *folder, const dnk_model_settings *settings, dnk_fit *out, dnk_error *err) {
    dnk_pipeline pipeline;
    dnk_status status = dnk_pipeline_open(folder, &pipeline, err);
    if (status == DNK_OK) status = dnk_static_model_fit(&pipeline, folder, settings, out, NULL, err);
    dnk_pipeline_close(&pipeline);
    return status;
}

static dnk_status predict(const char *path, const dnk_model_settings *settings, dnk_memory_prediction *prediction,
                          dnk_error *err) {
    dnk_fit fit;
    bool is_pipeline = false;
    DNK_TRY(dnk_model_is_pipeline(path, settings, &is_pipeline, err));
    DNK_TRY(is_pipeline ? fit_pipeline(path, settings, &fit, err) : dnk_model_fit_source(path, settings, &fit, err));
    const dnk_needs *needs = &fit.needs;
    dnk_memory_prediction ours = {.context = (uint32_t)needs->program.context,
                                  .peak_bytes = dnk_needs_peak(needs),
                                  .weight_bytes = needs->weights,
                                  .cache_bytes = needs->cache,
                                  .working_bytes = needs->working,
                                  .tokenizer_bytes = needs->tokenizer,
                                  .cache_bytes_per_token = needs->cache_per_token,
                                  .available_bytes = fit.available,
                                  .fits = fit.fits,
                                  .lower_bound = needs->device.lower_bound};
    snprintf(ours.note, sizeof ours.note, "%.255s", dnk_fit_note(&fit));
    dnk_sized_write(prediction, &ours, sizeof ours);
    return DNK_OK;
}

dnk_status dnk_model_predict(const char *path, const dnk_model_options *options, dnk_memory_prediction *prediction,
                             dnk_error *err) {
    DNK_TRY(dnk_sized_check(prediction, "dnk_memory_prediction", err));
    dnk_model_settings settings;
    DNK_TRY(dnk_model_settings_read(options, &settings, err));
    return predict(path, &settings, prediction, err);
}

dnk_status dnk_model_predict_fd(int fd, uint64_t offset, uint64_t length, const dnk_model_options *options,
                                dnk_memory_prediction *prediction, dnk_error *err) {
    DNK_TRY(dnk_sized_check(prediction, "dnk_memory_prediction", err));
    dnk_model_settings settings;
    dnk_file_range range;
    DNK_TRY(dnk_model_settings_read(options, &settings, err));
    DNK_TRY(dnk_file_range_of(fd, offset, length, &range, err));
    settings.range = &range;
    return predict(range.name, &settings, prediction, err);
}
