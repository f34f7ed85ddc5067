/* Names, and the order in which nodes are imported: the file's, except that producers go first. */
#include "import/onnx/importer.h"

typedef enum progress { WAITING, STARTED, DONE } progress;

/* A node. Those that have started form a stack, so that a long chain in reverse order needs no recursion. */
typedef struct step {
    const dnk_onnx_node *node;
    progress progress;
    size_t next_input;
    struct step *below;
} step;

/* An initializer becomes a value when it is first read, so one that nothing reads may be of any type. */
typedef struct binding {
    dnk_value *value;
    const dnk_onnx_tensor *initializer;
    step *producer;
} binding;

void *dnk_onnx_scratch(dnk_onnx_importer *importer, size_t count, size_t item_size) {
    if (dnk_onnx_failed(importer)) return NULL;
    void *memory = dnk_arena_alloc(&importer->scratch, count, item_size);
    if (!memory) dnk_graph_fail_memory(importer->graph);
    return memory;
}

void dnk_onnx_put(dnk_onnx_importer *importer, dnk_map *map, dnk_str key, const void *value) {
    if (!value || !dnk_map_put(map, key, (void *)value)) {
        dnk_graph_fail_memory(importer->graph);
    }
}

void dnk_onnx_charge(dnk_onnx_importer *importer, size_t nodes, size_t parts) {
    importer->nodes += nodes;
    importer->parts += parts;
    const bool too_many_nodes = importer->nodes > DNK_ONNX_MAX_NODES;
    if (too_many_nodes || importer->parts > DNK_ONNX_MAX_PARTS) {
        dnk_graph_fail(importer->graph, DNK_LIMIT_EXCEEDED, "with its functions inlined, it is over the limit of %d %s",
                       too_many_nodes ? DNK_ONNX_MAX_NODES : DNK_ONNX_MAX_PARTS,
                       too_many_nodes ? "nodes" : "names and attributes");
    }
}

void dnk_onnx_scope_use(dnk_onnx_scope *scope, dnk_onnx_opsets opsets) {
    dnk_onnx_charge(scope->importer, 0, opsets.count);
    for (size_t i = 0; i < opsets.count; i++) {
        if (!opsets.items[i].domain[0]) scope->opset = opsets.items[i].version;
        if (strcmp(opsets.items[i].domain, DNK_ONNX_CONTRIB) == 0) scope->contrib_opset = opsets.items[i].version;
    }
}

static binding *find(const dnk_onnx_scope *scope, const char *name) {
    return dnk_map_get(&scope->names, dnk_str_of(name));
}

static void define(dnk_onnx_scope *scope, const char *name, binding meaning) {
    if (!name[0]) return;
    if (find(scope, name)) dnk_graph_fail(scope->importer->graph, DNK_INVALID_MODEL, "'%.200s' is defined twice", name);
    dnk_onnx_charge(scope->importer, 0, 1);
    binding *copy = dnk_onnx_scratch(scope->importer, 1, sizeof *copy);
    if (copy) *copy = meaning;
    dnk_onnx_put(scope->importer, &scope->names, dnk_str_of(name), copy);
}

void dnk_onnx_scope_define(dnk_onnx_scope *scope, const char *name, dnk_value *value) {
    define(scope, name, (binding){.value = value});
}

static void finish_step(dnk_onnx_scope *scope, step *s) {
    dnk_value **outputs = dnk_onnx_import_node(scope, s->node);
    for (size_t i = 0; outputs && i < s->node->outputs.count; i++) {
        binding *output = find(scope, s->node->outputs.items[i]);
        if (output) output->value = outputs[i];
    }
    s->progress = DONE;
}

static void import_with_producers(dnk_onnx_scope *scope, step *top) {
    dnk_onnx_importer *importer = scope->importer;
    if (++importer->depth > DNK_ONNX_MAX_NESTING) {
        dnk_graph_fail(importer->graph, DNK_LIMIT_EXCEEDED,
                       "it is over the limit of %d levels of branches and functions; a function may call itself",
                       DNK_ONNX_MAX_NESTING);
    }
    while (top && !dnk_onnx_failed(importer)) {
        top->progress = STARTED;
        if (top->next_input == top->node->inputs.count) {
            finish_step(scope, top);
            top = top->below;
            continue;
        }
        const binding *input = find(scope, top->node->inputs.items[top->next_input++]);
        if (!input || !input->producer || input->producer->progress != WAITING) continue;
        input->producer->below = top;
        top = input->producer;
    }
    importer->depth--;
}

