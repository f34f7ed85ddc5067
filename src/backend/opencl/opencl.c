/* Chooses the device and its variant: the best whose kernels build, and give the right results. */
#include "backend/opencl/opencl.h"

#include <stdio.h>

#include "backend/footprint.h"
#include "backend/opencl/cache.h"
#include "backend/opencl/kernels/attention.h"
#include "backend/opencl/program.h"
#include "backend/opencl/schedule.h"
#include "backend/opencl/self_check.h"
#include "backend/opencl/sources.h"
#include "backend/opencl/store.h"
#include "base/size.h"

enum { DEFAULT_CHUNK = 256 };

static void list_variants(const dnk_cl_device *device, dnk_device_info *info) {
    info->variants[0] = '\0';
    for (size_t rank = 0; dnk_cl_variant_at(device, rank); rank++) {
        const size_t used = strlen(info->variants);
        snprintf(info->variants + used, sizeof info->variants - used, "%s%s", rank ? "," : "",
                 dnk_cl_variant_at(device, rank)->name);
    }
}

static void describe(dnk_device_info *info) {
    dnk_cl_device device;
    dnk_error cause;
    info->available = dnk_cl_device_find(false, &device, &cause) == DNK_OK;
    if (!info->available) {
        snprintf(info->description, sizeof info->description, "%.255s", cause.message);
        return;
    }
    snprintf(info->description, sizeof info->description, "%s, through %s%s", device.name, device.runtime,
             device.is_gpu ? "" : "; it is no GPU, so auto does not take it");
    list_variants(&device, info);
}

bool dnk_opencl_has_gpu(void) {
    dnk_cl_device device;
    return dnk_cl_gpu_is_possible() && dnk_cl_device_find(true, &device, NULL) == DNK_OK;
}

/* Scratch is mostly the staged rows of the deepest matrix, in floats at worst. */
static dnk_status measure(const dnk_graph *graph, const dnk_program_options *options, dnk_footprint *out,
                          dnk_error *err) {
    dnk_cl_device device;
    dnk_decoder decoder;
    DNK_TRY(dnk_cl_graph_accept(graph, err));
    DNK_TRY(dnk_cl_device_find(false, &device, err));
    DNK_TRY(dnk_decoder_find(graph, &decoder, err));
    *out = (dnk_footprint){.copies_weights = device.is_gpu, .own_memory = !device.shares_memory, .lower_bound = true};
    DNK_TRY(dnk_arena_bytes(graph, options, &out->working, err));
    size_t depth = 0;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i] && node->inputs[i]->matrix) depth = dnk_max(depth, node->inputs[i]->matrix->depth);
        }
    }
    const uint64_t rows = (uint64_t)options->chunk * sizeof(float);
    const uint64_t logits = rows * decoder.vocabulary;
    out->working += rows * depth + (logits < DNK_CL_LOGITS_BYTES ? logits : DNK_CL_LOGITS_BYTES);
    return DNK_OK;
}

static uint64_t measure_state(const dnk_graph *graph, const dnk_program_options *options, size_t tokens) {
    uint64_t total = 0;
    for (const dnk_slot *slot = graph->slots; slot < graph->slots + graph->slot_count; slot++) {
        const uint64_t row =
            (uint64_t)2 * slot->heads * dnk_cl_head_depth((unsigned)slot->head_size) * dnk_dtype_size(options->kv);
        if (__builtin_add_overflow(total, row * dnk_cl_cache_rows(*slot, options->chunk, tokens), &total)) {
            return UINT64_MAX;
        }
    }
    return total;
}

static uint64_t verdict_key(const dnk_cl_context *context, const dnk_graph *graph, const dnk_program *program) {
    const uint64_t parts[] = {dnk_cl_program_key(program), context->variant->features, dnk_cl_self_check_key(graph)};
    const uint64_t key = dnk_hash(parts, sizeof parts, 0);
    return dnk_hash(dnk_cl_sources_digest, strlen(dnk_cl_sources_digest), key);
}

