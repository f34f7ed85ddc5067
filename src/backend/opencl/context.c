#include "backend/opencl/context.h"

#include <stdlib.h>

/* Qualcomm's two hints, which not every release of the Khronos headers has. Each is followed by its values for high,
 * normal and low. */
enum { QCOM_PERFORMANCE = 0x40C2, QCOM_PRIORITY = 0x40C9 };

/* What each priority asks for, from 0 (high) to 2 (low). The default gives way to the screen, but at full speed. */
static const struct {
    int precedence;
    int clocks;
} hints[] = {[DNK_PRIORITY_AUTO] = {2, 0},
             [DNK_PRIORITY_LOW] = {2, 2},
             [DNK_PRIORITY_NORMAL] = {1, 1},
             [DNK_PRIORITY_HIGH] = {0, 0}};

static dnk_status open_context(dnk_cl_context *context, dnk_priority priority, dnk_error *err) {
    const dnk_cl_device *device = &context->device;
    cl_context_properties properties[7] = {CL_CONTEXT_PLATFORM, (cl_context_properties)device->platform};
    size_t count = 2;
    if (device->extensions & DNK_CL_QCOM_PRIORITY) {
        properties[count++] = QCOM_PRIORITY;
        properties[count++] = QCOM_PRIORITY + 1 + hints[priority].precedence;
    }
    if (device->extensions & DNK_CL_QCOM_PERFORMANCE) {
        properties[count++] = QCOM_PERFORMANCE;
        properties[count++] = QCOM_PERFORMANCE + 1 + hints[priority].clocks;
    }
    cl_int code = CL_SUCCESS;
    context->handle = context->cl->CreateContext(properties, 1, &device->id, NULL, NULL, &code);
    return dnk_cl_status(code, "open the device", err);
}

static dnk_status open_queue(dnk_cl_context *context, dnk_priority priority, dnk_error *err) {
    static const cl_queue_properties priorities[] = {CL_QUEUE_PRIORITY_HIGH_KHR, CL_QUEUE_PRIORITY_MED_KHR,
                                                     CL_QUEUE_PRIORITY_LOW_KHR};
    static const cl_queue_properties throttles[] = {CL_QUEUE_THROTTLE_HIGH_KHR, CL_QUEUE_THROTTLE_MED_KHR,
                                                    CL_QUEUE_THROTTLE_LOW_KHR};
    const dnk_cl_device *device = &context->device;
    const dnk_cl_api *cl = context->cl;
    cl_queue_properties properties[7] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE};
    size_t count = 2;
    if (device->extensions & DNK_CL_KHR_PRIORITY) {
        properties[count++] = CL_QUEUE_PRIORITY_KHR;
        properties[count++] = priorities[hints[priority].precedence];
    }
    if (device->extensions & DNK_CL_KHR_THROTTLE) {
        properties[count++] = CL_QUEUE_THROTTLE_KHR;
        properties[count++] = throttles[hints[priority].clocks];
    }
    cl_int code = CL_SUCCESS;
    context->queue = device->major_version >= 2 && cl->CreateCommandQueueWithProperties
                         ? cl->CreateCommandQueueWithProperties(context->handle, device->id, properties, &code)
                         : cl->CreateCommandQueue(context->handle, device->id, CL_QUEUE_PROFILING_ENABLE, &code);
    return dnk_cl_status(code, "create a queue", err);
}

dnk_status dnk_cl_context_create(const dnk_cl_device *device, const dnk_cl_variant *variant,
                                 const dnk_program_options *options, dnk_cl_context **out, dnk_error *err) {
    *out = NULL;
    dnk_cl_context *context = calloc(1, sizeof *context);
    if (!context) return dnk_fail_memory(err);
    context->device = *device;
    context->cl = &context->device.cl;
    context->variant = variant;
    if (options->cache_dir) context->cache_dir = dnk_arena_string(&context->arena, dnk_str_of(options->cache_dir));
    dnk_status status = options->cache_dir && !context->cache_dir ? dnk_fail_memory(err) : DNK_OK;
    if (status == DNK_OK) status = open_context(context, options->priority, err);
    if (status == DNK_OK) status = open_queue(context, options->priority, err);
    if (status != DNK_OK) {
        dnk_cl_context_destroy(context);
        return status;
    }
    *out = context;
    return DNK_OK;
}

void dnk_cl_context_destroy(dnk_cl_context *context) {
    if (!context) return;
    if (context->queue) {
        context->cl->Finish(context->queue);
        context->cl->ReleaseCommandQueue(context->queue);
    }
    dnk_cl_programs_release(context);
    if (context->handle) context->cl->ReleaseContext(context->handle);
    dnk_arena_free(&context->arena);
    free(context);
}
