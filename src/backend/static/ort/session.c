#include <stdlib.h>

#include "backend/static/ort/log.h"
#include "base/size.h"
#include "platform/library.h"

struct dnk_ort_session {
    dnk_ort *ort;
    OrtSession *handle;
    dnk_status failure; /* What a failure of the runtime means, unless its code says more. */
    dnk_ort_log log;
    void **values; /* Room for a run's inputs, then its outputs. */
    size_t value_capacity;
};

/* ---- Opening ---- */

static OrtStatus *add_qnn(const dnk_ort *ort, const dnk_ort_setup *setup, OrtSessionOptions *options) {
    const OrtApi *api = ort->api;
    const char **keys = calloc(2 * (setup->option_count + 1), sizeof *keys);
    if (!keys) return api->CreateStatus(ORT_FAIL, "out of memory");
    const char **values = keys + setup->option_count + 1;
    size_t count = 0;
    for (; count < setup->option_count; count++) {
        keys[count] = setup->options[count].key;
        values[count] = setup->options[count].value;
    }
    if (ort->shared_memory) {
        keys[count] = "enable_htp_shared_memory_allocator";
        values[count++] = "1";
    }
    OrtStatus *result =
        api->SessionOptionsAppendExecutionProvider_V2(options, ort->env, &ort->qnn, 1, keys, values, count);
    free(keys);
    return result;
}

static OrtStatus *configure(dnk_ort_session *session, const dnk_ort_setup *setup, OrtLoggingLevel level,
                            OrtSessionOptions *options) {
    const OrtApi *api = session->ort->api;
    const dnk_text_pair entries[] = {
        {"session.disable_cpu_ep_fallback", setup->on_npu && !setup->with_cpu ? "1" : NULL},
        /* Computes quantized graphs as they are written, and not on coarser integer kernels. */
        {"session.disable_quant_qdq", setup->on_npu ? NULL : "1"},
        /* Each session has its own threads, which would spin while the next stage works. */
        {"session.force_spinning_stop", "1"},
        {"ep.context_enable", setup->save_as ? "1" : NULL},
        {"ep.context_file_path", setup->save_as},
        {"ep.share_ep_contexts", setup->shares ? "1" : NULL},
        {"ep.stop_share_ep_contexts", setup->ends_sharing ? "1" : NULL},
    };
    OrtStatus *result = api->SetUserLoggingFunction(options, dnk_ort_log_write, &session->log);
    if (!result) result = api->SetSessionLogSeverityLevel(options, (int)level);
    if (!result) result = api->SetIntraOpNumThreads(options, setup->on_npu ? 1 : (int)setup->threads);
    for (size_t i = 0; !result && i < DNK_COUNT_OF(entries); i++) {
        if (entries[i].value) result = api->AddSessionConfigEntry(options, entries[i].key, entries[i].value);
    }
    return result || !setup->on_npu ? result : add_qnn(session->ort, setup, options);
}

static dnk_status create(dnk_ort_session *session, const char *path, const dnk_ort_setup *setup, OrtLoggingLevel level,
                         dnk_error *err) {
    const dnk_ort *ort = session->ort;
    OrtSessionOptions *options = NULL;
    OrtStatus *result = ort->api->CreateSessionOptions(&options);
    if (!result) result = configure(session, setup, level, options);
    if (!result) result = ort->api->CreateSession(ort->env, path, options, &session->handle);
    if (options) ort->api->ReleaseSessionOptions(options);
    return dnk_ort_check(ort, result, session->failure, err);
}

/* Only the verbose log names the nodes, and it is too slow to be always on. So a refused graph is tried again. */
static dnk_status explain_refusal(dnk_ort_session *session, const char *path, const dnk_ort_setup *setup,
                                  dnk_error *err) {
    const dnk_ort_log *log = &session->log;
    const dnk_ort_setup trial = {.on_npu = true, .options = setup->options, .option_count = setup->option_count};
    (void)create(session, path, &trial, ORT_LOGGING_LEVEL_VERBOSE, NULL);
    if (log->refused == 0) {
        return dnk_fail(err, DNK_DEVICE_ERROR, "the NPU did not start: %s", log->first_error.message);
    }
    return dnk_fail(err, DNK_UNSUPPORTED, "the NPU refuses %zu node%s: %s%s", log->refused,
                    log->refused == 1 ? "" : "s", dnk_buffer_str(&log->refusals).data,
                    log->shown < log->refused ? "; ..." : "");
}

