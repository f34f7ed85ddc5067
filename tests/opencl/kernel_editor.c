/* Changes the kernels on their way to the driver, as a faulty compiler might.
 *
 *     KERNEL_OPTIONS   is added to the options of every build
 *     KERNEL_FIND      where a program's text first has this, KERNEL_REPLACE takes its place
 *
 * Programs that the back end has cached are not touched. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opencl/next.h"

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

/* The back end's last string is the kernel's own file, and ends in a NUL. */
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
                                     cl_int *errcode_ret) {
    const char *find = setting("KERNEL_FIND");
    const char *found = count == 2 && find[0] ? strstr(strings[1], find) : NULL;
    if (!found) return NEXT(clCreateProgramWithSource)(context, count, strings, lengths, errcode_ret);
    const char *parts[] = {strings[0], strings[1], setting("KERNEL_REPLACE"), found + strlen(find)};
    const size_t sizes[] = {strlen(parts[0]), (size_t)(found - parts[1]), strlen(parts[2]), strlen(parts[3])};
    return NEXT(clCreateProgramWithSource)(context, 4, parts, sizes, errcode_ret);
}

cl_int clBuildProgram(cl_program program, cl_uint num_devices, const cl_device_id *device_list, const char *options,
                      void (*pfn_notify)(cl_program, void *), void *user_data) {
    char all[1024];
    snprintf(all, sizeof all, "%s %s", options, setting("KERNEL_OPTIONS"));
    return NEXT(clBuildProgram)(program, num_devices, device_list, all, pfn_notify, user_data);
}
