/* The parts are the files of a folder. With config.json, model.onnx is run as a decoder. Otherwise it is inspected, and
 * run as a plain graph on inputs of the shapes that it declares. */
#include <stdlib.h>

#include "api/tooling.h"
#include "formats/onnx.h"
#include "fuzz/fuzz.h"

enum { MAX_INPUTS = 16, MAX_ELEMENTS = 4096 };

static bool make_input(const dnk_onnx_value *port, dnk_arena *arena, dnk_tool_array *out) {
    dnk_dtype dtype = DNK_F32;
    if (!dnk_onnx_dtype(port->type, &dtype) || port->rank > DNK_TOOL_MAX_RANK) return false;
    *out = (dnk_tool_array){.name = port->name, .type = dnk_dtype_name(dtype), .rank = port->rank};
    size_t count = 1;
    for (size_t i = 0; i < port->rank; i++) {
        if (port->dims[i].size > MAX_ELEMENTS) return false;
        count *= out->shape[i] = port->dims[i].size < 0 ? 2 : (size_t)port->dims[i].size;
        if (count > MAX_ELEMENTS) return false;
    }
    uint8_t *data = dnk_arena_alloc(arena, count, dnk_dtype_size(dtype));
    require(data);
    for (size_t i = 0; i < count; i++) {
        if (dnk_dtype_is_float(dtype)) {
            dnk_floats_store(dtype, data, i, 1, &(float){(float)(i % 7) - 2.5F});
        } else {
            data[i * dnk_dtype_size(dtype)] = (i + 1) % 2;
        }
    }
    out->data = data;
    out->bytes = count * dnk_dtype_size(dtype);
    return true;
}

static bool run_plain(const char *path, dnk_onnx_model *model, bool for_qnn) {
    const dnk_model_options options = {.struct_size = sizeof options, .threads = 1, .device = "cpu"};
    json_t *report = NULL;
    const dnk_tool_inspection inspection = {.with_graphs = true, .for_qnn = for_qnn};
    fuzz_passed(dnk_tool_inspect(path, &options, &inspection, &report, &test_error));
    json_decref(report);

    dnk_tool_array inputs[MAX_INPUTS];
    size_t count = 0;
    for (size_t i = 0; i < model->graph.input_count && count < MAX_INPUTS; i++) {
        count += make_input(&model->graph.inputs[i], &model->arena, &inputs[count]);
    }
    dnk_tool_results *results = NULL;
    const bool used = fuzz_passed(dnk_tool_exec(path, &options, inputs, count, &results, &test_error));
    dnk_tool_results_destroy(results);
    return used;
}

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    const dnk_path folder = fuzz_folder(&parts), path = folder_path(&folder, "model.onnx");
    char *config = fuzz_text(&parts, "config.json", NULL);
    dnk_onnx_model model = {0};
    const bool used = config ? fuzz_run_model(path.text, input)
                             : fuzz_passed(dnk_onnx_open(path.text, &model, &test_error)) &&
                                   run_plain(path.text, &model, input.size % 2);
    dnk_onnx_close(&model);
    free(config);
    folder_remove(&folder);
    return used;
}
