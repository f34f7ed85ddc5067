/* Walks a file's nodes as the importer meets them, with functions inlined. It follows which values ONNX Runtime folds
 * before it offers the graph to the provider, and has the rest judged. */
#include "import/onnx/qnn/survey.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"

typedef struct survey {
    const dnk_onnx_model *model;
    dnk_graph *graph;
    dnk_arena *arena;
    dnk_blocker **end; /* Of the list. */
    dnk_fact *facts;   /* By value id. */
    size_t fact_count, fact_capacity;
    dnk_map outputs;  /* The names of the graph's. */
    dnk_map declared; /* Those of them that have fixed shapes. */
    bool exhausted;
} survey;

/* Names come from the file, so the text is made valid UTF-8. */
static const char *keep_text(survey *s, const char *text) {
    dnk_error clean;
    dnk_error_set(&clean, "%s", text);
    const char *copy = dnk_arena_string(s->arena, dnk_str_of(clean.message));
    s->exhausted = s->exhausted || !copy;
    return copy ? copy : "";
}

static dnk_blocker *add_blocker(survey *s, const char *node, const char *op, const char *cause, const char *remedy) {
    const dnk_blocker made = {.node = keep_text(s, node),
                              .op = keep_text(s, op),
                              .cause = keep_text(s, cause),
                              .remedy = keep_text(s, remedy)};
    dnk_blocker *blocker = dnk_arena_copy(s->arena, &made, 1, sizeof made);
    s->exhausted = s->exhausted || !blocker;
    if (!blocker) return NULL;
    *s->end = blocker;
    s->end = &blocker->next;
    return blocker;
}

static void remember(survey *s, dnk_map *names, const char *name) {
    s->exhausted = s->exhausted || !dnk_map_put(names, dnk_str_of(name), s);
}

/* ---- Inputs ---- */

static void survey_axis(survey *s, const dnk_onnx_value *input, size_t axis, dnk_map *settled) {
    const dnk_onnx_dim *dim = &input->dims[axis];
    char text[400];
    snprintf(text, sizeof text, "%.200s_axis%zu", input->name, axis);
    const char *symbol = dim->name[0] && strcmp(dim->name, "?") != 0 ? dim->name : text;
    if (dim->size >= 0 || dnk_map_get(settled, dnk_str_of(symbol))) return;

    /* An expression follows from its symbols, as the importer reads it. */
    const dnk_dim *parsed = NULL;
    if (strpbrk(symbol, "+-*/(") && dnk_dim_parse(s->graph->dims, dnk_str_of(symbol), &parsed, NULL) == DNK_OK) return;
    symbol = dnk_arena_string(s->arena, dnk_str_of(symbol));
    s->exhausted = s->exhausted || !symbol;
    if (!symbol) return;
    remember(s, settled, symbol);
    snprintf(text, sizeof text, "its axis %zu has the symbolic size '%.150s', and the HTP takes only fixed shapes",
             axis, symbol);
    dnk_blocker *blocker = add_blocker(s, input->name, "input", text, "give that axis a fixed size");
    if (blocker) blocker->symbol = symbol;
}

static void survey_inputs(survey *s, const dnk_onnx_size *sizes, size_t size_count) {
    const dnk_onnx_graph *body = &s->model->graph;
    dnk_map settled = {0};
    for (size_t i = 0; i < size_count; i++) remember(s, &settled, sizes[i].symbol);
    for (size_t i = 0; i < body->input_count; i++) {
        const dnk_onnx_value *input = &body->inputs[i];
        dnk_dtype dtype = DNK_F32;
        if (input->kind || !dnk_onnx_dtype(input->type, &dtype)) {
            char text[160];
            snprintf(text, sizeof text, "it is %s, which the HTP does not take",
                     input->kind ? input->kind : dnk_onnx_type_name(input->type));
            add_blocker(s, input->name, "input", text, "feed a tensor of float32, float16 or int32");
        } else if (!input->has_shape) {
            add_blocker(s, input->name, "input", "it has no declared shape, and the HTP takes only fixed shapes",
                        "declare one");
        }
        for (size_t axis = 0; input->has_shape && axis < input->rank; axis++) survey_axis(s, input, axis, &settled);
    }
    dnk_map_free(&settled);
}

