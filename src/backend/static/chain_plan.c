/* Wires a chain's stages by name, and checks what their files declare against each other and the manifest. */
#include "backend/static/link.h"

#include "base/map.h"
#include "base/size.h"

typedef struct planner {
    dnk_chain *chain;
    const dnk_pipeline *pipeline;
    dnk_arena *arena;
    dnk_map names;    /* To dnk_chain_wire: what a stage's input of that name reads. */
    dnk_map pasts;    /* To a layer's element of the program's cache_types, */
    dnk_map presents; /* which gives its index. */
    dnk_error *err;
} planner;

static dnk_tensor shape_of(size_t rank, size_t a, size_t b, size_t c, size_t d) {
    return (dnk_tensor){.rank = rank, .dims = {a, b, c, d}};
}

dnk_strip dnk_static_strip(const dnk_chain *chain, size_t index, bool present) {
    const dnk_flavour_rules *flavour = chain->program->flavour;
    const dnk_pipeline_layer *layer = &chain->program->pipeline->layers[index / DNK_SIDES];
    const bool keys = index % DNK_SIDES == DNK_KEYS;
    const dnk_wire_end *end = keys ? &layer->keys_in : &layer->values_in;
    const size_t past = dnk_pipeline_past(chain->program->pipeline, layer->span, chain->context);
    dnk_strip strip = {{.scale = end->scale, .zero = end->zero},
                       .heads = layer->heads,
                       .length = past - (flavour->past_leaves_room ? chain->size : 0),
                       .head_size = layer->head_size,
                       .transposed = keys && flavour->keys_transposed};
    if (present && flavour->returns_rows) strip.length = chain->size;
    dnk_tensor *view = &strip.wire.tensor.view;
    *view = shape_of(4, 1, 1, strip.head_size, strip.head_size);
    view->dtype = chain->program->cache_types[index];
    view->dims[flavour->heads_first ? 0 : 1] = strip.heads;
    view->dims[strip.transposed ? 3 : 2] = strip.length;
    return strip;
}

static dnk_status refuse_shape(const planner *p, const dnk_graph_port *port, dnk_tensor needed) {
    needed.dtype = port->form.dtype;
    return dnk_fail(p->err, DNK_INVALID_MODEL,
                    "'%.100s' is %s, but the manifest, with a context of %zu and a window of %zu, needs %s", port->name,
                    dnk_form_print(&port->form).text, p->chain->context, p->pipeline->window,
                    dnk_form_print(&needed).text);
}

static dnk_status add_wire(planner *p, const char *name, dnk_chain_wire model, dnk_chain_wire **out) {
    model.wire.tensor.view = model.port.form;
    model.next = p->chain->wires;
    *out = dnk_arena_copy(p->arena, &model, 1, sizeof model);
    if (!*out || !dnk_map_put(&p->names, dnk_str_of(name), *out)) return dnk_fail_memory(p->err);
    p->chain->wires = *out;
    return DNK_OK;
}

static dnk_status need_reals(const planner *p, const dnk_wire_end *end, dnk_wire *wire) {
    wire->scale = end->scale;
    wire->zero = end->zero;
    if (dnk_wire_holds_reals(wire)) return DNK_OK;
    return dnk_fail(p->err, DNK_INVALID_MODEL, "'%.100s' is %s, but must be floats, or 8 or 16 bits with a scale",
                    end->name, dnk_dtype_name(wire->tensor.view.dtype));
}

/* ---- The cache ---- */

static dnk_status wire_cache(planner *p, const dnk_graph_port *port, const char *name, dnk_dtype *type, bool present,
                             dnk_chain_wire **out) {
    const size_t index = (size_t)(type - p->chain->program->cache_types);
    if (*type == DNK_DTYPE_COUNT) *type = port->form.dtype;
    if (*type != port->form.dtype) {
        return dnk_fail(p->err, DNK_INVALID_MODEL, "'%.100s' is %s, but that cache is %s elsewhere", port->name,
                        dnk_dtype_name(port->form.dtype), dnk_dtype_name(*type));
    }
    const dnk_strip strip = dnk_static_strip(p->chain, index, present);
    const dnk_tensor needed = strip.wire.tensor.view;
    const size_t length = port->form.rank == 4 ? port->form.dims[strip.transposed ? 3 : 2] : DNK_OPEN_DIM;
    const bool leaves_room = !present && p->chain->program->flavour->past_leaves_room;
    if (leaves_room && length != DNK_OPEN_DIM && length != strip.length) {
        return dnk_fail(p->err, DNK_INVALID_MODEL,
                        "'%.100s' is %s, which with steps of %zu is a context of %zu, but the manifest has %zu",
                        port->name, dnk_form_print(&port->form).text, p->chain->size, length + p->chain->size,
                        p->chain->context);
    }
    if (!dnk_graph_port_takes(port, &needed)) return refuse_shape(p, port, needed);
    const dnk_chain_wire model = {present ? DNK_FROM_PRESENT : DNK_FROM_PAST, index,
                                  .port = {port->name, needed, true, true}};
    return add_wire(p, name, model, out);
}