/* The stored verdict is what differed, or nothing. */
static dnk_status check(dnk_cl_context *context, const dnk_graph *graph, const dnk_program_options *options,
                        const dnk_program *program, dnk_error *err) {
    const uint64_t key = verdict_key(context, graph, program);
    dnk_error fault = {""};
    dnk_buffer verdict = {0};
    const bool known = dnk_cl_store_read(context, "verdict", key, &verdict);
    if (known) dnk_error_set(&fault, "%s", dnk_buffer_str(&verdict).data);
    dnk_buffer_free(&verdict);
    if (!known) {
        bool passed = false;
        context->halves_launches = true;
        const dnk_status status = dnk_cl_self_check(context, graph, options, &passed, &fault);
        context->halves_launches = false;
        if (status != DNK_OK) return dnk_fail(err, status, "the self-check could not run: %s", fault.message);
        if (passed) fault.message[0] = '\0';
        dnk_cl_store_write(context, "verdict", key, (dnk_bytes){(const uint8_t *)fault.message, strlen(fault.message)});
    }
    return fault.message[0] ? dnk_fail(err, DNK_DEVICE_ERROR, "it failed the self-check: %s", fault.message) : DNK_OK;
}

static dnk_status compile_variant(const dnk_cl_device *device, const dnk_cl_variant *variant, const dnk_graph *graph,
                                  const dnk_program_options *options, dnk_program **out, dnk_error *err) {
    dnk_cl_context *context = NULL;
    DNK_TRY(dnk_cl_context_create(device, variant, options, &context, err));
    dnk_status status = dnk_cl_compile(context, graph, options, out, err);
    if (status == DNK_OK) status = check(context, graph, options, *out, err);
    if (status == DNK_OK) {
        dnk_cl_program_adopt_context(*out);
        return DNK_OK;
    }
    dnk_cl_program_destroy(*out);
    dnk_cl_context_destroy(context);
    *out = NULL;
    return status;
}

static dnk_status compile(const dnk_graph *graph, const dnk_program_options *options, dnk_program **out,
                          dnk_error *err) {
    *out = NULL;
    DNK_TRY(dnk_cl_graph_accept(graph, err));
    dnk_cl_device device;
    DNK_TRY(dnk_cl_device_find(false, &device, err));
    for (size_t rank = 0; dnk_cl_variant_at(&device, rank); rank++) {
        const dnk_cl_variant *variant = dnk_cl_variant_at(&device, rank);
        if (options->variant && strcmp(options->variant, variant->name) != 0) continue;
        dnk_error cause;
        const dnk_status status = compile_variant(&device, variant, graph, options, out, &cause);
        if (status == DNK_OK) return DNK_OK;
        if (status != DNK_DEVICE_ERROR) return dnk_fail(err, status, "%s", cause.message);
        if (options->variant || !dnk_cl_variant_at(&device, rank + 1)) {
            return dnk_fail(err, status, "variant '%s' cannot run on %s: %s", variant->name, device.name,
                            cause.message);
        }
        if (options->notes && !dnk_buffer_printf(options->notes, "the GPU's variant '%s' is switched off: %s\n",
                                                 variant->name, cause.message)) {
            return dnk_fail_memory(err);
        }
    }
    dnk_device_info info;
    list_variants(&device, &info);
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "%s has no variant '%.60s'; it has: %s", device.name,
                    options->variant ? options->variant : "", info.variants);
}

static dnk_status execute(const dnk_graph *graph, const dnk_program_options *options, dnk_execution *execution,
                          dnk_error *err) {
    (void)graph;
    (void)options;
    (void)execution;
    return dnk_fail(err, DNK_UNSUPPORTED, "the GPU runs only language models; use the CPU for other graphs");
}

const dnk_backend dnk_backend_opencl = {
    .kind = "gpu",
    .default_kv = DNK_F16,
    .default_chunk = DEFAULT_CHUNK,
    .traces = true,
    .describe = describe,
    .measure = measure,
    .measure_state = measure_state,
    .compile = compile,
    .destroy = dnk_cl_program_destroy,
    .create_state = dnk_cl_program_create_state,
    .destroy_state = dnk_cl_program_destroy_state,
    .step = dnk_cl_program_step,
    .read_cache = dnk_cl_program_read_cache,
    .write_cache = dnk_cl_program_write_cache,
    .execute = execute,
};
