/* One node of the file: its name, inputs and attributes, and the row, expansion or function that imports it. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/size.h"
#include "import/onnx/expand/expand.h"
#include "import/onnx/importer.h"

enum { NAME_BYTES = 512, MAX_ATTRIBUTES = 256 };

void dnk_onnx_refuse(const dnk_onnx_call *call, dnk_status status, const char *format, ...) {
    dnk_error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    dnk_graph_fail(call->graph, status, "%.60s node '%.150s': %s", call->node->op_type, call->name, cause.message);
}

static bool failed(const dnk_onnx_call *call) {
    return dnk_onnx_failed(call->scope->importer);
}

static void *scratch(const dnk_onnx_call *call, size_t count, size_t item_size) {
    return dnk_onnx_scratch(call->scope->importer, count, item_size);
}

/* ---- Attributes ---- */

static const dnk_onnx_attribute *find_attribute(const dnk_onnx_attribute *attributes, size_t count, const char *name) {
    for (size_t i = 0; i < dnk_min(count, MAX_ATTRIBUTES); i++) {
        if (strcmp(attributes[i].name, name) == 0) return &attributes[i];
    }
    return NULL;
}

const dnk_onnx_attribute *dnk_onnx_take(dnk_onnx_call *call, const char *name, dnk_onnx_attribute_type type) {
    static const char *const names[] = {"",         "a float", "an integer", "a string",
                                        "a tensor", "a graph", "floats",     "integers"};
    const dnk_onnx_attribute *found = find_attribute(call->attributes, call->attribute_count, name);
    if (!found) return NULL;
    call->read[found - call->attributes] = true;
    if (found->type == type) return found;
    dnk_onnx_refuse(call, DNK_INVALID_MODEL, "attribute '%s' must be %s", name, names[type]);
    return NULL;
}

int64_t dnk_onnx_take_int(dnk_onnx_call *call, const char *name, int64_t fallback) {
    const dnk_onnx_attribute *found = dnk_onnx_take(call, name, DNK_ONNX_INT);
    return found ? found->integer : fallback;
}

static void fill_field(dnk_onnx_call *call, const dnk_field *field, void *member) {
    static const dnk_onnx_attribute_type types[] = {[DNK_FIELD_INT] = DNK_ONNX_INT,
                                                    [DNK_FIELD_FLOAT] = DNK_ONNX_FLOAT,
                                                    [DNK_FIELD_INTS] = DNK_ONNX_INTS,
                                                    [DNK_FIELD_STRING] = DNK_ONNX_STRING};
    const dnk_onnx_attribute *found =
        field->kind < DNK_COUNT_OF(types) ? dnk_onnx_take(call, field->name, types[field->kind]) : NULL;
    if (!found) return;
    if (field->kind == DNK_FIELD_INT) *(int64_t *)member = found->integer;
    if (field->kind == DNK_FIELD_FLOAT) *(float *)member = found->real;
    if (field->kind == DNK_FIELD_INTS) *(dnk_ints *)member = (dnk_ints){found->items, found->count};
    if (field->kind != DNK_FIELD_STRING) return;
    char *text = scratch(call, found->text.size + 1, 1);
    *(const char **)member = text ? memcpy(text, found->text.data, found->text.size) : NULL;
}

void *dnk_onnx_fill(dnk_onnx_call *call, const dnk_op *op) {
    char *attrs = scratch(call, 1, op->attrs_size);
    if (!attrs) return NULL;
    if (op->defaults) memcpy(attrs, op->defaults, op->attrs_size);
    for (const dnk_field *field = op->fields; field && field->name; field++) {
        fill_field(call, field, attrs + field->offset);
    }
    return failed(call) ? NULL : attrs;
}

/* NULL if neither the function's caller nor its defaults give the attribute. */
static const dnk_onnx_attribute *follow(const dnk_onnx_call *call, const dnk_onnx_attribute *attribute) {
    const dnk_onnx_scope *scope = call->scope;
    if (!attribute->reference[0]) return attribute;
    const dnk_onnx_attribute *found = NULL;
    if (scope->caller) {
        found = find_attribute(scope->caller->attributes, scope->caller->attribute_count, attribute->reference);
        if (!found) {
            found = find_attribute(scope->function->defaults, scope->function->default_count, attribute->reference);
        }
    }
    if (scope->caller && (!found || !found->reference[0])) return found;
    dnk_onnx_refuse(call, DNK_INVALID_MODEL, "attribute '%.60s' refers to '%.60s' outside a function's body",
                    attribute->name, attribute->reference);
    return NULL;
}

static void gather_attributes(dnk_onnx_call *call) {
    const dnk_onnx_node *node = call->node;
    if (node->attribute_count > MAX_ATTRIBUTES) {
        dnk_onnx_refuse(call, DNK_LIMIT_EXCEEDED, "it is over the limit of %d attributes", MAX_ATTRIBUTES);
    }
    call->attributes = scratch(call, node->attribute_count, sizeof *call->attributes);
    call->read = scratch(call, node->attribute_count, sizeof *call->read);
    for (size_t i = 0; call->attributes && i < node->attribute_count; i++) {
        const dnk_onnx_attribute *found = follow(call, &node->attributes[i]);
        if (!found) continue;
        if (call->scope->caller) dnk_onnx_charge(call->scope->importer, 0, (found->count + found->text.size) / 8);
        dnk_onnx_attribute *copy = &call->attributes[call->attribute_count++];
        *copy = *found;
        copy->name = node->attributes[i].name;
        copy->reference = "";
    }
}

