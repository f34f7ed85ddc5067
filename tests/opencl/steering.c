#include "opencl/steering.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/folder.h"
#include "support/judge.h"

enum { SKIPPED = 77 }; /* To CTest. */

static dnk_path folder;
static dnk_model *judge;

opencl_layer *layer_use(layer_device device) {
    void *library = dlopen(LAYER_PATH, RTLD_NOW | RTLD_LOCAL);
    opencl_layer *layer = library ? dlsym(library, "layer_state") : NULL;
    require(layer && setenv("DUNNOCK_OPENCL_LIBRARY", LAYER_PATH, 1) == 0);
    if (!device.extensions) device.extensions = "";
    *layer = (opencl_layer){.device = device, .objects = layer->objects};
    return layer;
}

void layer_fail(opencl_layer *layer, layer_call call, size_t nth, cl_int code) {
    layer->fault = (layer_fault){.call = call, .nth = layer->record.calls[call] + nth, .code = code};
}

void layer_hook(opencl_layer *layer, layer_call call, size_t nth, void (*hook)(void *), void *context) {
    layer->fault = (layer_fault){call, layer->record.calls[call] + nth, CL_SUCCESS, hook, context};
}

dnk_cl_context *steering_context(const dnk_program_options *options) {
    dnk_cl_device device;
    dnk_cl_context *context = NULL;
    assert_ok(dnk_cl_device_find(false, &device, &test_error));
    assert_ok(dnk_cl_context_create(&device, dnk_cl_variant_at(&device, 0), options, &context, &test_error));
    return context;
}

void steering_require_runtime(void) {
    dnk_device_info gpu = {.struct_size = sizeof gpu};
    assert_ok(dnk_device_describe(1, &gpu, &test_error));
    if (gpu.available) return;
    printf("These tests need an OpenCL runtime, such as PoCL: %s\n", gpu.description);
    exit(getenv("DUNNOCK_REQUIRE_OPENCL") ? EXIT_FAILURE : SKIPPED);
}

int steering_setup(void **state) {
    (void)state;
    folder = tiny_model_create((tiny_model){.context = 512});
    judge = judge_create(&folder);
    return 0;
}

int steering_teardown(void **state) {
    (void)state;
    dnk_model_close(judge);
    if (folder.text[0]) folder_remove(&folder);
    return 0;
}

const dnk_model *steering_judge(void) {
    return judge;
}

dnk_status steering_open(dnk_model_options options, dnk_model **out) {
    options.struct_size = sizeof options;
    if (!options.weights) options.weights = "f32";
    if (!options.context) options.context = 64;
    return dnk_model_open(folder.text, &options, out, &test_error);
}

dnk_model_info steering_describe(const dnk_model *model) {
    dnk_model_info info = {.struct_size = sizeof info};
    assert_ok(dnk_model_describe(model, &info, &test_error));
    return info;
}

dnk_status steering_continue(dnk_sequence *sequence) {
    static float logits[PROMPT_TOKENS * TINY_VOCABULARY];
    int32_t tokens[ALL_TOKENS];
    judge_make_tokens(1, tokens, ALL_TOKENS);
    for (size_t length = dnk_sequence_length(sequence); length < ALL_TOKENS; length = dnk_sequence_length(sequence)) {
        const size_t count = length ? 1 : PROMPT_TOKENS;
        DNK_TRY(dnk_sequence_score(sequence, tokens + length, count, count, logits, &test_error));
        judge_logits(judge, tokens, length + count, count, logits);
    }
    return DNK_OK;
}

dnk_status steering_run(const dnk_model *model) {
    dnk_sequence *sequence = NULL;
    DNK_TRY(dnk_sequence_create(model, NULL, &sequence, &test_error));
    const dnk_status status = steering_continue(sequence);
    dnk_sequence_destroy(sequence);
    return status;
}
