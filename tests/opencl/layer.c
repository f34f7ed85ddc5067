/* Each function counts itself and calls the runtime's. None of the release functions ever fails. */
#include "opencl/layer.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REMEMBERED_EVENTS = 512 };

opencl_layer layer_state;

static struct runtime {
    DNK_CL_FUNCTIONS(DNK_CL_POINTER)
    DNK_CL_POINTER(GetKernelInfo)
    DNK_CL_POINTER(EnqueueMarkerWithWaitList)
} real;
static struct {
    cl_event event;
    uint64_t ns;
} events[REMEMBERED_EVENTS];
static size_t event_count;

#define ENTRY(name) {"cl" #name, offsetof(struct runtime, name)},

__attribute__((constructor)) static void load_runtime(void) {
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {DNK_CL_FUNCTIONS(ENTRY) ENTRY(GetKernelInfo) ENTRY(EnqueueMarkerWithWaitList)};
    layer_state.device.is_gpu = getenv("LAYER_IS_GPU") != NULL;
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; library && i < sizeof functions / sizeof *functions; i++) {
        void *address = dlsym(library, functions[i].name);
        memcpy((char *)&real + functions[i].offset, &address, sizeof address);
    }
}

/* ---- Counting and failing ---- */

/* Returns the code with which this call is to fail, or 0. */
static cl_int enter(layer_call call) {
    const layer_fault *fault = &layer_state.fault;
    if (++layer_state.record.calls[call] != fault->nth || call != fault->call) return CL_SUCCESS;
    const cl_int code = fault->code; /* The hook may set the next fault. */
    if (fault->hook) fault->hook(fault->context);
    return code;
}

static bool refuses(layer_call call, cl_int *out_code) {
    const cl_int code = enter(call);
    if (out_code) *out_code = code;
    return code != CL_SUCCESS;
}

static void *created(void *object) {
    layer_state.objects += object != NULL;
    return object;
}

static cl_int released(layer_call call, cl_int code) {
    layer_state.record.calls[call]++;
    layer_state.objects--;
    return code;
}

static cl_int answer(const void *value, size_t value_size, size_t size, void *out, size_t *out_size) {
    if (out && size < value_size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, value_size);
    if (out_size) *out_size = value_size;
    return CL_SUCCESS;
}

/* ---- The device ---- */

cl_int clGetPlatformIDs(cl_uint num_entries, cl_platform_id *platforms, cl_uint *num_platforms) {
    const cl_int code = real.GetPlatformIDs ? enter(CALL_GetPlatformIDs) : CL_PLATFORM_NOT_FOUND_KHR;
    return code ? code : real.GetPlatformIDs(num_entries, platforms, num_platforms);
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info param_name, size_t param_value_size,
                         void *param_value, size_t *param_value_size_ret) {
    const cl_int code = enter(CALL_GetPlatformInfo);
    const char *name = param_name == CL_PLATFORM_NAME ? layer_state.device.platform : NULL;
    if (name && !code) return answer(name, strlen(name) + 1, param_value_size, param_value, param_value_size_ret);
    return code ? code
                : real.GetPlatformInfo(platform, param_name, param_value_size, param_value, param_value_size_ret);
}

static cl_device_type pretended_type(void) {
    return layer_state.device.is_gpu ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type device_type, cl_uint num_entries, cl_device_id *devices,
                      cl_uint *num_devices) {
    const cl_int code = device_type & pretended_type() ? enter(CALL_GetDeviceIDs) : CL_DEVICE_NOT_FOUND;
    return code ? code : real.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, num_entries, devices, num_devices);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size, void *param_value,
                       size_t *param_value_size_ret) {
    const cl_int code = enter(CALL_GetDeviceInfo);
    if (code) return code;
    const layer_device *ours = &layer_state.device;
    const char *text = param_name == CL_DEVICE_NAME         ? ours->name
                       : param_name == CL_DRIVER_VERSION    ? ours->driver
                       : param_name == CL_DEVICE_EXTENSIONS ? ours->extensions
                                                            : NULL;
    if (text) return answer(text, strlen(text) + 1, param_value_size, param_value, param_value_size_ret);
    const cl_ulong number = param_name == CL_DEVICE_TYPE                 ? pretended_type()
                            : param_name == CL_DEVICE_MAX_MEM_ALLOC_SIZE ? ours->max_allocation
                                                                         : 0;
    if (number) return answer(&number, sizeof number, param_value_size, param_value, param_value_size_ret);
    /* So that sizes do not depend on the machine's cores. */
    const cl_uint units = 2;
    return param_name == CL_DEVICE_MAX_COMPUTE_UNITS
               ? answer(&units, sizeof units, param_value_size, param_value, param_value_size_ret)
               : real.GetDeviceInfo(device, param_name, param_value_size, param_value, param_value_size_ret);
}

