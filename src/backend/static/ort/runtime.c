/* Loads ONNX Runtime and its QNN provider. */
#include "backend/static/ort/runtime.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "platform/library.h"

enum { API_VERSION = 24 }; /* The first that takes QNN as a plugin. */
_Static_assert(ORT_API_VERSION >= API_VERSION, "the header of ONNX Runtime 1.24 or later is needed");

static const char qnn_name[] = "QNNExecutionProvider";
static const char npu_driver[] = "libcdsprpc.so";

#if defined(__x86_64__)
enum { SIMULATED = true };
#else
enum { SIMULATED = false };
#endif

dnk_status dnk_ort_check(const dnk_ort *ort, OrtStatus *result, dnk_status otherwise, dnk_error *err) {
    if (!result) return DNK_OK;
    const OrtErrorCode code = ort->api->GetErrorCode(result);
    dnk_error_set(err, "%s", ort->api->GetErrorMessage(result));
    ort->api->ReleaseStatus(result);
    if (code == ORT_INVALID_PROTOBUF || code == ORT_INVALID_GRAPH) return DNK_INVALID_MODEL;
    return code == ORT_NOT_IMPLEMENTED ? DNK_UNSUPPORTED : otherwise;
}

/* Loads the library that `variable` names or else `name`, and gives the file in which the loader found `function`. */
static dnk_status load(const char *variable, const char *name, const char *function, void *out_pointer,
                       const char **out_file, dnk_error *err) {
    const char *given = getenv(variable);
    if (given && *given) name = given;
    dnk_library *library = NULL;
    dnk_error cause;
    if (dnk_library_load(name, &library, &cause) != DNK_OK) {
        return dnk_fail(err, DNK_UNSUPPORTED, "%s %s: %s", name == given ? "check" : "set", variable, cause.message);
    }
    void *address = NULL;
    Dl_info found;
    if (!dnk_library_function(library, function, &address) || !dladdr(address, &found)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "check %s: there is no %s in %s", variable, function, name);
    }
    memcpy(out_pointer, &address, sizeof address);
    *out_file = found.dli_fname;
    return DNK_OK;
}

static void ORT_API_CALL discard(void *param, OrtLoggingLevel severity, const char *category, const char *id,
                                 const char *location, const char *message) {
    (void)param, (void)severity, (void)category, (void)id, (void)location, (void)message;
}

static dnk_status start_runtime(dnk_ort *ort, dnk_ort_info *info, dnk_error *err) {
    /* The runtime reads this as it starts, before any call could turn telemetry off. */
    const char *quiet = getenv("ORT_DISABLE_TELEMETRY");
    if ((!quiet || strcmp(quiet, "1") != 0) && setenv("ORT_DISABLE_TELEMETRY", "1", 1) != 0) {
        return dnk_fail_memory(err);
    }
    const OrtApiBase *(*get_base)(void) = NULL;
    const char *file = NULL;
    const dnk_status status = load("DUNNOCK_ORT_LIBRARY", "libonnxruntime.so", "OrtGetApiBase", &get_base, &file, err);
    DNK_TRY(dnk_annotate(err, status, "ONNX Runtime is missing"));
    snprintf(info->version, sizeof info->version, "%s", get_base()->GetVersionString());
    info->identity = dnk_hash(info->version, strlen(info->version), 0);

    /* An old runtime prints when it is asked for a newer interface, so its version is read first. */
    const bool old = strncmp(info->version, "1.", 2) == 0 && strtol(info->version + 2, NULL, 10) < API_VERSION;
    ort->api = old ? NULL : get_base()->GetApi(API_VERSION);
    if (!ort->api) {
        return dnk_fail(err, DNK_UNSUPPORTED, "ONNX Runtime %s is too old, as 1.%d or later is needed: %s",
                        info->version, API_VERSION, file);
    }
    const OrtApi *api = ort->api;
    OrtStatus *result = api->CreateEnvWithCustomLogger(discard, NULL, ORT_LOGGING_LEVEL_ERROR, "dunnock", &ort->env);
    if (!result) result = api->DisableTelemetryEvents(ort->env);
    if (!result) result = api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &ort->host_memory);
    return dnk_ort_check(ort, result, DNK_DEVICE_ERROR, err);
}

