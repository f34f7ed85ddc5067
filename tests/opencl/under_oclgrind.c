/* Works around the ways in which Oclgrind 21.10 loses track of which bytes are initialised. */
#include "opencl/next.h"

/* It does not see the contents of memory that the host lends. */
cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host_ptr, cl_int *errcode_ret) {
    if (flags & CL_MEM_USE_HOST_PTR) flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
    return NEXT(clCreateBuffer)(context, flags, size, host_ptr, errcode_ret);
}

/* A new buffer would inherit the record of the last one at its address. */
cl_int clReleaseMemObject(cl_mem memobj) {
    (void)memobj;
    return CL_SUCCESS;
}

/* A fill would shrink the record to one pattern. Without it, no kernel can rely on those zeros unnoticed. */
cl_int clEnqueueFillBuffer(cl_command_queue command_queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                           cl_event *event) {
    (void)command_queue, (void)buffer, (void)pattern, (void)pattern_size, (void)offset, (void)size;
    (void)num_events_in_wait_list, (void)event_wait_list, (void)event;
    return CL_SUCCESS;
}

/* It sees a write through a mapping only if that is write-only and covers the buffer, all of which then counts. */
void *clEnqueueMapBuffer(cl_command_queue command_queue, cl_mem buffer, cl_bool blocking_map, cl_map_flags map_flags,
                         size_t offset, size_t size, cl_uint num_events_in_wait_list, const cl_event *event_wait_list,
                         cl_event *event, cl_int *errcode_ret) {
    size_t whole = 0;
    if ((map_flags & CL_MAP_WRITE) &&
        clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof whole, &whole, NULL) == CL_SUCCESS) {
        void *all =
            NEXT(clEnqueueMapBuffer)(command_queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, whole, 0, NULL, NULL, NULL);
        clEnqueueUnmapMemObject(command_queue, buffer, all, 0, NULL, NULL);
    }
    return NEXT(clEnqueueMapBuffer)(command_queue, buffer, blocking_map, map_flags, offset, size,
                                    num_events_in_wait_list, event_wait_list, event, errcode_ret);
}