static dnk_status list_cache(planner *p) {
    for (size_t i = 0; i < p->pipeline->layer_count; i++) {
        const dnk_pipeline_layer *layer = &p->pipeline->layers[i];
        dnk_dtype *types = &p->chain->program->cache_types[i * DNK_SIDES];
        if (!dnk_map_put(&p->pasts, dnk_str_of(layer->keys_in.name), &types[DNK_KEYS]) ||
            !dnk_map_put(&p->pasts, dnk_str_of(layer->values_in.name), &types[DNK_VALUES]) ||
            !dnk_map_put(&p->presents, dnk_str_of(layer->keys_out), &types[DNK_KEYS]) ||
            !dnk_map_put(&p->presents, dnk_str_of(layer->values_out), &types[DNK_VALUES])) {
            return dnk_fail_memory(p->err);
        }
    }
    return DNK_OK;
}

static dnk_status check_cache_is_whole(const planner *p) {
    for (size_t i = 0; i < p->pipeline->layer_count; i++) {
        const dnk_pipeline_layer *layer = &p->pipeline->layers[i];
        const char *const names[] = {layer->keys_in.name, layer->values_in.name, layer->keys_out, layer->values_out};
        for (size_t j = 0; j < DNK_COUNT_OF(names); j++) {
            const dnk_chain_wire *wire = dnk_map_get(&p->names, dnk_str_of(names[j]));
            if (wire && wire->source == (j < DNK_SIDES ? DNK_FROM_PAST : DNK_FROM_PRESENT) &&
                wire->index == i * DNK_SIDES + j % DNK_SIDES && !wire->from_head) {
                continue;
            }
            return dnk_fail(p->err, DNK_INVALID_MODEL, "no stage ahead of the head %s '%.100s', of layer %zu's cache",
                            j < DNK_SIDES ? "takes" : "gives", names[j], i);
        }
    }
    return DNK_OK;
}

/* ---- What the host fills ---- */

static bool same_but_for_ones(const dnk_tensor *a, const dnk_tensor *b) {
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->dims[i] == 1) i++;
        while (j < b->rank && b->dims[j] == 1) j++;
        if (i == a->rank || j == b->rank) return i == a->rank && j == b->rank;
        if (a->dims[i] != b->dims[j]) return false;
    }
}

/* Graphs differ in their axes of size 1. Open sizes are taken from `needed`, counting from the last axis. */
static dnk_status wire_host(planner *p, const dnk_graph_port *port, dnk_tensor needed, dnk_chain_wire **out) {
    dnk_tensor form = port->has_shape ? port->form : needed;
    form.dtype = port->form.dtype;
    for (size_t back = 1; back <= form.rank; back++) {
        size_t *size = &form.dims[form.rank - back];
        if (*size == DNK_OPEN_DIM) *size = back <= needed.rank ? needed.dims[needed.rank - back] : 1;
    }
    if (!same_but_for_ones(&form, &needed)) return refuse_shape(p, port, needed);
    return add_wire(p, port->name, (dnk_chain_wire){DNK_FROM_HOST, .port = {port->name, form, true, true}}, out);
}

static dnk_tensor shape_of_role(const dnk_chain *chain, dnk_role role) {
    switch (role) {
    case DNK_ROLE_MASK: return shape_of(2, 1, chain->context, 0, 0);
    case DNK_ROLE_PAST_LENGTH: return shape_of(2, 1, 1, 0, 0);
    case DNK_ROLE_TOTAL_LENGTH: return shape_of(1, 1, 0, 0, 0);
    default: return shape_of(2, 1, chain->size, 0, 0);
    }
}

static bool is_named(const dnk_wire_end *end, const char *name) {
    return end->name && strcmp(end->name, name) == 0;
}