/* The provider claims the CPU too, where it runs the simulator or finds no NPU. */
static OrtStatus *find_qnn(dnk_ort *ort) {
    const OrtApi *api = ort->api;
    const OrtEpDevice *const *devices = NULL;
    size_t count = 0;
    OrtStatus *result = api->GetEpDevices(ort->env, &devices, &count);
    for (size_t i = 0; !result && i < count; i++) {
        if (strcmp(api->EpDevice_EpName(devices[i]), qnn_name) != 0) continue;
        const OrtHardwareDeviceType type = api->HardwareDevice_Type(api->EpDevice_Device(devices[i]));
        if (type == OrtHardwareDeviceType_NPU || (type == OrtHardwareDeviceType_CPU && !ort->qnn)) {
            ort->qnn = devices[i];
        }
    }
    return result;
}

static dnk_status start_qnn(dnk_ort *ort, dnk_ort_info *info, dnk_error *err) {
    void *entry = NULL;
    const char *file = NULL;
    dnk_status status =
        load("DUNNOCK_QNN_LIBRARY", "libonnxruntime_providers_qnn.so", "CreateEpFactories", &entry, &file, err);
    DNK_TRY(dnk_annotate(err, status, "the QNN provider is missing"));
    dnk_file_info facts;
    if (dnk_file_stat(file, &facts, NULL) == DNK_OK) info->identity ^= facts.version;

    /* The runtime would take a relative path from its own folder. One inside an Android package has no real path. */
    char *absolute = realpath(file, NULL);
    OrtStatus *result = ort->api->RegisterExecutionProviderLibrary(ort->env, qnn_name, absolute ? absolute : file);
    free(absolute);
    status = dnk_ort_check(ort, result, DNK_DEVICE_ERROR, err); /* It fails if another model has registered it. */
    DNK_TRY(dnk_ort_check(ort, find_qnn(ort), DNK_DEVICE_ERROR, err));
    if (!ort->qnn) {
        DNK_TRY(dnk_annotate(err, status, "the QNN provider did not start"));
        return dnk_fail(err, DNK_UNSUPPORTED, "the QNN provider found no NPU");
    }
    if (info->simulated) return dnk_path_folder(file, &ort->simulator, err);
    result = ort->api->CreateMemoryInfo("QnnHtpShared", OrtDeviceAllocator, 0, OrtMemTypeDefault, &ort->shared_memory);
    return dnk_ort_check(ort, result, DNK_DEVICE_ERROR, err);
}

dnk_status dnk_ort_find_npu(dnk_error *err) {
    if (SIMULATED) return dnk_fail(err, DNK_UNSUPPORTED, "an x86-64 machine has no Qualcomm NPU");
    dnk_library *driver = NULL;
    dnk_error cause;
    if (dnk_library_load(npu_driver, &driver, &cause) == DNK_OK) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "there is no driver of a Qualcomm NPU: %s", cause.message);
}

dnk_status dnk_ort_open(bool with_qnn, dnk_ort **out, dnk_ort_info *info, dnk_error *err) {
    *out = NULL;
    *info = (dnk_ort_info){.simulated = with_qnn && SIMULATED};
    if (with_qnn && !info->simulated) DNK_TRY(dnk_ort_find_npu(err));
    dnk_ort *ort = calloc(1, sizeof *ort);
    if (!ort) return dnk_fail_memory(err);
    dnk_status status = start_runtime(ort, info, err);
    if (status == DNK_OK && with_qnn) status = start_qnn(ort, info, err);
    if (status == DNK_OK) {
        *out = ort;
    } else {
        dnk_ort_close(ort);
    }
    return status;
}

void dnk_ort_close(dnk_ort *ort) {
    if (!ort) return;
    if (ort->shared_allocator) ort->api->ReleaseAllocator(ort->shared_allocator);
    dnk_ort_session *source = ort->allocator_source;
    ort->allocator_source = NULL;
    dnk_ort_session_close(source);
    if (ort->shared_memory) ort->api->ReleaseMemoryInfo(ort->shared_memory);
    if (ort->host_memory) ort->api->ReleaseMemoryInfo(ort->host_memory);
    if (ort->env) ort->api->ReleaseEnv(ort->env);
    free(ort);
}
