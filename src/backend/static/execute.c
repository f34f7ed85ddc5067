/* Runs a plain graph once on the NPU. */
#include <stdio.h>

#include "backend/static/engine.h"
#include "backend/static/static.h"
#include "base/size.h"

enum { ALIGNMENT = 64 };

static dnk_status bind_ports(dnk_ort *ort, const dnk_graph_port *ports, size_t count, dnk_arena *arena,
                             dnk_ort_arguments *out, dnk_error *err) {
    dnk_ort_tensor *tensors = dnk_arena_alloc(arena, count, sizeof *tensors);
    out->names = dnk_arena_alloc(arena, count, sizeof(const char *));
    out->tensors = dnk_arena_alloc(arena, count, sizeof(dnk_ort_tensor *));
    if (!tensors || !out->names || !out->tensors) return dnk_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        tensors[i].view = ports[i].form;
        out->names[i] = ports[i].name;
        out->tensors[out->count++] = &tensors[i];
        if (ports[i].fixed) DNK_TRY(dnk_ort_tensor_create(ort, &tensors[i], err));
    }
    return DNK_OK;
}

static dnk_status check_inputs(const dnk_graph_file *file, const dnk_tensor *given, dnk_error *err) {
    for (size_t i = 0; i < file->input_count; i++) {
        const dnk_graph_port *port = &file->inputs[i];
        if (!port->fixed) {
            return dnk_fail(err, DNK_UNSUPPORTED,
                            "the NPU takes only fixed shapes, and input '%.100s' is %s; export the graph first",
                            port->name, dnk_form_print(&port->form).text);
        }
        if (port->form.dtype == given[i].dtype && dnk_graph_port_takes(port, &given[i])) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "input '%.100s' is %s, but the graph takes %s", port->name,
                        dnk_form_print(&given[i]).text, dnk_form_print(&port->form).text);
    }
    return DNK_OK;
}

static dnk_status keep_outputs(const dnk_ort_arguments *outputs, dnk_execution *execution, dnk_error *err) {
    size_t total = 0;
    for (size_t i = 0; i < outputs->count; i++) {
        total += dnk_round_up(dnk_tensor_bytes(&outputs->tensors[i]->view), ALIGNMENT);
    }
    DNK_TRY(dnk_region_create(total, "the outputs", &execution->memory, err));
    uint8_t *next = execution->memory.data;
    for (size_t i = 0; i < outputs->count; i++) {
        const dnk_tensor *view = &outputs->tensors[i]->view;
        const size_t bytes = dnk_tensor_bytes(view);
        execution->outputs[i] = *view;
        execution->outputs[i].data = bytes ? memcpy(next, view->data, bytes) : next;
        next += dnk_round_up(bytes, ALIGNMENT);
    }
    return DNK_OK;
}

static dnk_status run(dnk_ort *ort, dnk_ort_session *session, const dnk_graph_file *file, dnk_execution *execution,
                      dnk_error *err) {
    dnk_arena arena = {0};
    dnk_ort_arguments inputs = {0};
    dnk_ort_arguments outputs = {0};
    dnk_status status = bind_ports(ort, file->inputs, file->input_count, &arena, &inputs, err);
    if (status == DNK_OK) status = bind_ports(ort, file->outputs, file->output_count, &arena, &outputs, err);
    for (size_t i = 0; i < inputs.count && status == DNK_OK; i++) {
        const size_t bytes = dnk_tensor_bytes(&execution->inputs[i]);
        if (bytes) memcpy(inputs.tensors[i]->view.data, execution->inputs[i].data, bytes);
    }
    if (status == DNK_OK) status = dnk_ort_session_run(session, &inputs, &outputs, err);
    if (status == DNK_OK) status = keep_outputs(&outputs, execution, err);
    for (size_t i = 0; i < inputs.count; i++) dnk_ort_tensor_free(ort, inputs.tensors[i]);
    for (size_t i = 0; i < outputs.count; i++) dnk_ort_tensor_free(ort, outputs.tensors[i]);
    dnk_arena_free(&arena);
    return status;
}

dnk_status dnk_static_execute(const dnk_graph_file *file, const dnk_program_options *options, dnk_execution *execution,
                              dnk_error *err) {
    DNK_TRY(check_inputs(file, execution->inputs, err));
    dnk_engine engine;
    dnk_ort_session *session = NULL;
    dnk_status status = dnk_engine_open(true, options, &engine, err);
    if (status == DNK_OK) status = dnk_engine_load(&engine, file, (dnk_ort_setup){.on_npu = true}, &session, err);
    if (status == DNK_OK) status = run(engine.ort, session, file, execution, err);
    snprintf(execution->device, sizeof execution->device, "%s", engine.device);
    dnk_ort_session_close(session);
    dnk_engine_close(&engine);
    return status;
}