/* These are loaded before QNN does that: the first prints a line as it loads, and under a sanitizer, whose dlopen loses
 * the provider's search path, QNN would find neither. QNN reports one that is absent. */
static void load_simulator(dnk_ort *ort) {
    static const char *const names[] = {"libQnnHtp.so", "libQnnSystem.so"};
    for (size_t i = 0; i < DNK_COUNT_OF(names) && ort->simulator.text[0]; i++) {
        dnk_path path;
        dnk_library *library = NULL;
        if (dnk_path_join(ort->simulator.text, names[i], &path, NULL) != DNK_OK) continue;
        (void)dnk_library_load_quietly(path.text, &library, NULL);
    }
    ort->simulator.text[0] = '\0';
}

/* Without the allocator, QNN copies the tensors at each run. */
static void find_allocator(dnk_ort_session *session) {
    dnk_ort *ort = session->ort;
    if (!ort->shared_memory || ort->shared_allocator) return;
    OrtStatus *result = ort->api->CreateAllocator(session->handle, ort->shared_memory, &ort->shared_allocator);
    if (dnk_ort_check(ort, result, DNK_DEVICE_ERROR, NULL) == DNK_OK) ort->allocator_source = session;
}

dnk_status dnk_ort_session_open(dnk_ort *ort, const char *path, const dnk_ort_setup *setup, dnk_ort_session **out,
                                dnk_error *err) {
    *out = NULL;
    dnk_ort_session *session = calloc(1, sizeof *session);
    if (!session || pthread_mutex_init(&session->log.lock, NULL) != 0) {
        free(session);
        return dnk_fail_memory(err);
    }
    session->ort = ort;
    session->failure = setup->on_npu ? DNK_DEVICE_ERROR : DNK_INVALID_MODEL;
    if (setup->on_npu) load_simulator(ort);
    dnk_error cause;
    dnk_status status = create(session, path, setup, ORT_LOGGING_LEVEL_ERROR, &cause);
    if (status == DNK_OK) {
        if (setup->on_npu) find_allocator(session);
        *out = session;
        return DNK_OK;
    }
    if (strstr(cause.message, "fallback to CPU EP has been explicitly disabled")) {
        status = explain_refusal(session, path, setup, &cause);
    }
    dnk_ort_session_close(session);
    return dnk_fail(err, status, "%s", cause.message);
}

void dnk_ort_session_close(dnk_ort_session *session) {
    if (!session || session == session->ort->allocator_source) return;
    if (session->handle) session->ort->api->ReleaseSession(session->handle);
    pthread_mutex_destroy(&session->log.lock);
    dnk_buffer_free(&session->log.refusals);
    free(session->values);
    free(session);
}

/* ---- Running ---- */

dnk_status dnk_ort_session_run(dnk_ort_session *session, const dnk_ort_arguments *inputs,
                               const dnk_ort_arguments *outputs, dnk_error *err) {
    if (!DNK_RESERVE(session->values, session->value_capacity, inputs->count + outputs->count + 1)) {
        return dnk_fail_memory(err);
    }
    void **given = session->values;
    void **made = given + inputs->count;
    for (size_t i = 0; i < inputs->count; i++) given[i] = inputs->tensors[i]->value;
    for (size_t i = 0; i < outputs->count; i++) made[i] = outputs->tensors[i]->value;
    const dnk_ort *ort = session->ort;
    OrtStatus *result = ort->api->Run(session->handle, NULL, inputs->names, (const OrtValue *const *)given,
                                      inputs->count, outputs->names, outputs->count, (OrtValue **)made);
    dnk_status status = dnk_ort_check(ort, result, session->failure, err);
    for (size_t i = 0; i < outputs->count; i++) {
        dnk_ort_tensor *tensor = outputs->tensors[i];
        if (tensor->value) continue;
        tensor->value = made[i];
        if (status == DNK_OK) status = dnk_ort_tensor_adopt(ort, tensor, err);
        if (status != DNK_OK) dnk_ort_tensor_free(session->ort, tensor);
    }
    return status;
}
