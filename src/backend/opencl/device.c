#include "backend/opencl/device.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/map.h"
#include "base/size.h"

enum { MAX_PLATFORMS = 16 };

#define MAX_ALLOCATION ((size_t)INT32_MAX & ~(size_t)4095)

/* The first row whose mark is in a GPU's name, in any case. */
static const struct {
    const char *mark;
    dnk_cl_facts facts;
} gpus[] = {
    /* Reads through the texture cache are the faster ones, and half a wave is 64 work-items. */
    {"Adreno", {true, 64, 256, 8}},
    /* Images go through the same cache as buffers, local memory is global memory, and registers are few. */
    {"Mali", {false, 16, 64, 4}},
    {"Immortalis", {false, 16, 64, 4}},
    {"", {false, 32, 128, 8}},
};
static const dnk_cl_facts cpu_facts = {false, 8, 16, 4};

/* Best first, except that those with images come last where the device does not prefer them. */
static const dnk_cl_variant variants[] = {
    {"simd", DNK_CL_SIMD},
    {"image-dot", DNK_CL_HALF | DNK_CL_SUBGROUPS | DNK_CL_IMAGES | DNK_CL_DOT},
    {"dot", DNK_CL_HALF | DNK_CL_SUBGROUPS | DNK_CL_DOT},
    {"image", DNK_CL_HALF | DNK_CL_SUBGROUPS | DNK_CL_IMAGES},
    {"half", DNK_CL_HALF | DNK_CL_SUBGROUPS},
};
static const dnk_cl_variant basic = {"basic", 0};

static const struct {
    const char *name;
    uint32_t features;
    uint32_t extensions;
} known_extensions[] = {
    {"cl_khr_fp16", DNK_CL_HALF, 0},
    {"cl_khr_subgroups", DNK_CL_SUBGROUPS, 0},
    {"cl_intel_subgroups", DNK_CL_SUBGROUPS, 0},
    {"cl_khr_integer_dot_product", DNK_CL_DOT, 0},
    {"cl_arm_integer_dot_product_int8", 0, DNK_CL_ARM_DOT},
    {"cl_intel_required_subgroup_size", 0, DNK_CL_INTEL_SUBGROUP_SIZE},
    {"cl_qcom_reqd_sub_group_size", 0, DNK_CL_QCOM_SUBGROUP_SIZE},
    {"cl_khr_priority_hints", 0, DNK_CL_KHR_PRIORITY},
    {"cl_khr_throttle_hints", 0, DNK_CL_KHR_THROTTLE},
    {"cl_qcom_priority_hint", 0, DNK_CL_QCOM_PRIORITY},
    {"cl_qcom_perf_hint", 0, DNK_CL_QCOM_PERFORMANCE},
};

/* ---- Asking. The first failure sticks, and later answers are empty. ---- */

typedef struct inquiry {
    dnk_cl_device *device;
    cl_int code;
    char usual[8192]; /* So that a lack of memory does not pass for a lack of a device. */
    char *large;
} inquiry;

static cl_int ask(const inquiry *q, cl_uint name, size_t size, void *out, size_t *out_size) {
    const dnk_cl_device *device = q->device;
    if (q->code != CL_SUCCESS) return q->code;
    if (name == CL_PLATFORM_NAME || name == CL_PLATFORM_VERSION) {
        return device->cl.GetPlatformInfo(device->platform, name, size, out, out_size);
    }
    return device->cl.GetDeviceInfo(device->id, name, size, out, out_size);
}

/* For an unsigned answer of any width; the host is little-endian. */
static uint64_t number(inquiry *q, cl_uint name, size_t size) {
    uint64_t answer = 0;
    q->code = ask(q, name, size, &answer, NULL);
    return answer;
}

/* Valid until the next call. It also goes into the device's identity. */
static const char *text(inquiry *q, cl_uint name) {
    size_t size = 0;
    q->code = ask(q, name, 0, NULL, &size);
    if (q->code != CL_SUCCESS) return "";
    free(q->large);
    q->large = size < sizeof q->usual ? NULL : calloc(size + 1, 1);
    char *answer = size < sizeof q->usual ? memset(q->usual, 0, size + 1) : q->large;
    q->code = answer ? ask(q, name, size, answer, NULL) : CL_OUT_OF_HOST_MEMORY;
    if (!answer || q->code != CL_SUCCESS) return "";
    for (size = strlen(answer); size && isspace((unsigned char)answer[size - 1]);) answer[--size] = '\0';
    q->device->identity = dnk_hash(answer, size, q->device->identity);
    return answer;
}

static void read_extensions(dnk_cl_device *device, const char *names) {
    while (*(names += strspn(names, " "))) {
        const dnk_str name = {names, strcspn(names, " ")};
        for (size_t i = 0; i < DNK_COUNT_OF(known_extensions); i++) {
            if (!dnk_str_is(name, known_extensions[i].name)) continue;
            device->features |= known_extensions[i].features;
            device->extensions |= known_extensions[i].extensions;
        }
        names += name.size;
    }
    if (device->features & DNK_CL_DOT) device->extensions &= ~(uint32_t)DNK_CL_ARM_DOT;
    if (device->extensions & DNK_CL_ARM_DOT) device->features |= DNK_CL_DOT;
}

