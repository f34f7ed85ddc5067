/* Builds the programs of kernels/: once for a context and, with a cache folder, once for a driver. */
#include <stdlib.h>

#include "backend/opencl/sources.h"
#include "backend/opencl/store.h"
#include "base/map.h"

typedef struct dnk_cl_built {
    const char *file;
    const char *options; /* The routine's own. */
    cl_program program;
    struct dnk_cl_built *next;
} built;

typedef struct recipe {
    const char *texts[2]; /* The prelude and the file. */
    dnk_buffer options;
    uint64_t key;
} recipe;

/* ---- What is built ---- */

static const char *source_text(const char *file) {
    const dnk_cl_source *source = dnk_cl_sources;
    while (source->file && strcmp(source->file, file) != 0) source++;
    return (const char *)source->text;
}

static void write_options(const dnk_cl_context *context, const char *own, recipe *r) {
    const dnk_cl_device *device = &context->device;
    const char *text = r->texts[1];
    const bool half = dnk_cl_has(context, DNK_CL_HALF) && strstr(text, "DNK_HALF");
    const bool subgroups = dnk_cl_has(context, DNK_CL_SUBGROUPS) && strstr(text, "DNK_SUBGROUPS");
    const bool images = dnk_cl_has(context, DNK_CL_IMAGES) && strstr(text, "DNK_IMAGES");
    const bool dot = dnk_cl_has(context, DNK_CL_DOT) && strstr(text, "DNK_DOT");
    const int major = subgroups || dot ? device->major_version : 1;

    dnk_buffer *out = &r->options;
    dnk_buffer_printf(out, "-cl-std=CL%s", major >= 3 ? "3.0" : major == 2 ? "2.0" : "1.2");
    if (half) dnk_buffer_printf(out, " -DDNK_HALF");
    if (images) dnk_buffer_printf(out, " -DDNK_IMAGES");
    if (dot) dnk_buffer_printf(out, " -DDNK_DOT%s", device->extensions & DNK_CL_ARM_DOT ? " -DDNK_ARM_DOT" : "");
    if (subgroups) dnk_buffer_printf(out, " -DDNK_SUBGROUPS");
    if (subgroups && (device->extensions & DNK_CL_QCOM_SUBGROUP_SIZE)) {
        dnk_buffer_printf(out, " -DDNK_QCOM_SUBGROUP_SIZE");
    } else if (subgroups && (device->extensions & DNK_CL_INTEL_SUBGROUP_SIZE)) {
        dnk_buffer_printf(out, " -DDNK_INTEL_SUBGROUP_SIZE=%zu", device->facts->subgroup_size);
    }
    /* PoCL would print the count of its warnings. */
    dnk_buffer_printf(out, " -w %s", own);
}

/* ---- From the cache ---- */

/* NULL unless the entry is sound and the driver takes it. */
static cl_program load_binary(const dnk_cl_context *context, const recipe *r) {
    const dnk_cl_api *cl = context->cl;
    dnk_buffer binary = {0};
    cl_program program = NULL;
    if (dnk_cl_store_read(context, "program", r->key, &binary)) {
        const unsigned char *bytes = (const unsigned char *)binary.data;
        program =
            cl->CreateProgramWithBinary(context->handle, 1, &context->device.id, &binary.size, &bytes, NULL, NULL);
    }
    if (program && cl->BuildProgram(program, 1, &context->device.id, r->options.data, NULL, NULL) != CL_SUCCESS) {
        cl->ReleaseProgram(program);
        program = NULL;
    }
    dnk_buffer_free(&binary);
    return program;
}

static void save_binary(const dnk_cl_context *context, const recipe *r, cl_program program) {
    const dnk_cl_api *cl = context->cl;
    size_t size = 0;
    if (cl->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) != CL_SUCCESS) return;
    uint8_t *binary = size ? malloc(size) : NULL;
    if (binary && cl->GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS) {
        dnk_cl_store_write(context, "program", r->key, (dnk_bytes){binary, size});
    }
    free(binary);
}

/* ---- From source ---- */

/* The first line that speaks of an error, or else the first. */
static dnk_str first_error(const char *log) {
    const char *line = strcasestr(log, "error");
    if (!line) line = log + strspn(log, " \r\n");
    while (line > log && line[-1] != '\n') line--;
    return (dnk_str){line, strcspn(line, "\r\n")};
}

