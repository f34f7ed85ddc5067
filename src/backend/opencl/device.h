/* The OpenCL device that runs models: what it can do, what it allows, and which variants suit it. */
#ifndef DNK_BACKEND_OPENCL_DEVICE_H
#define DNK_BACKEND_OPENCL_DEVICE_H

#include "backend/opencl/api.h"

/* What kernels may use beyond OpenCL C 1.2. kernels/prelude.cl says how each shows there. */
enum {
    DNK_CL_HALF = 1 << 0,      /* Arithmetic in half. vload_half and vstore_half need no feature. */
    DNK_CL_SUBGROUPS = 1 << 1, /* Reductions and broadcasts. */
    DNK_CL_IMAGES = 1 << 2,    /* image1d_buffer_t */
    DNK_CL_DOT = 1 << 3,       /* Dot products of four signed bytes. */
    DNK_CL_SIMD = 1 << 4       /* The device is a CPU, so one work-item may fill a core's vector unit. */
};

/* Extensions that the host must tell apart. */
enum {
    DNK_CL_ARM_DOT = 1 << 0, /* And not the Khronos one. */
    DNK_CL_INTEL_SUBGROUP_SIZE = 1 << 1,
    DNK_CL_QCOM_SUBGROUP_SIZE = 1 << 2,
    DNK_CL_KHR_PRIORITY = 1 << 3,
    DNK_CL_KHR_THROTTLE = 1 << 4,
    DNK_CL_QCOM_PRIORITY = 1 << 5,
    DNK_CL_QCOM_PERFORMANCE = 1 << 6
};

/* What suits a family of devices, which no query tells. Tuning starts from these. */
typedef struct dnk_cl_facts {
    bool prefers_images;
    size_t subgroup_size; /* Work-items that run in lockstep. Kernels must not rely on it for their results. */
    size_t group_size;    /* Work-items in a work-group that keep a compute unit busy. */
    size_t tile_rows;     /* Of a prefill matmul's result, for one work-item. */
} dnk_cl_facts;

typedef struct dnk_cl_device {
    dnk_cl_api cl;
    cl_platform_id platform;
    cl_device_id id;
    char name[96];
    char runtime[64];  /* The platform's name. */
    uint64_t identity; /* A hash of the device's and the driver's names and versions. */
    int major_version; /* Of OpenCL. */
    bool is_gpu;
    bool shares_memory; /* With the host. */
    uint32_t features;
    uint32_t extensions;
    const dnk_cl_facts *facts;

    size_t compute_units;
    size_t max_allocation; /* Bytes of one buffer. Under 2 GiB, so a kernel can index any with a uint. */
    size_t max_group_size; /* A kernel's own limit may be lower: see dnk_cl_kernel_limit. */
    size_t local_memory;   /* Bytes. */
    size_t max_texels;     /* Of an image1d_buffer_t. */
    size_t alignment;      /* Bytes, of host memory that a buffer is to use in place. */
} dnk_cl_device;

/* The first GPU or, if there is none and `gpu_only` is false, the first device of any type. */
dnk_status dnk_cl_device_find(bool gpu_only, dnk_cl_device *out, dnk_error *err);

/* False if the system has no GPU driver at all. It loads no library, so it is quick. */
bool dnk_cl_gpu_is_possible(void);

/* A named set of features. */
typedef struct dnk_cl_variant {
    const char *name;
    uint32_t features;
} dnk_cl_variant;

/* Number `rank` of the variants that the device can run, best first. NULL after the last, which is "basic". */
const dnk_cl_variant *dnk_cl_variant_at(const dnk_cl_device *device, size_t rank);

/* NULL if the device cannot run it. A NULL name gives the best. */
const dnk_cl_variant *dnk_cl_variant_find(const dnk_cl_device *device, const char *name);

#endif
