/* Memory on the device. */
#include "backend/opencl/context.h"

static dnk_status create(const dnk_cl_context *context, cl_mem_flags flags, dnk_bytes bytes, const char *purpose,
                         cl_mem *out, dnk_error *err) {
    *out = NULL;
    if (bytes.size > context->device.max_allocation) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu bytes for %s are over the device's limit of %zu for one buffer",
                        bytes.size, purpose, context->device.max_allocation);
    }
    /* OpenCL has no empty buffers. */
    if (bytes.size == 0) return create(context, CL_MEM_READ_WRITE, (dnk_bytes){NULL, 4}, purpose, out, err);
    cl_int code = CL_SUCCESS;
    *out = context->cl->CreateBuffer(context->handle, flags, bytes.size, (void *)bytes.data, &code);
    const dnk_status status = dnk_cl_status(code, "allocate them", err);
    return dnk_annotate(err, status, "%zu bytes for %s", bytes.size, purpose);
}

dnk_status dnk_cl_buffer_create(const dnk_cl_context *context, size_t size, const char *purpose, cl_mem *out,
                                dnk_error *err) {
    return create(context, CL_MEM_READ_WRITE, (dnk_bytes){NULL, size}, purpose, out, err);
}

dnk_status dnk_cl_buffer_copy(const dnk_cl_context *context, dnk_bytes bytes, const char *purpose, cl_mem *out,
                              dnk_error *err) {
    return create(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes, purpose, out, err);
}

dnk_status dnk_cl_buffer_share(dnk_cl_context *context, dnk_bytes bytes, const char *purpose, cl_mem *out,
                               dnk_error *err) {
    /* A GPU's driver may keep a copy of memory that it did not allocate, even where the two share it. We then could
     * not let go of ours. */
    const dnk_cl_device *device = &context->device;
    if (device->is_gpu || !device->shares_memory || (uintptr_t)bytes.data % device->alignment != 0) {
        return dnk_cl_buffer_copy(context, bytes, purpose, out, err);
    }
    context->borrows_host = true;
    return create(context, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, bytes, purpose, out, err);
}

dnk_status dnk_cl_image_create(const dnk_cl_context *context, cl_mem buffer, cl_channel_type type, size_t texels,
                               cl_mem *out, dnk_error *err) {
    const cl_image_format format = {CL_RGBA, type};
    cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = texels};
    description.buffer = buffer;
    cl_int code = CL_SUCCESS;
    *out = context->cl->CreateImage(context->handle, CL_MEM_READ_ONLY, &format, &description, NULL, &code);
    return dnk_cl_status(code, "view a buffer as an image", err);
}

void dnk_cl_release(const dnk_cl_context *context, cl_mem memory) {
    if (memory) context->cl->ReleaseMemObject(memory);
}