static dnk_status explain(const dnk_cl_context *context, cl_program program, cl_int code, dnk_error *err) {
    const dnk_cl_api *cl = context->cl;
    cl_device_id device = context->device.id;
    const dnk_status status = dnk_cl_status(code, "build it", err);
    size_t size = 0;
    if (cl->GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) != CL_SUCCESS) return status;
    char *log = calloc(size + 1, 1);
    if (log && cl->GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL) == CL_SUCCESS) {
        const dnk_str line = first_error(log);
        if (line.size && code == CL_BUILD_PROGRAM_FAILURE) {
            dnk_error_set(err, "OpenCL could not build it: %.*s", DNK_STR_ARG(line));
        }
    }
    free(log);
    return status;
}

static dnk_status build_source(const dnk_cl_context *context, recipe *r, cl_program *out, dnk_error *err) {
    const dnk_cl_api *cl = context->cl;
    cl_int code = CL_SUCCESS;
    cl_program program = cl->CreateProgramWithSource(context->handle, 2, r->texts, NULL, &code);
    DNK_TRY(dnk_cl_status(code, "read it", err));
    code = cl->BuildProgram(program, 1, &context->device.id, r->options.data, NULL, NULL);
    if (code != CL_SUCCESS) {
        const dnk_status status = explain(context, program, code, err);
        cl->ReleaseProgram(program);
        return status;
    }
    /* PoCL has a cache of its own, and would compile every kernel a second time to give us a binary. */
    const bool keeps_its_own = strcmp(context->device.runtime, "Portable Computing Language") == 0;
    if (context->cache_dir && !keeps_its_own) save_binary(context, r, program);
    *out = program;
    return DNK_OK;
}

static dnk_status build(dnk_cl_context *context, built *entry, dnk_error *err) {
    recipe r = {.texts = {source_text("prelude.cl"), source_text(entry->file)}};
    if (!r.texts[0] || !r.texts[1]) return dnk_fail(err, DNK_NOT_FOUND, "there is no such file");
    write_options(context, entry->options, &r);
    dnk_status status = r.options.failed ? dnk_fail_memory(err) : DNK_OK;
    if (status == DNK_OK) {
        r.key = dnk_hash(r.options.data, r.options.size, 0);
        for (size_t i = 0; i < 2; i++) r.key = dnk_hash(r.texts[i], strlen(r.texts[i]), r.key);
        entry->program = load_binary(context, &r);
        if (!entry->program) status = build_source(context, &r, &entry->program, err);
    }
    dnk_buffer_free(&r.options);
    return status;
}

/* ---- Programs and kernels ---- */

dnk_status dnk_cl_program_get(dnk_cl_context *context, dnk_cl_function function, cl_program *out, dnk_error *err) {
    const char *options = function.options ? function.options : "";
    for (const built *entry = context->programs; entry; entry = entry->next) {
        *out = entry->program;
        if (strcmp(entry->file, function.file) == 0 && strcmp(entry->options, options) == 0) return DNK_OK;
    }
    *out = NULL;
    built *entry = dnk_arena_alloc(&context->arena, 1, sizeof *entry);
    if (!entry) return dnk_fail_memory(err);
    *entry = (built){.file = dnk_arena_string(&context->arena, dnk_str_of(function.file)),
                     .options = dnk_arena_string(&context->arena, dnk_str_of(options)),
                     .next = context->programs};
    if (!entry->file || !entry->options) return dnk_fail_memory(err);
    const dnk_status status = build(context, entry, err);
    if (status != DNK_OK) return dnk_annotate(err, status, "%s", function.file);
    context->programs = entry;
    *out = entry->program;
    return DNK_OK;
}

void dnk_cl_programs_release(dnk_cl_context *context) {
    for (; context->programs; context->programs = context->programs->next) {
        context->cl->ReleaseProgram(context->programs->program);
    }
}

dnk_status dnk_cl_kernel_create(dnk_cl_context *context, dnk_cl_function function, cl_kernel *out, dnk_error *err) {
    *out = NULL;
    cl_program program = NULL;
    DNK_TRY(dnk_cl_program_get(context, function, &program, err));
    cl_int code = CL_SUCCESS;
    *out = context->cl->CreateKernel(program, function.name, &code);
    const dnk_status status = dnk_cl_status(code, "create it", err);
    return dnk_annotate(err, status, "kernel %s", function.name);
}

dnk_status dnk_cl_kernel_limit(dnk_cl_context *context, dnk_cl_function function, size_t *out, dnk_error *err) {
    cl_kernel kernel = NULL;
    DNK_TRY(dnk_cl_kernel_create(context, function, &kernel, err));
    const cl_int code = context->cl->GetKernelWorkGroupInfo(kernel, context->device.id, CL_KERNEL_WORK_GROUP_SIZE,
                                                            sizeof *out, out, NULL);
    context->cl->ReleaseKernel(kernel);
    return dnk_cl_status(code, "tell a kernel's limit", err);
}