dnk_value *dnk_onnx_scope_get(dnk_onnx_scope *scope, const char *name, const dnk_onnx_call *reader) {
    dnk_onnx_importer *importer = scope->importer;
    if (!name[0] || dnk_onnx_failed(importer)) return NULL;
    while (scope->outer && !find(scope, name)) scope = scope->outer;
    binding *found = find(scope, name);
    if (!found || (found->producer && found->producer->progress == STARTED)) {
        const char *cause = found ? "depends on its own reader: the graph has a cycle"
                                  : "is not defined by any input, initializer or node";
        if (reader) dnk_onnx_refuse(reader, DNK_INVALID_MODEL, "its input '%.150s' %s", name, cause);
        dnk_graph_fail(importer->graph, DNK_INVALID_MODEL, "output '%.150s' %s", name, cause);
        return NULL;
    }
    if (found->producer && found->producer->progress == WAITING) import_with_producers(scope, found->producer);
    if (found->initializer && !found->value) found->value = dnk_onnx_constant(importer, name, found->initializer);
    return found->value;
}

/* An initializer that has an input's name is that input's default. */
static void add_initializer(dnk_onnx_scope *scope, const dnk_onnx_tensor *tensor) {
    binding *input = find(scope, tensor->name);
    if (input && !input->initializer) {
        input->initializer = tensor;
    } else {
        define(scope, tensor->name, (binding){.initializer = tensor});
    }
}

void dnk_onnx_scope_run(dnk_onnx_scope *scope) {
    const dnk_onnx_graph *body = scope->body;
    dnk_onnx_charge(scope->importer, body->node_count, body->initializer_count + body->output_count);
    step *steps = dnk_onnx_scratch(scope->importer, body->node_count, sizeof *steps);
    if (!steps) return;
    for (size_t i = 0; i < body->initializer_count; i++) add_initializer(scope, &body->initializers[i]);
    for (size_t i = 0; i < body->node_count; i++) {
        const dnk_onnx_node *node = steps[i].node = &body->nodes[i];
        dnk_onnx_charge(scope->importer, 0, node->inputs.count + node->outputs.count + node->attribute_count);
        for (size_t j = 0; j < node->outputs.count; j++) {
            define(scope, node->outputs.items[j], (binding){.producer = &steps[i]});
        }
    }
    for (size_t i = 0; i < body->node_count; i++) {
        if (steps[i].progress == WAITING) import_with_producers(scope, &steps[i]);
    }
}

void dnk_onnx_scope_finish(dnk_onnx_scope *scope, dnk_value **outputs) {
    dnk_graph *graph = scope->importer->graph;
    dnk_onnx_scope_run(scope);
    for (size_t i = 0; i < scope->body->output_count && !dnk_onnx_failed(scope->importer); i++) {
        const dnk_onnx_value *declared = &scope->body->outputs[i];
        outputs[i] = dnk_onnx_scope_get(scope, declared->name, NULL);
        const char *kind = dnk_onnx_four_bit(scope->importer, outputs[i]) ? "a 4-bit tensor" : declared->kind;
        if (kind) {
            dnk_graph_fail(graph, DNK_UNSUPPORTED, "output '%.150s' is %s, which is not supported", declared->name,
                           kind);
        }
        if (!outputs[i]) dnk_graph_fail(graph, DNK_INVALID_MODEL, "output '%.150s' has no value", declared->name);
    }
    dnk_map_free(&scope->names);
}

dnk_value **dnk_onnx_import_graph(dnk_onnx_importer *importer, dnk_value *const *inputs) {
    const dnk_onnx_graph *body = &importer->model->graph;
    dnk_onnx_scope scope = {.importer = importer, .body = body};
    dnk_value **outputs = dnk_graph_alloc(importer->graph, body->output_count, sizeof *outputs);
    dnk_onnx_scope_use(&scope, importer->model->opsets);
    dnk_onnx_index_functions(importer);
    for (size_t i = 0; i < body->input_count; i++) dnk_onnx_scope_define(&scope, body->inputs[i].name, inputs[i]);
    dnk_onnx_scope_finish(&scope, outputs);
    dnk_map_free(&importer->functions);
    dnk_map_free(&importer->constants);
    dnk_map_free(&importer->four_bit);
    dnk_arena_free(&importer->scratch);
    return dnk_onnx_failed(importer) ? NULL : outputs;
}