static const dnk_cl_facts *facts_of(const dnk_cl_device *device) {
    if (!device->is_gpu) return &cpu_facts;
    size_t row = 0;
    while (row + 1 < DNK_COUNT_OF(gpus) && !strcasestr(device->name, gpus[row].mark)) row++;
    return &gpus[row].facts;
}

static dnk_status describe(dnk_cl_device *device, dnk_error *err) {
    inquiry q = {.device = device};
    snprintf(device->name, sizeof device->name, "%s", text(&q, CL_DEVICE_NAME));
    snprintf(device->runtime, sizeof device->runtime, "%s", text(&q, CL_PLATFORM_NAME));
    text(&q, CL_PLATFORM_VERSION);
    text(&q, CL_DRIVER_VERSION);
    const char *version = text(&q, CL_DEVICE_VERSION); /* "OpenCL 3.0 ..." */
    device->major_version = (int)strtol(version + strcspn(version, " "), NULL, 10);
    read_extensions(device, text(&q, CL_DEVICE_EXTENSIONS));
    free(q.large);

    /* Oclgrind claims every type at once. */
    const uint64_t type = number(&q, CL_DEVICE_TYPE, sizeof(cl_device_type));
    device->is_gpu = (type & CL_DEVICE_TYPE_GPU) && !(type & CL_DEVICE_TYPE_CPU);
    device->facts = facts_of(device);
    if ((type & CL_DEVICE_TYPE_CPU) && !(type & CL_DEVICE_TYPE_GPU)) device->features |= DNK_CL_SIMD;
    device->shares_memory = number(&q, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof(cl_bool));
    device->compute_units = dnk_max(1, number(&q, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof(cl_uint)));
    const uint64_t allocation = number(&q, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(cl_ulong));
    device->max_allocation = allocation < MAX_ALLOCATION ? (size_t)allocation : MAX_ALLOCATION;
    device->max_group_size = number(&q, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t));
    device->local_memory = number(&q, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(cl_ulong));
    device->alignment = dnk_max(1, number(&q, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof(cl_uint)) / 8);
    if (number(&q, CL_DEVICE_IMAGE_SUPPORT, sizeof(cl_bool))) {
        device->features |= DNK_CL_IMAGES;
        device->max_texels = number(&q, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, sizeof(size_t));
    }
    return dnk_cl_status(q.code, "describe its device", err);
}

/* ---- Choosing ---- */

/* A platform that cannot list its devices has none. */
static bool first_of_type(dnk_cl_device *device, const cl_platform_id *platforms, size_t count, cl_device_type type) {
    for (size_t i = 0; i < count; i++) {
        device->platform = platforms[i];
        if (device->cl.GetDeviceIDs(platforms[i], type, 1, &device->id, NULL) == CL_SUCCESS) return true;
    }
    return false;
}

dnk_status dnk_cl_device_find(bool gpu_only, dnk_cl_device *out, dnk_error *err) {
    *out = (dnk_cl_device){0};
    DNK_TRY(dnk_cl_api_load(&out->cl, err));
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    const cl_int code = out->cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (code == CL_PLATFORM_NOT_FOUND_KHR || (code == CL_SUCCESS && count == 0)) {
        return dnk_fail(err, DNK_UNSUPPORTED, "OpenCL has no driver installed");
    }
    DNK_TRY(dnk_cl_status(code, "list its drivers", err));
    const size_t listed = dnk_min(count, MAX_PLATFORMS);
    const bool found = first_of_type(out, platforms, listed, CL_DEVICE_TYPE_GPU) ||
                       (!gpu_only && first_of_type(out, platforms, listed, CL_DEVICE_TYPE_ALL));
    if (found) DNK_TRY(describe(out, err));
    if (found && (out->is_gpu || !gpu_only)) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "OpenCL's drivers have no %s", gpu_only ? "GPU" : "device");
}

bool dnk_cl_gpu_is_possible(void) {
#if defined(__linux__) && !defined(__ANDROID__)
    static const char *const nodes[] = {
        "/dev/dri/renderD128", "/dev/kgsl-3d0", "/dev/mali0", "/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/galcore"};
    for (size_t i = 0; i < DNK_COUNT_OF(nodes); i++) {
        if (access(nodes[i], F_OK) == 0) return true;
    }
    const char *library = getenv("DUNNOCK_OPENCL_LIBRARY");
    return library && library[0];
#else
    return true;
#endif
}

const dnk_cl_variant *dnk_cl_variant_at(const dnk_cl_device *device, size_t rank) {
    for (int late = 0; late < 2; late++) {
        for (const dnk_cl_variant *variant = variants; variant < variants + DNK_COUNT_OF(variants); variant++) {
            const bool unsuited = (variant->features & DNK_CL_IMAGES) && !device->facts->prefers_images;
            if ((variant->features & ~device->features) == 0 && unsuited == late && rank-- == 0) return variant;
        }
    }
    return rank == 0 ? &basic : NULL;
}

const dnk_cl_variant *dnk_cl_variant_find(const dnk_cl_device *device, const char *name) {
    for (size_t rank = 0;; rank++) {
        const dnk_cl_variant *variant = dnk_cl_variant_at(device, rank);
        if (!variant || !name || strcmp(variant->name, name) == 0) return variant;
    }
}
