/* Inputs and outputs keep their names and element types. The HTP cannot cast most small integers, but it does
 * quantize and dequantize them, exactly so with a scale of 1. */
#include <stdio.h>

#include "export/plain/lowering.h"
#include "formats/onnx_writer.h"

static void check_port(dnk_lowering *l, const dnk_type *type) {
    const dnk_dtype dtype = type->dtype;
    if (dtype == DNK_F64 || dtype == DNK_BF16 || dtype == DNK_U32 || dtype == DNK_U64) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "the NPU has no %s; make it %s", dnk_dtype_name(dtype),
                         dnk_dtype_is_float(dtype) ? "F32 or F16" : "I32 or I64");
    }
    /* With five axes, the HTP's compiler fails or crashes on I64, and I8 and 16 bits come out wrong. */
    const bool is_fragile = dtype == DNK_I64 || dtype == DNK_I8 || dtype == DNK_I16 || dtype == DNK_U16;
    const size_t most = is_fragile ? DNK_CELL_RANK : DNK_PORT_RANK;
    if (type->rank > most) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED,
                         "it has %zu axes, and the NPU takes at most %zu of %s; join some of them", type->rank, most,
                         dnk_dtype_name(dtype));
    }
}

static bool is_small_integer(dnk_dtype dtype) {
    return dtype == DNK_I8 || dtype == DNK_U8 || dtype == DNK_I16 || dtype == DNK_U16;
}

static dnk_cell *unit_scaled(const char *op_type, dnk_cell *x, dnk_dtype codes, dnk_dtype result) {
    dnk_cell *one = dnk_cell_cast(dnk_cell_int(x->net, 1), DNK_F32);
    return DNK_NODE(op_type, result, x->shape, x, one, dnk_cell_cast(dnk_cell_int(x->net, 0), codes));
}

/* With its axes of size 0, which no other cell has. */
static dnk_extent port_extent(dnk_lowering *l, const dnk_type *type) {
    dnk_extent shape = dnk_lower_extent(l, type);
    for (size_t axis = 0; axis < type->rank; axis++) shape.dims[axis] *= !dnk_dim_is(type->dims[axis], 0);
    return shape;
}

/* ---- Inputs ---- */

static dnk_cell *taken_in(dnk_lowering *l, dnk_cell *port) {
    const dnk_dtype dtype = port->dtype;
    if (dtype == DNK_F16) return dnk_cell_cast(port, DNK_F32);
    if (dtype == DNK_I64) dnk_lower_report(l, DNK_FINDING_CAVEAT, "the NPU reads only its low 32 bits");
    if (!is_small_integer(dtype)) return port;
    dnk_lower_report(l, DNK_FINDING_REWRITE, "%s is computed as I32", dnk_dtype_name(dtype));
    /* I16 is the exception: it has a Cast, and dequantizing turns -32768 into -32767. */
    dnk_cell *number = dtype == DNK_I16 ? port : unit_scaled("DequantizeLinear", port, dtype, DNK_F32);
    return dnk_cell_within(dnk_cell_cast(number, DNK_I32), dnk_dtype_range(dtype));
}

static bool is_frozen(const dnk_value *value, size_t count) {
    for (size_t i = 0; value->elements && i < count; i++) {
        if (dnk_dim_is_constant(value->elements[i], NULL)) return true;
    }
    return false;
}

void dnk_lower_graph_input(dnk_lowering *l, const dnk_port *port) {
    const dnk_value *value = port->value;
    dnk_cell *cell = dnk_cell_new(&l->net, value->type.dtype, port_extent(l, &value->type));
    cell->name = port->name;
    cell->live = true;
    const size_t count = dnk_cell_count(cell);
    if (count == 0) return;
    check_port(l, &value->type);
    cell = taken_in(l, cell);
    if (is_frozen(value, count)) {
        dnk_lower_report(l, DNK_FINDING_CAVEAT, "the elements that --dim freezes are no longer read");
        dnk_lower_bind(l, value, cell);
        cell = dnk_lower_dims(l, value->elements, count);
        if (value->type.dtype == DNK_BOOL) cell = dnk_cell_is_set(cell);
        cell = dnk_cell_view(cell, dnk_lower_extent(l, &value->type));
    }
    dnk_lower_define(l, value, cell);
}