static void refuse_attribute(const dnk_onnx_call *call, size_t index) {
    dnk_onnx_refuse(call, DNK_UNSUPPORTED, "attribute '%.100s' is not supported", call->attributes[index].name);
}

/* Runtimes differ on whether a switch that is neither 0 nor 1 is on. */
static void check_switches(const dnk_onnx_call *call) {
    static const char *const switches[] = {"allowzero",
                                           "exclusive",
                                           "fmod",
                                           "interleaved",
                                           "is_causal",
                                           "keepdims",
                                           "noop_with_empty_axes",
                                           "reverse",
                                           "select_last_index",
                                           "unidirectional",
                                           "upper"};
    for (size_t i = 0; i < DNK_COUNT_OF(switches); i++) {
        const dnk_onnx_attribute *found = find_attribute(call->attributes, call->attribute_count, switches[i]);
        if (!found || found->type != DNK_ONNX_INT || found->integer == 0 || found->integer == 1) continue;
        dnk_onnx_refuse(call, DNK_INVALID_MODEL, "attribute '%s' must be 0 or 1, not %" PRId64, switches[i],
                        found->integer);
    }
}

/* ---- Rows ---- */

bool dnk_onnx_expect_inputs(const dnk_onnx_call *call, size_t least, size_t most) {
    if (call->input_count > most) {
        dnk_onnx_refuse(call, DNK_INVALID_MODEL, "%zu inputs are more than its %zu", call->input_count, most);
    }
    for (size_t i = 0; i < least; i++) {
        if (i >= call->input_count || !call->inputs[i]) {
            dnk_onnx_refuse(call, DNK_INVALID_MODEL, "input %zu is missing", i);
        }
    }
    return !failed(call);
}

void dnk_onnx_emit(dnk_onnx_call *call, const dnk_op *op, const void *attrs) {
    const dnk_onnx_names *outputs = &call->node->outputs;
    size_t count = outputs->count;
    while (count > dnk_max(op->max_outputs, 1) && !outputs->items[count - 1][0]) count--;
    if (!failed(call)) {
        dnk_fold_node(call->graph, op, call->name, call->inputs, call->input_count, attrs, call->outputs, count);
    }
}

static dnk_value *attribute_as_input(dnk_onnx_call *call, const char *name) {
    const dnk_onnx_attribute *found = find_attribute(call->attributes, call->attribute_count, name);
    const bool is_real = found && found->type == DNK_ONNX_FLOAT;
    found = dnk_onnx_take(call, name, is_real ? DNK_ONNX_FLOAT : DNK_ONNX_INTS);
    if (!found) return NULL;
    return is_real ? dnk_scalar(call->graph, call->inputs[0]->type.dtype, found->real)
                   : dnk_int_vector(call->graph, found->items, found->count);
}

static void import_row(dnk_onnx_call *call, const dnk_onnx_op *row) {
    if (call->opset < row->since) {
        dnk_onnx_refuse(call, DNK_UNSUPPORTED, "opset %" PRId64 " is not supported; this op needs %" PRId64 " or later",
                        call->opset, row->since);
    }
    if (call->opset < row->inputs_since && dnk_onnx_expect_inputs(call, 1, 1)) {
        for (size_t i = 0; i < DNK_ONNX_MAX_MOVED && row->moved[i]; i++) {
            call->inputs[1 + i] = attribute_as_input(call, row->moved[i]);
            if (call->inputs[1 + i]) call->input_count = 2 + i;
        }
    }
    if (failed(call)) return;
    if (row->build) {
        row->build(call);
    } else {
        dnk_onnx_emit(call, row->op, dnk_onnx_fill(call, row->op));
    }
    for (size_t i = 0; i < call->attribute_count; i++) {
        if (!call->read[i]) refuse_attribute(call, i);
    }
}

/* ---- Expansions ---- */

static void convert_attribute(const dnk_onnx_call *call, size_t index, dnk_attribute *out) {
    const dnk_onnx_attribute *given = &call->attributes[index];
    *out = (dnk_attribute){
        .name = dnk_str_of(given->name), .integer = given->integer, .real = given->real, .text = given->text};
    switch (given->type) {
    case DNK_ONNX_INT: out->kind = DNK_FIELD_INT; break;
    case DNK_ONNX_FLOAT: out->kind = DNK_FIELD_FLOAT; break;
    case DNK_ONNX_STRING: out->kind = DNK_FIELD_STRING; break;
    case DNK_ONNX_INTS:
        out->kind = DNK_FIELD_INTS;
        out->ints = (dnk_ints){given->items, given->count};
        break;
    default: refuse_attribute(call, index); break;
    }
}