static dnk_status wire_new_input(planner *p, const dnk_graph_port *port, dnk_chain_wire **out) {
    dnk_chain *chain = p->chain;
    for (dnk_role role = 0; role < DNK_ROLE_LOGITS; role++) {
        if (!is_named(&p->pipeline->roles[role], port->name)) continue;
        DNK_TRY(wire_host(p, port, shape_of_role(chain, role), out));
        chain->roles[role] = &(*out)->wire;
        return DNK_OK;
    }
    for (size_t i = 0; i < p->pipeline->bias_count; i++) {
        const dnk_bias *bias = &p->pipeline->biases[i];
        if (!is_named(&bias->input, port->name)) continue;
        const size_t past = dnk_pipeline_past(p->pipeline, bias->span, chain->context);
        DNK_TRY(wire_host(p, port, shape_of(4, 1, 1, chain->size, past + chain->size), out));
        chain->biases[i] = &(*out)->wire;
        return need_reals(p, &bias->input, chain->biases[i]);
    }
    for (size_t i = 0; i < p->pipeline->lookup_count; i++) {
        const dnk_lookup *lookup = &p->pipeline->lookups[i];
        if (!is_named(&lookup->input, port->name)) continue;
        DNK_TRY(wire_host(p, port, shape_of(3, 1, chain->size, lookup->table.depth, 0), out));
        chain->lookups[i] = &(*out)->wire;
        return need_reals(p, &lookup->input, chain->lookups[i]);
    }
    return dnk_fail(p->err, DNK_INVALID_MODEL,
                    "input '%.100s' comes neither from the host nor from an earlier stage; stages run in the "
                    "order in which the manifest has them",
                    port->name);
}

/* ---- Stages ---- */

static dnk_status wire_input(planner *p, const dnk_graph_port *port, dnk_chain_wire **out) {
    *out = dnk_map_get(&p->names, dnk_str_of(port->name));
    if (!*out) {
        dnk_dtype *type = dnk_map_get(&p->pasts, dnk_str_of(port->name));
        return type ? wire_cache(p, port, port->name, type, false, out) : wire_new_input(p, port, out);
    }
    const dnk_graph_port *given = &(*out)->port;
    if (given->form.dtype == port->form.dtype && (!given->has_shape || dnk_graph_port_takes(port, &given->form))) {
        return DNK_OK;
    }
    return dnk_fail(p->err, DNK_INVALID_MODEL, "input '%.100s' is %s, but an earlier stage has it as %s", port->name,
                    dnk_form_print(&port->form).text, dnk_form_print(&given->form).text);
}

static dnk_status wire_output(planner *p, const dnk_stage *stage, const dnk_graph_port *port, dnk_chain_wire **out) {
    const char *name = port->name;
    for (size_t i = 0; i < stage->forward_count; i++) {
        if (strcmp(stage->forwards[i].key, port->name) == 0) name = stage->forwards[i].value;
    }
    dnk_dtype *type = dnk_map_get(&p->presents, dnk_str_of(name));
    if (type) return wire_cache(p, port, name, type, true, out);
    return add_wire(p, name, (dnk_chain_wire){DNK_FROM_STAGE, .port = *port}, out);
}

static bool reserve_side(planner *p, const dnk_graph_port *ports, size_t count, dnk_link_side *side) {
    side->arguments = (dnk_ort_arguments){dnk_arena_alloc(p->arena, count, sizeof(const char *)),
                                          dnk_arena_alloc(p->arena, count, sizeof(dnk_ort_tensor *)), count};
    side->wires = dnk_arena_alloc(p->arena, count, sizeof(dnk_chain_wire *));
    if (!side->arguments.names || !side->arguments.tensors || !side->wires) return false;
    for (size_t i = 0; i < count; i++) side->arguments.names[i] = ports[i].name;
    return true;
}

static dnk_status wire_stage(planner *p, const dnk_stage *stage, dnk_link *link) {
    const dnk_graph_file *file = &link->stage->file;
    if (!reserve_side(p, file->inputs, file->input_count, &link->inputs) ||
        !reserve_side(p, file->outputs, file->output_count, &link->outputs)) {
        return dnk_fail_memory(p->err);
    }
    /* The cache goes first, since a wrong context shows most plainly in its shape. */
    for (size_t i = 0; i < file->input_count; i++) {
        if (!dnk_map_get(&p->pasts, dnk_str_of(file->inputs[i].name))) continue;
        DNK_TRY(wire_input(p, &file->inputs[i], &link->inputs.wires[i]));
    }
    link->is_head = stage->is_head;
    for (size_t i = 0; i < file->input_count; i++) {
        DNK_TRY(wire_input(p, &file->inputs[i], &link->inputs.wires[i]));
        if (link->inputs.wires[i]->from_head) link->is_head = true;
    }
    for (size_t i = 0; i < file->output_count; i++) {
        DNK_TRY(wire_output(p, stage, &file->outputs[i], &link->outputs.wires[i]));
        link->outputs.wires[i]->from_head = link->is_head;
    }
    return DNK_OK;
}