/* ---- Outputs ---- */

/* The HTP's compiler may fail on a Sigmoid that is reshaped to five axes, so the Reshape goes before it. */
static dnk_cell *with_sigmoid_last(dnk_cell *x) {
    if (x->shape.rank < DNK_PORT_RANK || !dnk_cell_is(x, "Reshape") || !dnk_cell_is(x->inputs[0], "Sigmoid")) return x;
    return DNK_NODE("Sigmoid", DNK_F32, x->shape, dnk_cell_view(x->inputs[0]->inputs[0], x->shape));
}

static void add_output(dnk_lowering *l, const char *name, dnk_cell *cell, dnk_dtype dtype) {
    if (is_small_integer(dtype) && !cell->data) {
        /* Any op between the two, a Reshape too, would round to fp16. */
        cell = dnk_cell_set_int(DNK_NODE("Cast", DNK_F32, cell->shape, cell), "to", dnk_onnx_type_of(DNK_F32));
        cell = unit_scaled("QuantizeLinear", cell, dtype, dtype);
    }
    cell = dnk_cell_cast(with_sigmoid_last(cell), dtype);
    /* The provider refuses a Gather that writes an I64 output from an inner tensor. */
    if (dtype == DNK_I64 && dnk_cell_is(cell, "Gather")) {
        cell = DNK_NODE("Max", dtype, cell->shape, cell, cell);
    }
    if (cell->name || !cell->op_type) cell = DNK_NODE("Identity", dtype, cell->shape, cell);
    cell->name = name;
    cell->live = true;
    l->outputs[l->output_count++] = cell;
}

static void add_shape(dnk_lowering *l, const dnk_port *port) {
    const dnk_type *type = &port->value->type;
    const size_t size = strlen(port->name) + sizeof "_shape";
    char *name = dnk_netlist_alloc(&l->net, size, 1);
    snprintf(name, size, "%s_shape", port->name);
    if (dnk_map_get(&l->ports, dnk_str_of(name))) {
        dnk_netlist_fail(&l->net, DNK_UNSUPPORTED, "its true shape would go in '%.150s', and that name is taken", name);
    }
    if (!dnk_map_put(&l->ports, dnk_str_of(name), name)) dnk_netlist_fail(&l->net, DNK_OUT_OF_MEMORY, "out of memory");
    dnk_cell *sizes[DNK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < type->rank; axis++) sizes[axis] = dnk_cell_flat(dnk_lower_length(l, type->dims[axis]));
    add_output(l, name, dnk_cell_concat(sizes, type->rank, 0), DNK_I64);
    dnk_lower_report(l, DNK_FINDING_PADDED, "%s", name);
}

/* An input, or an earlier output. */
static dnk_cell *port_named(const dnk_lowering *l, const char *name) {
    dnk_cell *cell = l->net.first;
    while (cell && !(cell->name && strcmp(cell->name, name) == 0)) cell = cell->next;
    return cell;
}

void dnk_lower_graph_output(dnk_lowering *l, const dnk_port *port) {
    if (dnk_map_get(&l->ports, dnk_str_of(port->name)) != port) {
        l->outputs[l->output_count] = port_named(l, port->name);
        if (!l->outputs[l->output_count]) dnk_lower_skip(l);
        l->output_count++;
        return;
    }
    const dnk_type *type = &port->value->type;
    dnk_cell *cell = dnk_lower_value(l, port->value);
    check_port(l, type);
    const dnk_extent shape = port_extent(l, type);
    if (dnk_extent_span(shape, 0, shape.rank) == 0) {
        add_output(l, port->name, dnk_cell_constant(&l->net, type->dtype, shape, ""), type->dtype);
    } else {
        add_output(l, port->name, dnk_lower_fill_all(l, cell, type, 0), type->dtype);
    }
    dnk_tensor fixed;
    if (!dnk_value_tensor(port->value, &fixed)) add_shape(l, port);
}
