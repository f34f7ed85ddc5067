/* Cuts a step into stages. A cut falls only where one activation is alive, which in a transformer is the residual. */
#include <stdio.h>
#include <stdlib.h>

#include "export/windows/emit.h"

/* A context binary holds a graph of under 2 GiB, code included. */
#define STAGE_BYTES (UINT64_C(1800) << 20)

/* The nodes from `first` up to `end`. The activation at either cut is NULL at an end of the graph. */
typedef struct piece {
    const dnk_node *first, *end;
    const dnk_value *taken, *given;
    size_t number;
} piece;

/* ---- Cutting ---- */

static bool is_activation(const dnk_windows *windows, const dnk_value *value) {
    return value && value->producer && !windows->values[value->id].table;
}

/* The NPU holds floats, and so the scales, as F16. */
static uint64_t compiled_bytes(const dnk_windows *windows, const dnk_node *node) {
    uint64_t bytes = 0;
    for (size_t i = 0; dnk_emitter_find(node->op)->emit && i < node->input_count; i++) {
        const dnk_stored *stored = node->inputs[i] ? windows->values[node->inputs[i]->id].stored : NULL;
        if (!stored || !node->inputs[i]->matrix) continue;
        const bool halved = !stored->bits && stored->matrix.dtype == DNK_F32;
        bytes += stored->data.size / (halved ? 2 : 1) + stored->scales.size + stored->zeros.size;
    }
    return bytes;
}

/* Follows which activations are alive. `unread` counts each one's readers that are still to come. */
typedef struct liveness {
    size_t *unread;
    size_t alive;
} liveness;

static void pass_over(const dnk_windows *windows, const dnk_node *node, liveness *live) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (is_activation(windows, node->inputs[i])) live->alive -= --live->unread[node->inputs[i]->id] == 0;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (!is_activation(windows, node->outputs[i])) continue;
        live->unread[node->outputs[i]->id] = node->outputs[i]->uses;
        live->alive += node->outputs[i]->uses > 0;
    }
}

/* Extends the piece to the last cut within the limit or, if there is none, to the first beyond it. */
static void find_end(const dnk_windows *windows, uint64_t limit, liveness *live, piece *p) {
    uint64_t bytes = 0;
    p->end = NULL;
    p->given = NULL;
    if (p->taken) live->unread[p->taken->id] = p->taken->uses;
    live->alive = p->taken != NULL;
    for (const dnk_node *node = p->first; node; node = node->next) {
        bytes += compiled_bytes(windows, node);
        if (bytes > limit && p->given) return;
        pass_over(windows, node, live);
        const dnk_value *result = node->outputs[0];
        const bool is_cut = live->alive == 1 && is_activation(windows, result) && live->unread[result->id] > 0;
        if (!is_cut || !node->next || node->op == &dnk_op_select_rows || bytes == 0) continue;
        if (node->next->op == &dnk_op_soft_cap) continue; /* The head's stage keeps it, and so stays the last. */
        p->end = node->next;
        p->given = result;
    }
    p->end = NULL;
    p->given = NULL;
}

/* ---- Writing ---- */

static void emit_piece(dnk_builder *builder, const piece *p, size_t *node_number, dnk_edge *carried) {
    const dnk_windows *windows = builder->windows;
    dnk_canvas *canvas = &builder->canvas;
    if (p->taken) {
        const char *name = dnk_canvas_text(canvas, "hidden_%zu", p->number);
        builder->edges[p->taken->id] = dnk_canvas_input(canvas, name, DNK_F32, carried->shape, carried->grid);
    }
    builder->stage->is_head = p->taken && !p->given;
    for (const dnk_node *node = p->first; node != p->end; node = node->next) {
        const dnk_emitter *emitter = dnk_emitter_find(node->op);
        dnk_canvas_scope(canvas, (*node_number)++, node->op->name);
        if (emitter->emit && canvas->status == DNK_OK) emitter->emit(builder, node);
        if (node->op->has_state) builder->stage->is_head = false;
    }
    const dnk_edge *result = dnk_emit_value(builder, p->given ? p->given : windows->decoder.logits);
    *carried = *result;
    if (p->given) {
        dnk_canvas_output(canvas, dnk_canvas_text(canvas, "hidden_%zu", p->number + 1), result);
    } else {
        windows->layout->logits(builder, result);
    }
}

dnk_status dnk_windows_write_step(dnk_windows *windows, dnk_step_shape step, dnk_error *err) {
    if (windows->layout->lead) DNK_TRY(windows->layout->lead(windows, step, err));
    uint64_t limit = windows->options->stage_bytes ? windows->options->stage_bytes : STAGE_BYTES;
    if (windows->mode == DNK_CANVAS_MEASURING) limit = UINT64_MAX;
    liveness live = {calloc(windows->graph->value_count, sizeof *live.unread), 0};
    dnk_status status = live.unread ? DNK_OK : dnk_fail_memory(err);
    size_t node_number = 0;
    dnk_edge carried = {0};
    for (piece p = {.first = windows->graph->first}; p.first && status == DNK_OK;) {
        find_end(windows, limit, &live, &p);
        char suffix[32] = "";
        if (p.taken || p.given) snprintf(suffix, sizeof suffix, "_part%zu", p.number + 1);
        dnk_builder builder;
        status = dnk_builder_begin(windows, step, suffix, &builder, err);
        if (status == DNK_OK) emit_piece(&builder, &p, &node_number, &carried);
        status = dnk_builder_end(&builder, status, err);
        p = (piece){.first = p.end, .taken = p.given, .number = p.number + 1};
    }
    free(live.unread);
    return status;
}
