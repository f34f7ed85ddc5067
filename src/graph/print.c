/* A node prints as
 *
 *     %7: F32[new, 576] = RMSNorm(%5, gain: F32[576]) {epsilon=1e-05}  # "layers.0.norm"
 *
 * Results and inputs of the graph go by number. Constants and matrices are described where they are read. */
#include "graph/print.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "graph/op.h"

enum { MAX_SHOWN_INTS = 16 };

static void print_dims(const dnk_graph *graph, dnk_dim_list list, dnk_buffer *out) {
    dnk_buffer_printf(out, "[");
    for (size_t i = 0; i < list.count; i++) {
        if (i > 0) dnk_buffer_printf(out, ", ");
        dnk_dim_print(graph->dims, list.items[i], out);
    }
    dnk_buffer_printf(out, "]");
}

static void print_type(const dnk_graph *graph, const dnk_type *type, dnk_buffer *out) {
    dnk_buffer_printf(out, "%s", dnk_dtype_name(type->dtype));
    print_dims(graph, (dnk_dim_list){type->dims, type->rank}, out);
}

dnk_dim_text dnk_type_show(const dnk_graph *graph, const dnk_type *type) {
    dnk_buffer text = {0};
    print_type(graph, type, &text);
    return dnk_dim_text_take(&text);
}

/* With as few digits as tell it from other floats. */
static void print_float(float value, dnk_buffer *out) {
    char text[32];
    for (int digits = 6; digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, (double)value);
        if (strtof(text, NULL) == value) break;
    }
    dnk_buffer_printf(out, "%s", text);
}

static void print_ints(dnk_ints ints, dnk_buffer *out) {
    dnk_buffer_printf(out, "[");
    for (size_t i = 0; i < ints.count && i < MAX_SHOWN_INTS; i++) {
        dnk_buffer_printf(out, "%s%" PRId64, i > 0 ? ", " : "", ints.items[i]);
    }
    if (ints.count > MAX_SHOWN_INTS) dnk_buffer_printf(out, ", ... %zu in all", ints.count);
    dnk_buffer_printf(out, "]");
}

/* Leaves out lists and strings that are not given. */
static void print_attrs(const dnk_graph *graph, const dnk_node *node, dnk_buffer *out) {
    size_t shown = 0;
    for (const dnk_field *field = node->op->fields; field && field->name; field++) {
        const void *member = (const char *)node->attrs + field->offset;
        if (field->kind == DNK_FIELD_INTS && !((const dnk_ints *)member)->items) continue;
        if (field->kind == DNK_FIELD_STRING && !*(const char *const *)member) continue;
        dnk_buffer_printf(out, "%s%s=", shown++ > 0 ? ", " : " {", field->name);
        switch (field->kind) {
        case DNK_FIELD_INT: dnk_buffer_printf(out, "%" PRId64, *(const int64_t *)member); break;
        case DNK_FIELD_FLOAT: print_float(*(const float *)member, out); break;
        case DNK_FIELD_INTS: print_ints(*(const dnk_ints *)member, out); break;
        case DNK_FIELD_DIMS: print_dims(graph, *(const dnk_dim_list *)member, out); break;
        case DNK_FIELD_STRING: dnk_name_print(dnk_str_of(*(const char *const *)member), out); break;
        }
    }
    if (shown > 0) dnk_buffer_printf(out, "}");
}

static void print_typed(const dnk_graph *graph, const dnk_value *value, dnk_buffer *out) {
    if ((value->data || value->matrix) && *value->name) {
        dnk_name_print(dnk_str_of(value->name), out);
    } else {
        dnk_buffer_printf(out, "%%%zu", value->id);
    }
    dnk_buffer_printf(out, ": ");
    print_type(graph, &value->type, out);
    if (value->matrix && value->packing.format) dnk_buffer_printf(out, " as %s", value->packing.format->name);
}

static void print_node(const dnk_graph *graph, const dnk_node *node, dnk_buffer *out) {
    for (size_t i = 0; i < node->output_count; i++) {
        if (i > 0) dnk_buffer_printf(out, ", ");
        print_typed(graph, node->outputs[i], out);
    }
    dnk_buffer_printf(out, " = %s(", node->op->name);
    size_t count = node->input_count;
    while (count > 0 && !node->inputs[count - 1]) count--;
    for (size_t i = 0; i < count; i++) {
        const dnk_value *input = dnk_input(node, i);
        if (i > 0) dnk_buffer_printf(out, ", ");
        if (!input) {
            dnk_buffer_printf(out, "-");
        } else if (input->data || input->matrix) {
            print_typed(graph, input, out);
        } else {
            dnk_buffer_printf(out, "%%%zu", input->id);
        }
    }
    dnk_buffer_printf(out, ")");
    print_attrs(graph, node, out);
    if (*node->name) {
        dnk_buffer_printf(out, "  # ");
        dnk_name_print(dnk_str_of(node->name), out);
    }
    dnk_buffer_printf(out, "\n");
}

static void print_ports(const dnk_graph *graph, const char *role, const dnk_port *ports, size_t count,
                        dnk_buffer *out) {
    for (size_t i = 0; i < count; i++) {
        dnk_buffer_printf(out, "%s ", role);
        dnk_name_print(dnk_str_of(ports[i].name), out);
        dnk_buffer_printf(out, " = ");
        print_typed(graph, ports[i].value, out);
        dnk_buffer_printf(out, "\n");
    }
}

void dnk_graph_print(const dnk_graph *graph, dnk_buffer *out) {
    /* For this thread only: the host may have chosen a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        out->failed = true;
        return;
    }
    locale_t host = uselocale(plain);
    print_ports(graph, "input", graph->inputs, graph->input_count, out);
    print_ports(graph, "output", graph->outputs, graph->output_count, out);
    for (size_t i = 0; i < graph->slot_count; i++) {
        const dnk_slot slot = graph->slots[i];
        dnk_buffer_printf(out, "slot %zu: %zu heads of %zu", i, slot.heads, slot.head_size);
        if (slot.window) dnk_buffer_printf(out, ", window %zu", slot.window);
        dnk_buffer_printf(out, "\n");
    }
    for (const dnk_node *node = graph->first; node; node = node->next) print_node(graph, node, out);
    uselocale(host);
    freelocale(plain);
}