static dnk_status wire_logits(planner *p) {
    dnk_chain *chain = p->chain;
    const dnk_wire_end *end = &p->pipeline->roles[DNK_ROLE_LOGITS];
    dnk_chain_wire *wire = end->name ? dnk_map_get(&p->names, dnk_str_of(end->name)) : NULL;
    if (!wire || wire->source != DNK_FROM_STAGE) {
        return dnk_fail(p->err, DNK_INVALID_MODEL, "no stage gives the logits, '%.100s'", end->name ? end->name : "");
    }
    const dnk_tensor *form = &wire->port.form;
    const bool one_row = wire->port.has_shape && (form->rank < 2 || form->dims[form->rank - 2] == 1);
    chain->logit_rows = one_row ? 1 : chain->size;
    const dnk_tensor needed = shape_of(3, 1, chain->logit_rows, p->pipeline->vocabulary, 0);
    if (wire->port.fixed && !same_but_for_ones(form, &needed)) return refuse_shape(p, &wire->port, needed);
    chain->roles[DNK_ROLE_LOGITS] = &wire->wire;
    return need_reals(p, end, &wire->wire);
}

static dnk_status wire_stages(planner *p, dnk_phase phase) {
    dnk_chain *chain = p->chain;
    for (size_t i = 0; i < p->pipeline->stage_count; i++) {
        const dnk_stage *stage = &p->pipeline->stages[i];
        if (stage->context != chain->context || !(phase == DNK_PHASE_PROMPT ? stage->on_prompt : stage->on_token)) {
            continue;
        }
        dnk_link *link = &chain->links[chain->link_count++];
        link->stage = &chain->program->stages[i];
        const dnk_status status = wire_stage(p, stage, link);
        DNK_TRY(dnk_annotate(p->err, status, "%s", link->stage->file.path));
    }
    return DNK_OK;
}

static dnk_status check_chain(planner *p) {
    dnk_chain *chain = p->chain;
    const dnk_flavour_rules *flavour = chain->program->flavour;
    if (chain->link_count == 0) return dnk_fail(p->err, DNK_INVALID_MODEL, "there is no stage");
    DNK_TRY(wire_logits(p));
    DNK_TRY(check_cache_is_whole(p));
    for (size_t i = 0; chain->fresh && i < p->pipeline->layer_count * DNK_SIDES; i++) {
        chain->fresh[i] = dnk_static_strip(chain, i, true);
    }
    return flavour->check ? flavour->check(p->pipeline, chain, p->err) : DNK_OK;
}

dnk_status dnk_chain_plan(dnk_static_program *program, size_t context, dnk_phase phase, dnk_chain *out,
                          dnk_error *err) {
    const dnk_pipeline *pipeline = program->pipeline;
    dnk_arena *arena = &program->arena;
    *out = (dnk_chain){.size = phase == DNK_PHASE_PROMPT ? pipeline->window : 1,
                       .context = context,
                       .lookups = dnk_arena_alloc(arena, pipeline->lookup_count, sizeof(dnk_wire *)),
                       .program = program,
                       .links = dnk_arena_alloc(arena, pipeline->stage_count, sizeof(dnk_link))};
    const bool has_fresh = program->flavour->returns_rows;
    if (has_fresh) out->fresh = dnk_arena_alloc(arena, pipeline->layer_count, DNK_SIDES * sizeof(dnk_strip));
    if (!out->lookups || !out->links || (has_fresh && !out->fresh)) return dnk_fail_memory(err);

    planner p = {.chain = out, .pipeline = pipeline, .arena = arena, .err = err};
    dnk_status status = list_cache(&p);
    if (status == DNK_OK) status = wire_stages(&p, phase);
    if (status == DNK_OK) {
        status = check_chain(&p);
        status = dnk_annotate(err, status, "the %s stages for a context of %zu",
                              phase == DNK_PHASE_PROMPT ? "prompt's" : "token's", context);
    }
    dnk_map_free(&p.names);
    dnk_map_free(&p.pasts);
    dnk_map_free(&p.presents);
    return status;
}