/* ---- Contexts and queues. Hints are noted, and kept from the runtime, which knows none. ---- */

cl_context clCreateContext(const cl_context_properties *properties, cl_uint num_devices, const cl_device_id *devices,
                           void (*pfn_notify)(const char *, const void *, size_t, void *), void *user_data,
                           cl_int *errcode_ret) {
    if (refuses(CALL_CreateContext, errcode_ret)) return NULL;
    int64_t *noted = memset(layer_state.record.context_properties, 0, sizeof layer_state.record.context_properties);
    for (size_t i = 0; i + 1 < LAYER_PROPERTIES && properties[i & ~(size_t)1]; i++) noted[i] = properties[i];
    return created(real.CreateContext(NULL, num_devices, devices, pfn_notify, user_data, errcode_ret));
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int *errcode_ret) {
    if (refuses(CALL_CreateCommandQueue, errcode_ret)) return NULL;
    return created(real.CreateCommandQueue(context, device, properties, errcode_ret));
}

cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                    const cl_queue_properties *properties, cl_int *errcode_ret) {
    int64_t *noted = memset(layer_state.record.queue_properties, 0, sizeof layer_state.record.queue_properties);
    cl_command_queue_properties flags = 0;
    for (size_t i = 0; i + 2 < LAYER_PROPERTIES && properties[i]; i += 2) {
        noted[i] = (int64_t)properties[i];
        noted[i + 1] = (int64_t)properties[i + 1];
        if (properties[i] == CL_QUEUE_PROPERTIES) flags = properties[i + 1];
    }
    return clCreateCommandQueue(context, device, flags, errcode_ret);
}

cl_int clReleaseContext(cl_context context) {
    return released(CALL_ReleaseContext, real.ReleaseContext(context));
}

cl_int clReleaseCommandQueue(cl_command_queue command_queue) {
    return released(CALL_ReleaseCommandQueue, real.ReleaseCommandQueue(command_queue));
}

/* ---- Memory ---- */

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host_ptr, cl_int *errcode_ret) {
    if (refuses(CALL_CreateBuffer, errcode_ret)) return NULL;
    if (layer_state.device.max_allocation && size > layer_state.device.max_allocation) {
        *errcode_ret = CL_INVALID_BUFFER_SIZE;
        return NULL;
    }
    if (flags & CL_MEM_COPY_HOST_PTR) layer_state.record.copied_bytes += size;
    return created(real.CreateBuffer(context, flags, size, host_ptr, errcode_ret));
}

cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *image_format,
                     const cl_image_desc *image_desc, void *host_ptr, cl_int *errcode_ret) {
    if (refuses(CALL_CreateImage, errcode_ret)) return NULL;
    return created(real.CreateImage(context, flags, image_format, image_desc, host_ptr, errcode_ret));
}

cl_int clReleaseMemObject(cl_mem memobj) {
    return released(CALL_ReleaseMemObject, real.ReleaseMemObject(memobj));
}

/* ---- Programs and kernels ---- */

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
                                     cl_int *errcode_ret) {
    if (refuses(CALL_CreateProgramWithSource, errcode_ret)) return NULL;
    return created(real.CreateProgramWithSource(context, count, strings, lengths, errcode_ret));
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint num_devices, const cl_device_id *device_list,
                                     const size_t *lengths, const unsigned char **binaries, cl_int *binary_status,
                                     cl_int *errcode_ret) {
    if (refuses(CALL_CreateProgramWithBinary, errcode_ret)) return NULL;
    return created(
        real.CreateProgramWithBinary(context, num_devices, device_list, lengths, binaries, binary_status, errcode_ret));
}

