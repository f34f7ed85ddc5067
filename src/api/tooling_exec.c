/* Runs a plain ONNX graph once. */
#include <stdlib.h>

#include "api/devices.h"
#include "api/model_settings.h"
#include "api/tooling.h"
#include "backend/static/static.h"
#include "graph/verify.h"
#include "import/onnx/onnx.h"

_Static_assert((int)DNK_TOOL_MAX_RANK == (int)DNK_MAX_RANK, "an array's shape is copied to and from a tensor's");

typedef struct plain_run {
    dnk_tool_results base;
    dnk_graph *graph; /* Its arena has the arrays and their names. */
    dnk_arena arena;  /* Has them for the NPU, which takes no graph. */
    dnk_execution execution;
    dnk_buffer notes;
} plain_run;

static dnk_status read_input(const dnk_tool_array *array, dnk_onnx_input *out, dnk_error *err) {
    *out = (dnk_onnx_input){array->name, {.rank = array->rank, .data = (void *)array->data}};
    memcpy(out->tensor.dims, array->shape, sizeof array->shape);
    if (array->rank <= DNK_MAX_RANK && dnk_dtype_find(dnk_str_of(array->type), &out->tensor.dtype) &&
        dnk_tensor_bytes(&out->tensor) == array->bytes) {
        return DNK_OK;
    }
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "input '%.100s' has an invalid type or size", array->name);
}

static dnk_status import_once(plain_run *r, const dnk_onnx_model *model, dnk_onnx_plain *plain, dnk_error *err) {
    dnk_graph_destroy(r->graph);
    DNK_TRY(dnk_graph_create(&r->graph, err));
    DNK_TRY(dnk_onnx_import_plain(model, plain, r->graph, err));
    return dnk_graph_verify(r->graph, err);
}

/* The untaken branch of an If may fail on this run's data, so it is left out wherever the inputs decide it. */
static dnk_status import(plain_run *r, const dnk_onnx_model *model, dnk_onnx_plain *plain, dnk_error *err) {
    const dnk_status status = import_once(r, model, plain, err);
    if (!r->graph || status == DNK_OUT_OF_MEMORY || !(r->graph->needs_constant || plain->guessed)) return status;
    dnk_buffer_printf(
        &r->notes,
        "%s depends on the inputs' values, so the graph was imported again with its small inputs as constants\n",
        plain->guessed ? "a branch" : "a shape");
    plain->specialize = true;
    return import_once(r, model, plain, err);
}

static dnk_tool_array array_of(const char *name, const dnk_tensor *tensor) {
    dnk_tool_array array = {name, dnk_dtype_name(tensor->dtype), tensor->rank, .data = tensor->data,
                            .bytes = dnk_tensor_bytes(tensor)};
    memcpy(array.shape, tensor->dims, sizeof array.shape);
    return array;
}

static dnk_status execute(plain_run *r, const dnk_model_settings *settings, const dnk_onnx_plain *plain,
                          dnk_error *err) {
    dnk_graph *graph = r->graph;
    dnk_tensor *inputs = dnk_graph_alloc(graph, graph->input_count, sizeof *inputs);
    dnk_tensor *outputs = dnk_graph_alloc(graph, graph->output_count, sizeof *outputs);
    dnk_tool_array *arrays = dnk_graph_alloc(graph, graph->output_count, sizeof *arrays);
    if (!inputs || !outputs || !arrays || r->notes.failed) return dnk_fail_memory(err);
    for (size_t i = 0; i < graph->input_count; i++) {
        for (size_t j = 0; j < plain->input_count; j++) {
            if (strcmp(plain->inputs[j].name, graph->inputs[i].name) == 0) inputs[i] = plain->inputs[j].tensor;
        }
    }
    r->execution = (dnk_execution){.inputs = inputs, .outputs = outputs};
    const dnk_program_options options = {.threads = 1, .variant = settings->options.variant};
    DNK_TRY(settings->backend->execute(graph, &options, &r->execution, err));
    for (size_t i = 0; i < graph->output_count; i++) arrays[i] = array_of(graph->outputs[i].name, &outputs[i]);
    r->base = (dnk_tool_results){arrays, graph->output_count, r->execution.device, dnk_buffer_str(&r->notes).data};
    return DNK_OK;
}

/* ---- On the NPU, where ONNX Runtime takes the file as it is ---- */