static void note_outputs(survey *s) {
    const dnk_onnx_graph *body = &s->model->graph;
    for (size_t i = 0; i < body->output_count; i++) {
        const dnk_onnx_value *output = &body->outputs[i];
        bool is_fixed = output->has_shape;
        for (size_t axis = 0; is_fixed && axis < output->rank; axis++) is_fixed = output->dims[axis].size >= 0;
        remember(s, &s->outputs, output->name);
        if (is_fixed) remember(s, &s->declared, output->name);
    }
}

/* ---- Facts ---- */

/* NULL when memory runs out. The pointer lasts until the next call. */
static dnk_fact *fact_of(survey *s, const dnk_value *value) {
    if (value->id >= s->fact_count) {
        s->exhausted = s->exhausted || !DNK_RESERVE(s->facts, s->fact_capacity, value->id + 1);
        if (s->exhausted) return NULL;
        memset(s->facts + s->fact_count, 0, (value->id + 1 - s->fact_count) * sizeof *s->facts);
        s->fact_count = value->id + 1;
    }
    return &s->facts[value->id];
}

/* Whether the caller has fixed all of a small input's elements. */
static bool is_fixed(const dnk_value *value) {
    size_t count = 0;
    if (!value->elements || !dnk_type_is_small(&value->type, DNK_MAX_ELEMENTS, &count)) return false;
    while (count > 0 && dnk_dim_is_constant(value->elements[count - 1], NULL)) count--;
    return count == 0;
}

static void seed_inputs(survey *s) {
    for (size_t i = 0; i < s->graph->input_count; i++) {
        const dnk_port *port = &s->graph->inputs[i];
        dnk_fact *fact = fact_of(s, port->value);
        if (fact) *fact = (dnk_fact){.origin = is_fixed(port->value) ? NULL : port->name, .is_seen = true};
    }
}

/* Carries a suspect along the pattern that would excuse it. */
static void follow_pattern(const dnk_fact *input, const char *op_type, dnk_fact *result) {
    if (!input->suspect) return;
    const dnk_str word = {input->awaited, strcspn(input->awaited, " ")};
    const bool matches = dnk_str_is(word, "*") || dnk_str_is(word, op_type);
    const bool is_absorbed =
        dnk_str_is(word, "QuantizeLinear") && (strcmp(op_type, "Relu") == 0 || strcmp(op_type, "Clip") == 0);
    if (matches && !word.data[word.size]) {
        input->suspect->is_excused = true;
    } else if (matches || is_absorbed) {
        /* A weight and its bias wait for the same node, so one verdict can stand for both. */
        if (result->suspect) result->suspect->is_excused = true;
        result->suspect = input->suspect;
        result->awaited = matches ? word.data + word.size + 1 : word.data;
    }
}

/* ---- Nodes ---- */

/* False, with the failure forgotten, if we cannot import the node. */
static bool try_import(dnk_onnx_call *call, void (*import)(dnk_onnx_call *)) {
    dnk_graph *graph = call->graph;
    import(call);
    if (!dnk_onnx_failed(call->scope->importer)) return true;
    if (graph->status != DNK_OUT_OF_MEMORY && graph->status != DNK_LIMIT_EXCEEDED) graph->status = DNK_OK;
    dnk_dims_forgive(graph->dims);
    return false;
}

/* What the node's results depend on at run time; NULL if the runtime folds them, once all shapes are fixed. */
static const char *find_origin(const dnk_onnx_call *call, const dnk_fact *inputs) {
    const char *op_type = call->node->op_type;
    if (strcmp(op_type, "Shape") == 0) return NULL;
    for (size_t i = 0; i < call->input_count; i++) {
        if (inputs[i].origin) return inputs[i].origin;
    }
    const bool is_kept = strcmp(op_type, "DequantizeLinear") == 0 ||
                         strncmp(op_type, "Random", strlen("Random")) == 0 || strcmp(op_type, "Loop") == 0;
    return is_kept ? call->node->outputs.items[0] : NULL;
}

