#include "backend/static/engine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/static/chips.h"
#include "base/map.h"
#include "base/size.h"
#include "platform/cpu.h"
#include "platform/folder_writer.h"

enum { OWN_OPTIONS = 4 }; /* That dnk_engine_load puts. */

static const char cached_name[] = "context.onnx";

static dnk_status choose_cache(dnk_engine *engine, const dnk_program_options *options, dnk_error *err) {
    dnk_error cause;
    if (!engine->on_npu || !options->cache_dir) return DNK_OK;
    if (dnk_folder_create(options->cache_dir, &cause) == DNK_OK) {
        return dnk_path_absolute(options->cache_dir, &engine->cache_dir, err);
    }
    if (options->notes) dnk_buffer_printf(options->notes, "compiled graphs are not kept: %s\n", cause.message);
    return DNK_OK;
}

dnk_status dnk_engine_open(bool on_npu, const dnk_program_options *options, dnk_engine *out, dnk_error *err) {
    static const char *const priorities[] = {
        [DNK_PRIORITY_LOW] = "low", [DNK_PRIORITY_NORMAL] = "normal", [DNK_PRIORITY_HIGH] = "high"};
    *out = (dnk_engine){.on_npu = on_npu,
                        .threads = options->threads ? options->threads : dnk_cpu_fast_cores(),
                        .soc = options->soc,
                        .priority = priorities[options->priority]};
    DNK_TRY(dnk_npu_mode_find(options->npu_mode, &out->mode, err));
    DNK_TRY(dnk_ort_open(on_npu, &out->ort, &out->info, err));
    if (out->info.simulated && !out->soc) out->soc = DNK_SIMULATED_CHIP;
    if (on_npu) {
        snprintf(out->device, sizeof out->device, "npu: %s%s", out->soc ? dnk_chip_name_of(out->soc).text : "Hexagon",
                 out->info.simulated ? ", simulated" : "");
    } else {
        snprintf(out->device, sizeof out->device, "cpu: %s, ONNX Runtime %s", dnk_cpu_detect().name, out->info.version);
    }
    return choose_cache(out, options, err);
}

void dnk_engine_close(dnk_engine *engine) {
    dnk_ort_close(engine->ort);
    engine->ort = NULL;
}

/* ---- The cache: CACHE_DIR/NAME-qnn-HASH.npu/, a folder that appears by rename ---- */

static dnk_status cached_folder(const dnk_engine *engine, const dnk_graph_file *file, const dnk_ort_setup *setup,
                                dnk_path *out, dnk_error *err) {
    uint64_t hash = dnk_hash(&file->version, sizeof file->version, engine->info.identity);
    for (size_t i = 0; i < setup->option_count; i++) {
        const dnk_text_pair *option = &setup->options[i];
        if (strcmp(option->key, "htp_performance_mode") == 0 || strcmp(option->key, "qnn_context_priority") == 0) {
            continue; /* They steer a run, and change no binary. */
        }
        hash = dnk_hash(option->value, strlen(option->value), dnk_hash(option->key, strlen(option->key), hash));
    }
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    const char *slash = strrchr(file->path, '/');
    const char *stem = slash ? slash + 1 : file->path;
    char name[128];
    snprintf(name, sizeof name, "%.*s-qnn-%016" PRIx64 ".npu", (int)dnk_min(strspn(stem, plain), 64), stem, hash);
    return dnk_path_join(engine->cache_dir.text, name, out, err);
}

/* A cache that cannot be written costs only the next run's time, so it fails nothing. */
static dnk_status compile_into(const dnk_engine *engine, const char *source, dnk_ort_setup setup, const char *folder,
                               dnk_ort_session **out, dnk_error *err) {
    dnk_folder_writer writer;
    dnk_path path;
    dnk_status status = dnk_folder_writer_begin(folder, &writer, err);
    writer.yields = true;
    if (status == DNK_OK) status = dnk_path_join(writer.draft.text, cached_name, &path, err);
    if (status == DNK_OK) {
        setup.save_as = path.text;
        status = dnk_ort_session_open(engine->ort, source, &setup, out, err);
    }
    if (status == DNK_OK) (void)dnk_folder_writer_commit(&writer, NULL);
    dnk_folder_writer_end(&writer);
    if (status == DNK_OK || status == DNK_UNSUPPORTED) return status;
    setup.save_as = NULL;
    return dnk_ort_session_open(engine->ort, source, &setup, out, err);
}

static dnk_status load_through_cache(const dnk_engine *engine, const dnk_graph_file *file, const dnk_ort_setup *setup,
                                     dnk_ort_session **out, dnk_error *err) {
    dnk_path folder;
    dnk_path path;
    dnk_file_info info;
    DNK_TRY(cached_folder(engine, file, setup, &folder, err));
    DNK_TRY(dnk_path_join(folder.text, cached_name, &path, err));
    if (dnk_file_stat(folder.text, &info, NULL) == DNK_OK) {
        if (dnk_folder_is_intact(folder.text) &&
            dnk_ort_session_open(engine->ort, path.text, setup, out, NULL) == DNK_OK) {
            return DNK_OK;
        }
        dnk_folder_remove(folder.text);
    }
    return compile_into(engine, file->path, *setup, folder.text, out, err);
}

/* ---- Loading ---- */

/* A later value of a key replaces an earlier one, unless it is NULL. */
static void put(dnk_text_pair *options, size_t *count, const char *key, const char *value) {
    size_t at = 0;
    if (!value) return;
    while (at < *count && strcmp(options[at].key, key) != 0) at++;
    options[at] = (dnk_text_pair){key, value};
    *count = dnk_max(*count, at + 1);
}

dnk_status dnk_engine_load(const dnk_engine *engine, const dnk_graph_file *file, dnk_ort_setup setup,
                           dnk_ort_session **out, dnk_error *err) {
    dnk_text_pair *options = calloc(setup.option_count + OWN_OPTIONS, sizeof *options);
    if (!options) return dnk_fail_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < setup.option_count; i++) put(options, &count, setup.options[i].key, setup.options[i].value);
    char soc[16];
    snprintf(soc, sizeof soc, "%" PRIu32, engine->soc);
    put(options, &count, "backend_type", "htp");
    put(options, &count, "soc_model", engine->soc ? soc : NULL);
    put(options, &count, "htp_performance_mode", engine->mode);
    put(options, &count, "qnn_context_priority", engine->priority);
    setup.options = options;
    setup.option_count = count;
    setup.threads = engine->threads;
    const bool cached = setup.on_npu && !file->compiled && !setup.save_as && engine->cache_dir.text[0];
    const dnk_status status = cached ? load_through_cache(engine, file, &setup, out, err)
                                     : dnk_ort_session_open(engine->ort, file->path, &setup, out, err);
    free(options);
    return dnk_annotate(err, status, "%s", file->path);
}