static void import_expansion(dnk_onnx_call *call, const dnk_expansion *expansion) {
    const dnk_onnx_names *outputs = &call->node->outputs;
    dnk_attribute *attributes = scratch(call, call->attribute_count, sizeof *attributes);
    bool *wanted = scratch(call, outputs->count, sizeof *wanted);
    if (!attributes || !wanted) return;
    for (size_t i = 0; i < call->attribute_count; i++) convert_attribute(call, i, &attributes[i]);
    for (size_t i = 0; i < outputs->count; i++) wanted[i] = outputs->items[i][0];
    dnk_composite composite = {.graph = call->graph,
                               .name = call->name,
                               .opset = call->opset,
                               .attributes = attributes,
                               .attribute_count = call->attribute_count,
                               .inputs = call->inputs,
                               .input_count = call->input_count,
                               .wanted = wanted,
                               .outputs = call->outputs,
                               .output_count = outputs->count};
    if (!failed(call)) dnk_expand(expansion, &composite);
}

/* ---- Any node ---- */

static void check_opset(dnk_onnx_call *call) {
    const char *domain = call->node->domain;
    const int newest = domain[0] ? DNK_ONNX_NEWEST_CONTRIB_OPSET : DNK_ONNX_NEWEST_OPSET;
    call->opset = domain[0] ? call->scope->contrib_opset : call->scope->opset;
    if (!domain[0]) domain = "ai.onnx";
    if (call->opset < 1) dnk_onnx_refuse(call, DNK_INVALID_MODEL, "the model imports no opset of %s", domain);
    if (call->opset > newest) {
        dnk_onnx_refuse(call, DNK_UNSUPPORTED, "opset %" PRId64 " of %s is not supported; the newest known is %d",
                        call->opset, domain, newest);
    }
}

static void refuse_four_bit(const dnk_onnx_call *call) {
    if (strcmp(call->node->op_type, "GatherBlockQuantized") == 0) return;
    for (size_t i = 0; i < call->input_count; i++) {
        const dnk_onnx_tensor *tensor = dnk_onnx_four_bit(call->scope->importer, call->inputs[i]);
        if (!tensor) continue;
        dnk_onnx_refuse(call, DNK_UNSUPPORTED, "the element type %s is not supported for this op",
                        dnk_onnx_type_name(tensor->type));
    }
}

static void dispatch(dnk_onnx_call *call) {
    const dnk_onnx_node *node = call->node;
    const dnk_expansion *expansion = dnk_expansion_find(dnk_str_of(node->domain), dnk_str_of(node->op_type));
    const dnk_onnx_op *row = expansion ? NULL : dnk_onnx_op_find(node->domain, node->op_type);
    if (!expansion && !row) {
        if (dnk_onnx_inline_function(call)) return;
        dnk_onnx_refuse(call, DNK_UNSUPPORTED, "the op %.60s%s%.60s is not supported", node->domain,
                        node->domain[0] ? "." : "", node->op_type);
        return;
    }
    const dnk_onnx_watch *watch = &call->scope->importer->watch;
    if (watch->node) watch->node(watch->context, node->op_type, call->name);
    check_opset(call);
    check_switches(call);
    refuse_four_bit(call);
    if (node->outputs.count == 0) dnk_onnx_refuse(call, DNK_INVALID_MODEL, "it has no output");
    if (expansion) import_expansion(call, expansion);
    if (row) import_row(call, row);
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (node->outputs.items[i][0] && !call->outputs[i]) {
            dnk_onnx_refuse(call, DNK_INVALID_MODEL, "it has no output %zu", i);
        }
    }
}

dnk_value **dnk_onnx_import_node(dnk_onnx_scope *scope, const dnk_onnx_node *node) {
    /* A node without a name goes by its first result's, and one in a function by its caller's too. */
    char name[NAME_BYTES];
    const char *own = node->name[0] || node->outputs.count == 0 ? node->name : node->outputs.items[0];
    snprintf(name, sizeof name, "%s%s%s", scope->caller ? scope->caller->name : "", scope->caller ? "/" : "", own);
    dnk_onnx_call call = {.scope = scope, .graph = scope->importer->graph, .node = node, .name = name};
    call.inputs = scratch(&call, node->inputs.count + 1 + DNK_ONNX_MAX_MOVED, sizeof *call.inputs);
    call.outputs = scratch(&call, node->outputs.count + 1, sizeof *call.outputs);
    if (!call.inputs || !call.outputs) return NULL;
    for (size_t i = 0; i < node->inputs.count; i++) {
        call.inputs[i] = dnk_onnx_scope_get(scope, node->inputs.items[i], &call);
        if (call.inputs[i]) call.input_count = i + 1;
    }
    gather_attributes(&call);
    if (failed(&call)) return NULL;
    const dnk_onnx_watch *watch = &scope->importer->watch;
    if (watch->around) {
        watch->around(watch->context, &call, dispatch);
    } else {
        dispatch(&call);
    }
    return failed(&call) ? NULL : call.outputs;
}
