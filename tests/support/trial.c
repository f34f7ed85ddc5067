#include "support/trial.h"

#include <inttypes.h>
#include <stdlib.h>

#include "graph/plan.h"
#include "graph/print.h"
#include "graph/verify.h"
#include "ops/element.h"
#include "support/check.h"

trial trial_begin(void) {
    trial t = {0};
    assert_ok(dnk_graph_create(&t.graph, &test_error));
    dnk_dim_symbol(t.graph->dims, dnk_str_of("n"), (dnk_range){1, INT64_MAX});
    dnk_dim_symbol(t.graph->dims, dnk_str_of("m"), (dnk_range){0, INT64_MAX});
    return t;
}

void trial_end(trial *t) {
    dnk_frame_free(&t->frame);
    dnk_graph_destroy(t->graph);
}

static const dnk_dim *parse_dim(trial *t, dnk_str text) {
    const dnk_dim *dim = NULL;
    assert_ok(dnk_dim_parse(t->graph->dims, text, &dim, &test_error));
    return dim;
}

const dnk_dim *trial_dim(trial *t, const char *expression) {
    return parse_dim(t, dnk_str_of(expression));
}

static dnk_type parse_type(trial *t, const char *text) {
    dnk_type type = {0};
    const char *at = strchr(text, '[');
    require(at && dnk_dtype_find((dnk_str){text, (size_t)(at - text)}, &type.dtype));
    while (*at != ']' && at[1] != ']') {
        const size_t length = strcspn(++at, ",]");
        type.dims[type.rank++] = parse_dim(t, (dnk_str){at, length});
        at += length;
    }
    return type;
}

static dnk_tensor parse_tensor(trial *t, const char *text) {
    dnk_tensor tensor;
    require(dnk_value_tensor(&(dnk_value){.type = parse_type(t, text)}, &tensor));
    tensor.data = dnk_graph_alloc(t->graph, dnk_tensor_bytes(&tensor), 1);
    char *at = strchr(text, ']');
    require(at && tensor.data);
    const bool listed = *++at != '\0';
    for (size_t i = 0; i < dnk_tensor_count(&tensor); i++) {
        if (listed && dnk_dtype_is_float(tensor.dtype)) {
            dnk_store_real(&tensor, i, strtod(at, &at));
        } else {
            dnk_store_int(&tensor, i, listed ? strtoll(at, &at, 10) : (int64_t)i);
        }
    }
    require(*at == '\0');
    return tensor;
}

dnk_value *trial_input(trial *t, const char *name, const char *type) {
    const dnk_type parsed = parse_type(t, type);
    dnk_value *input = dnk_graph_input(t->graph, name, &parsed);
    dnk_value_learn_elements(t->graph, input);
    return input;
}

dnk_value *trial_constant(trial *t, const char *text) {
    const dnk_tensor tensor = parse_tensor(t, text);
    return dnk_graph_constant(t->graph, NULL, &tensor);
}

dnk_value *trial_output(trial *t, dnk_value *value) {
    assert_ok(dnk_graph_status(t->graph, &test_error));
    dnk_graph_output(t->graph, "y", value);
    return value;
}

static void pin(const dnk_dim *dim, int64_t value, dnk_range *bounds) {
    size_t symbol = 0;
    if (dnk_dim_is_symbol(dim, &symbol)) bounds[symbol] = (dnk_range){value, value};
}

dnk_status trial_run(trial *t, const char *const *inputs) {
    dnk_graph *graph = t->graph;
    dnk_graph_tidy(graph);
    assert_ok(dnk_graph_verify(graph, &test_error));
    dnk_range *bounds = dnk_graph_alloc(graph, dnk_symbol_count(graph->dims), sizeof *bounds);
    dnk_tensor *tensors = dnk_graph_alloc(graph, graph->input_count, sizeof *tensors);
    require(bounds && tensors);
    for (size_t i = 0; i < dnk_symbol_count(graph->dims); i++) bounds[i] = dnk_symbol_range(graph->dims, i);
    for (size_t i = 0; i < graph->input_count; i++) {
        require(inputs[i]);
        tensors[i] = parse_tensor(t, inputs[i]);
        const dnk_type *type = &graph->inputs[i].value->type;
        for (size_t axis = 0; axis < type->rank; axis++) pin(type->dims[axis], (int64_t)tensors[i].dims[axis], bounds);
    }
    dnk_frame_free(&t->frame);
    DNK_TRY(dnk_frame_create(graph, bounds, &t->frame, &test_error));
    for (size_t i = 0; i < graph->input_count; i++) t->frame.tensors[graph->inputs[i].value->id].data = tensors[i].data;
    for (const dnk_port *port = graph->outputs; port < graph->outputs + graph->output_count; port++) {
        size_t bytes = 0;
        DNK_TRY(dnk_value_max_bytes(graph, port->value, bounds, &bytes, &test_error));
        if (port->value->producer) t->frame.tensors[port->value->id].data = dnk_graph_alloc(graph, bytes, 1);
    }
    DNK_TRY(dnk_frame_bind(&t->frame, &test_error));
    const dnk_call *call = t->frame.calls;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        DNK_TRY(dnk_frame_run(&t->frame, node, call++, &test_error));
    }
    return DNK_OK;
}

static const char *keep(trial *t, dnk_buffer *text) {
    const char *kept = text->size ? dnk_graph_name(t->graph, dnk_buffer_str(text).data) : "";
    dnk_buffer_free(text);
    return kept;
}

static void print_tensor(const dnk_tensor *tensor, dnk_buffer *out) {
    dnk_buffer_printf(out, "%s[", dnk_dtype_name(tensor->dtype));
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        dnk_buffer_printf(out, "%s%zu", axis ? ", " : "", tensor->dims[axis]);
    }
    dnk_buffer_printf(out, "]");
    for (size_t i = 0; i < dnk_tensor_count(tensor); i++) {
        if (dnk_dtype_is_float(tensor->dtype)) {
            dnk_buffer_printf(out, " %g", dnk_load_real(tensor, i));
        } else {
            dnk_buffer_printf(out, " %" PRId64, dnk_load_int(tensor, i));
        }
    }
}

const char *trial_show(trial *t, const dnk_value *value) {
    assert_ok(dnk_graph_status(t->graph, &test_error));
    require(value);
    dnk_buffer text = {0};
    dnk_tensor tensor;
    const bool fixed = dnk_value_tensor(value, &tensor);
    if (value->data || t->frame.tensors) {
        print_tensor(value->data ? &tensor : &t->frame.tensors[value->id], &text);
        return keep(t, &text);
    }
    dnk_buffer_printf(&text, "%s", dnk_type_show(t->graph, &value->type).text);
    for (size_t i = 0; fixed && value->elements && i < dnk_tensor_count(&tensor); i++) {
        dnk_buffer_printf(&text, "%s %s", i ? ";" : "", dnk_dim_show(t->graph->dims, value->elements[i]).text);
    }
    return keep(t, &text);
}

const char *trial_ops(trial *t) {
    dnk_graph_tidy(t->graph);
    assert_ok(dnk_graph_verify(t->graph, &test_error));
    dnk_buffer text = {0};
    for (const dnk_node *node = t->graph->first; node; node = node->next) {
        dnk_buffer_printf(&text, "%s%s", node->previous ? " " : "", node->op->name);
    }
    return keep(t, &text);
}