static dnk_status order_inputs(const dnk_graph_file *file, const dnk_onnx_plain *plain, dnk_tensor *out,
                               dnk_error *err) {
    for (size_t i = 0; i < file->input_count; i++) {
        size_t j = 0;
        while (j < plain->input_count && strcmp(plain->inputs[j].name, file->inputs[i].name) != 0) j++;
        if (j == plain->input_count) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "input '%.100s' is missing", file->inputs[i].name);
        }
        out[i] = plain->inputs[j].tensor;
    }
    if (plain->input_count == file->input_count) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "%zu inputs were given, but the graph takes %zu", plain->input_count,
                    file->input_count);
}

static dnk_status run_on_npu(plain_run *r, const char *path, const dnk_model_settings *settings,
                             const dnk_onnx_plain *plain, dnk_error *err) {
    dnk_graph_file file;
    DNK_TRY(dnk_graph_file_read(path, &r->arena, &file, err));
    dnk_tensor *inputs = dnk_arena_alloc(&r->arena, file.input_count, sizeof *inputs);
    dnk_tensor *outputs = dnk_arena_alloc(&r->arena, file.output_count, sizeof *outputs);
    dnk_tool_array *arrays = dnk_arena_alloc(&r->arena, file.output_count, sizeof *arrays);
    if (!inputs || !outputs || !arrays) return dnk_fail_memory(err);
    DNK_TRY(order_inputs(&file, plain, inputs, err));
    if (file.compiled) dnk_buffer_printf(&r->notes, "this file is compiled already, and its chip is not checked\n");
    dnk_program_options options;
    DNK_TRY(dnk_model_settings_program(settings, SIZE_MAX, NULL, &options, err));
    r->execution = (dnk_execution){.inputs = inputs, .outputs = outputs};
    DNK_TRY(dnk_static_execute(&file, &options, &r->execution, err));
    for (size_t i = 0; i < file.output_count; i++) arrays[i] = array_of(file.outputs[i].name, &outputs[i]);
    r->base = (dnk_tool_results){arrays, file.output_count, r->execution.device, dnk_buffer_str(&r->notes).data};
    return DNK_OK;
}

/* ---- Either ---- */

static dnk_status run_file(plain_run *r, const char *path, const dnk_model_settings *settings, dnk_onnx_plain *plain,
                           dnk_error *err) {
    dnk_path file;
    DNK_TRY(dnk_onnx_choose(path, &file, err));
    if (settings->backend == &dnk_backend_static) return run_on_npu(r, file.text, settings, plain, err);
    dnk_onnx_model model;
    dnk_status status = dnk_onnx_open(file.text, &model, err);
    if (status == DNK_OK) {
        status = import(r, &model, plain, err);
        if (status == DNK_OK) status = execute(r, settings, plain, err);
        status = dnk_annotate(err, status, "%s", file.text);
    }
    dnk_onnx_close(&model);
    return status;
}

dnk_status dnk_tool_exec(const char *path, const dnk_model_options *options, const dnk_tool_array *inputs,
                         size_t input_count, dnk_tool_results **out, dnk_error *err) {
    *out = NULL;
    dnk_model_settings settings;
    DNK_TRY(dnk_model_settings_read(options, &settings, err));
    plain_run *r = calloc(1, sizeof *r);
    dnk_onnx_input *given = calloc(input_count + 1, sizeof *given);
    dnk_status status = r && given ? dnk_device_note_unused(&settings.options, &r->notes, err) : dnk_fail_memory(err);
    for (size_t i = 0; i < input_count && status == DNK_OK; i++) status = read_input(&inputs[i], &given[i], err);
    if (status == DNK_OK) {
        dnk_onnx_plain plain = {.inputs = given, .input_count = input_count, .notes = &r->notes};
        status = run_file(r, path, &settings, &plain, err);
    }
    free(given);
    if (status == DNK_OK) {
        *out = &r->base;
    } else {
        dnk_tool_results_destroy((dnk_tool_results *)r);
    }
    return status;
}

void dnk_tool_results_destroy(dnk_tool_results *results) {
    plain_run *r = (plain_run *)results;
    if (!r) return;
    dnk_region_free(&r->execution.memory);
    dnk_graph_destroy(r->graph);
    dnk_arena_free(&r->arena);
    dnk_buffer_free(&r->notes);
    free(r);
}