static void judge(survey *s, dnk_verdict *verdict) {
    const dnk_onnx_call *call = verdict->call;
    const char *op_type = call->node->op_type;
    for (size_t i = 0; i < call->input_count; i++) follow_pattern(&verdict->inputs[i], op_type, &verdict->result);
    const dnk_str result = dnk_str_of(call->node->outputs.items[0]);
    verdict->is_output = !call->scope->caller && dnk_map_get(&s->outputs, result);
    verdict->size_is_declared = verdict->is_output && dnk_map_get(&s->declared, result);
    dnk_qnn_judge(verdict);
    if (strcmp(op_type, "Size") == 0) verdict->result.origin = NULL; /* Mended, it would be a constant. */
    s->exhausted = s->exhausted || verdict->cause.failed || verdict->remedy.failed;
    if (verdict->cause_count && !s->exhausted) {
        dnk_blocker *blocker = add_blocker(s, call->name, op_type, verdict->cause.data, verdict->remedy.data);
        if (verdict->excuse && verdict->cause_count == 1) {
            verdict->result.suspect = blocker;
            verdict->result.awaited = verdict->excuse;
        }
    }
    dnk_buffer_free(&verdict->cause);
    dnk_buffer_free(&verdict->remedy);
}

/* A value that the importer has passed through keeps what is known of it. */
static void define_outputs(survey *s, const dnk_onnx_call *call, dnk_fact result) {
    for (size_t i = 0; i < call->node->outputs.count; i++) {
        dnk_fact *fact = call->outputs[i] ? fact_of(s, call->outputs[i]) : NULL;
        if (fact && !fact->is_seen) *fact = result;
    }
}

static void visit(void *context, dnk_onnx_call *call, void (*import)(dnk_onnx_call *)) {
    survey *s = context;
    const dnk_onnx_node *node = call->node;
    if (s->fact_count == 0) seed_inputs(s);
    dnk_fact *inputs = dnk_onnx_scratch(call->scope->importer, call->input_count + 1, sizeof *inputs);
    if (!inputs || node->outputs.count == 0) return;
    bool is_readable = true;
    for (size_t i = 0; i < call->input_count; i++) {
        const dnk_fact *fact = call->inputs[i] ? fact_of(s, call->inputs[i]) : NULL;
        if (fact) inputs[i] = *fact;
        is_readable = is_readable && !inputs[i].is_opaque;
    }
    /* The import of a function, or of an If, visits the nodes inside. It gets a copy, since it may add inputs. */
    const bool may_be_function = node->domain[0] && strcmp(node->domain, DNK_ONNX_CONTRIB) != 0;
    dnk_onnx_call imported = *call;
    const bool is_known = (is_readable || may_be_function) && try_import(&imported, import);
    for (size_t i = 0; i < node->outputs.count && !is_known; i++) call->outputs[i] = dnk_graph_value(call->graph, "");
    if (dnk_onnx_failed(call->scope->importer) || (is_known && may_be_function)) return;

    dnk_verdict verdict = {.call = call, .inputs = inputs, .is_opaque = !is_known || !call->outputs[0]};
    verdict.result = (dnk_fact){.origin = find_origin(call, inputs), .is_seen = true, .is_opaque = !is_known};
    if (verdict.result.origin) judge(s, &verdict);
    define_outputs(s, call, verdict.result);
}

dnk_status dnk_qnn_find_blockers(const dnk_onnx_model *model, const dnk_onnx_size *sizes, size_t size_count,
                                 dnk_arena *arena, dnk_blocker **out, dnk_error *err) {
    dnk_blocker *of_nodes = NULL;
    *out = NULL;
    survey s = {.model = model, .arena = arena, .end = &of_nodes};
    DNK_TRY(dnk_graph_create(&s.graph, err));
    s.graph->never_runs = true;
    note_outputs(&s);
    dnk_onnx_plain plain = {
        .sizes = sizes, .size_count = size_count, .keeps_defaulted = true, .watch = {.context = &s, .around = visit}};
    dnk_status status = dnk_onnx_import_plain(model, &plain, s.graph, err);
    s.end = out;
    survey_inputs(&s, sizes, size_count);
    *s.end = of_nodes;
    if (status == DNK_UNSUPPORTED && *out) status = DNK_OK; /* An input or an output is of a kind that we lack. */
    dnk_graph_destroy(s.graph);
    dnk_map_free(&s.outputs);
    dnk_map_free(&s.declared);
    free(s.facts);
    return s.exhausted ? dnk_fail_memory(err) : status;
}
