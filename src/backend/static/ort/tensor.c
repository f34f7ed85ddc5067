#include "backend/static/ort/runtime.h"

#include "base/size.h"
#include "formats/onnx_writer.h"

dnk_status dnk_ort_tensor_create(dnk_ort *ort, dnk_ort_tensor *tensor, dnk_error *err) {
    dnk_tensor *view = &tensor->view;
    int64_t shape[DNK_MAX_RANK] = {0};
    size_t bytes = dnk_dtype_size(view->dtype);
    for (size_t axis = 0; axis < view->rank; axis++) {
        shape[axis] = (int64_t)view->dims[axis];
        if (!dnk_size_mul(bytes, view->dims[axis], &bytes)) return dnk_fail_memory(err);
    }
    if (ort->shared_allocator && bytes) {
        OrtStatus *result = ort->api->AllocatorAlloc(ort->shared_allocator, bytes, &view->data);
        DNK_TRY(dnk_ort_check(ort, result, DNK_OUT_OF_MEMORY, err));
        if (!view->data) return dnk_fail_memory(err);
        tensor->shared = true;
        memset(view->data, 0, bytes);
    } else {
        DNK_TRY(dnk_region_create(bytes, "a tensor of a static graph", &tensor->region, err));
        view->data = tensor->region.data;
    }
    OrtValue *value = NULL;
    OrtStatus *result = ort->api->CreateTensorWithDataAsOrtValue(
        tensor->shared ? ort->shared_memory : ort->host_memory, view->data, bytes, shape, view->rank,
        (ONNXTensorElementDataType)dnk_onnx_type_of(view->dtype), &value);
    tensor->value = value;
    return dnk_ort_check(ort, result, DNK_OUT_OF_MEMORY, err);
}

void dnk_ort_tensor_free(dnk_ort *ort, dnk_ort_tensor *tensor) {
    if (tensor->value) ort->api->ReleaseValue(tensor->value);
    if (tensor->shared) ort->shared_allocator->Free(ort->shared_allocator, tensor->view.data);
    dnk_region_free(&tensor->region);
    tensor->view.data = tensor->value = NULL;
    tensor->shared = false;
}

dnk_status dnk_ort_tensor_adopt(const dnk_ort *ort, dnk_ort_tensor *tensor, dnk_error *err) {
    const OrtApi *api = ort->api;
    dnk_tensor *view = &tensor->view;
    OrtTensorTypeAndShapeInfo *facts = NULL;
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    int64_t shape[DNK_MAX_RANK] = {0};
    size_t rank = 0;
    OrtStatus *result = api->GetTensorTypeAndShape(tensor->value, &facts);
    if (!result) result = api->GetTensorElementType(facts, &type);
    if (!result) result = api->GetDimensionsCount(facts, &rank);
    if (!result) result = api->GetDimensions(facts, shape, DNK_MAX_RANK);
    if (!result) result = api->GetTensorMutableData(tensor->value, &view->data);
    if (facts) api->ReleaseTensorTypeAndShapeInfo(facts);
    DNK_TRY(dnk_ort_check(ort, result, DNK_UNSUPPORTED, err));
    if (rank > DNK_MAX_RANK || !dnk_onnx_dtype(type, &view->dtype)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "tensors of %s with rank %zu are not supported", dnk_onnx_type_name(type),
                        rank);
    }
    view->rank = rank;
    for (size_t axis = 0; axis < rank; axis++) view->dims[axis] = (size_t)shape[axis];
    return DNK_OK;
}