cl_int clBuildProgram(cl_program program, cl_uint num_devices, const cl_device_id *device_list, const char *options,
                      void (*pfn_notify)(cl_program, void *), void *user_data) {
    const cl_int code = enter(CALL_BuildProgram);
    const char *broken = layer_state.device.broken_option;
    char spoilt[512];
    if (broken && strstr(options, broken)) {
        snprintf(spoilt, sizeof spoilt, "%s -DDNK_CL_MAX_SEGMENTS=+", options);
        options = spoilt;
    }
    return code ? code : real.BuildProgram(program, num_devices, device_list, options, pfn_notify, user_data);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info param_name, size_t param_value_size, void *param_value,
                        size_t *param_value_size_ret) {
    const cl_int code = enter(CALL_GetProgramInfo);
    return code ? code : real.GetProgramInfo(program, param_name, param_value_size, param_value, param_value_size_ret);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info param_name,
                             size_t param_value_size, void *param_value, size_t *param_value_size_ret) {
    const cl_int code = enter(CALL_GetProgramBuildInfo);
    if (code) return code;
    return real.GetProgramBuildInfo(program, device, param_name, param_value_size, param_value, param_value_size_ret);
}

cl_int clReleaseProgram(cl_program program) {
    return released(CALL_ReleaseProgram, real.ReleaseProgram(program));
}

cl_kernel clCreateKernel(cl_program program, const char *kernel_name, cl_int *errcode_ret) {
    if (refuses(CALL_CreateKernel, errcode_ret)) return NULL;
    return created(real.CreateKernel(program, kernel_name, errcode_ret));
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint arg_index, size_t arg_size, const void *arg_value) {
    const cl_int code = enter(CALL_SetKernelArg);
    return code ? code : real.SetKernelArg(kernel, arg_index, arg_size, arg_value);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info param_name,
                                size_t param_value_size, void *param_value, size_t *param_value_size_ret) {
    const cl_int code = enter(CALL_GetKernelWorkGroupInfo);
    if (code) return code;
    const size_t limit = layer_state.device.kernel_limit;
    if (limit && param_name == CL_KERNEL_WORK_GROUP_SIZE) {
        return answer(&limit, sizeof limit, param_value_size, param_value, param_value_size_ret);
    }
    return real.GetKernelWorkGroupInfo(kernel, device, param_name, param_value_size, param_value, param_value_size_ret);
}

cl_int clReleaseKernel(cl_kernel kernel) {
    return released(CALL_ReleaseKernel, real.ReleaseKernel(kernel));
}

/* ---- Work ---- */

static bool is_idle(cl_kernel kernel) {
    const char *idle = layer_state.device.idle_kernel;
    char name[128] = "";
    if (idle) real.GetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    return idle && strncmp(name, idle, strlen(idle)) == 0;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t *global_work_offset, const size_t *global_work_size,
                              const size_t *local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event *event_wait_list, cl_event *event) {
    cl_int code = enter(CALL_EnqueueNDRangeKernel);
    if (code) return code;
    size_t groups = 1;
    size_t items = 1;
    for (cl_uint axis = 0; axis < work_dim; axis++) {
        groups *= global_work_size[axis] / local_work_size[axis];
        items *= local_work_size[axis];
    }
    if (layer_state.device.kernel_limit && items > layer_state.device.kernel_limit) return CL_INVALID_WORK_GROUP_SIZE;
    if (layer_state.device.drops_offsets) global_work_offset = NULL;
    code = is_idle(kernel)
               ? real.EnqueueMarkerWithWaitList(command_queue, 0, NULL, event)
               : real.EnqueueNDRangeKernel(command_queue, kernel, work_dim, global_work_offset, global_work_size,
                                           local_work_size, num_events_in_wait_list, event_wait_list, event);
    if (code) return code;
    const uint64_t ns = groups * layer_state.device.ns_per_group + 1;
    layer_state.record.groups += groups;
    layer_state.record.open_submission_ns += ns;
    if (event) {
        events[event_count % REMEMBERED_EVENTS].event = created(*event);
        events[event_count++ % REMEMBERED_EVENTS].ns = ns;
    }
    return CL_SUCCESS;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info param_name, size_t param_value_size, void *param_value,
                               size_t *param_value_size_ret) {
    const cl_int code = enter(CALL_GetEventProfilingInfo);
    for (size_t age = 1; !code && age <= event_count && age <= REMEMBERED_EVENTS; age++) {
        const size_t index = (event_count - age) % REMEMBERED_EVENTS;
        const cl_ulong time = param_name == CL_PROFILING_COMMAND_END ? events[index].ns : 0;
        if (events[index].event != event) continue;
        return answer(&time, sizeof time, param_value_size, param_value, param_value_size_ret);
    }
    return code ? code : CL_INVALID_EVENT;
}

