/* Stands in for this folder in a build that did not find ONNX Runtime's header. Nothing opens, so the rest is idle. */
#include "backend/static/ort/ort.h"

static dnk_status absent(dnk_error *err) {
    return dnk_fail(err, DNK_UNSUPPORTED,
                    "this build was made without ONNX Runtime's header; get its C headers (conda-forge's "
                    "onnxruntime-cpp), and build again with their folder as DNK_ORT_INCLUDE_DIR");
}

dnk_status dnk_ort_find_npu(dnk_error *err) {
    return absent(err);
}

dnk_status dnk_ort_open(bool with_qnn, dnk_ort **out, dnk_ort_info *info, dnk_error *err) {
    (void)with_qnn, (void)info;
    *out = NULL;
    return absent(err);
}

void dnk_ort_close(dnk_ort *ort) {
    (void)ort;
}

dnk_status dnk_ort_tensor_create(dnk_ort *ort, dnk_ort_tensor *tensor, dnk_error *err) {
    (void)ort, (void)tensor;
    return absent(err);
}

void dnk_ort_tensor_free(dnk_ort *ort, dnk_ort_tensor *tensor) {
    (void)ort, (void)tensor;
}

dnk_status dnk_ort_session_open(dnk_ort *ort, const char *path, const dnk_ort_setup *setup, dnk_ort_session **out,
                                dnk_error *err) {
    (void)ort, (void)path, (void)setup;
    *out = NULL;
    return absent(err);
}

void dnk_ort_session_close(dnk_ort_session *session) {
    (void)session;
}

dnk_status dnk_ort_session_run(dnk_ort_session *session, const dnk_ort_arguments *inputs,
                               const dnk_ort_arguments *outputs, dnk_error *err) {
    (void)session, (void)inputs, (void)outputs;
    return absent(err);
}