cl_int clReleaseEvent(cl_event event) {
    return released(CALL_ReleaseEvent, real.ReleaseEvent(event));
}

static void end_submission(void) {
    layer_record *record = &layer_state.record;
    record->submissions += record->open_submission_ns > 0;
    if (record->open_submission_ns > record->longest_submission_ns) {
        record->longest_submission_ns = record->open_submission_ns;
    }
    record->open_submission_ns = 0;
}

/* Even one that fails waits, as a driver's does for a device that has stopped. */
cl_int clFinish(cl_command_queue command_queue) {
    const cl_int finished = real.Finish(command_queue);
    const cl_int code = enter(CALL_Finish);
    end_submission();
    return code ? code : finished;
}

cl_int clFlush(cl_command_queue command_queue) {
    const cl_int code = enter(CALL_Flush);
    return code ? code : real.Flush(command_queue);
}

cl_int clEnqueueReadBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_read, size_t offset,
                           size_t size, void *ptr, cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                           cl_event *event) {
    const cl_int code = enter(CALL_EnqueueReadBuffer);
    return code ? code
                : real.EnqueueReadBuffer(command_queue, buffer, blocking_read, offset, size, ptr,
                                         num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_write, size_t offset,
                            size_t size, const void *ptr, cl_uint num_events_in_wait_list,
                            const cl_event *event_wait_list, cl_event *event) {
    const cl_int code = enter(CALL_EnqueueWriteBuffer);
    layer_state.record.written_bytes += size;
    return code ? code
                : real.EnqueueWriteBuffer(command_queue, buffer, blocking_write, offset, size, ptr,
                                          num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueFillBuffer(cl_command_queue command_queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                           cl_event *event) {
    const cl_int code = enter(CALL_EnqueueFillBuffer);
    return code ? code
                : real.EnqueueFillBuffer(command_queue, buffer, pattern, pattern_size, offset, size,
                                         num_events_in_wait_list, event_wait_list, event);
}

cl_int clEnqueueCopyBuffer(cl_command_queue command_queue, cl_mem src_buffer, cl_mem dst_buffer, size_t src_offset,
                           size_t dst_offset, size_t size, cl_uint num_events_in_wait_list,
                           const cl_event *event_wait_list, cl_event *event) {
    const cl_int code = enter(CALL_EnqueueCopyBuffer);
    return code ? code
                : real.EnqueueCopyBuffer(command_queue, src_buffer, dst_buffer, src_offset, dst_offset, size,
                                         num_events_in_wait_list, event_wait_list, event);
}

void *clEnqueueMapBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_map, cl_map_flags map_flags,
                         size_t offset, size_t size, cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                         cl_event *event, cl_int *errcode_ret) {
    if (refuses(CALL_EnqueueMapBuffer, errcode_ret)) return NULL;
    return real.EnqueueMapBuffer(command_queue, buffer, blocking_map, map_flags, offset, size, num_events_in_wait_list,
                                 event_wait_list, event, errcode_ret);
}

/* Even one that fails unmaps, or the runtime would never free the buffer. */
cl_int clEnqueueUnmapMemObject(cl_command_queue command_queue, cl_mem memobj, void *mapped_ptr,
                               cl_uint num_events_in_wait_list, const cl_event *event_wait_list, cl_event *event) {
    const cl_int unmapped =
        real.EnqueueUnmapMemObject(command_queue, memobj, mapped_ptr, num_events_in_wait_list, event_wait_list, event);
    const cl_int code = enter(CALL_EnqueueUnmapMemObject);
    return code ? code : unmapped;
}
