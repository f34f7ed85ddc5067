#include "export/windows/emit.h"

#include "base/size.h"

static const dnk_emitter *const emitters[] = {
    &dnk_emitter_embedding,  &dnk_emitter_rope_angles,  &dnk_emitter_select_rows,  &dnk_emitter_rms_norm,
    &dnk_emitter_layer_norm, &dnk_emitter_activation,   &dnk_emitter_residual,     &dnk_emitter_gate,
    &dnk_emitter_linear,     &dnk_emitter_gated_linear, &dnk_emitter_split_linear, &dnk_emitter_rope,
    &dnk_emitter_attention,  &dnk_emitter_scale,        &dnk_emitter_soft_cap};

const dnk_emitter *dnk_emitter_find(const dnk_op *op) {
    for (size_t i = 0; i < DNK_COUNT_OF(emitters); i++) {
        if (emitters[i]->op == op) return emitters[i];
    }
    return NULL;
}

const dnk_edge *dnk_emit_value(dnk_builder *builder, const dnk_value *value) {
    const dnk_windows *windows = builder->windows;
    const dnk_row_table *table = windows->values[value->id].table;
    if (table) {
        const size_t index = (size_t)(table - windows->tables);
        if (!builder->lookups[index]) builder->lookups[index] = windows->layout->lookup(builder, index);
        return builder->lookups[index];
    }
    const dnk_edge **edge = &builder->edges[value->id];
    dnk_tensor vector;
    if (!*edge && value->data && dnk_value_tensor(value, &vector) && vector.dtype == DNK_F32 && vector.rank == 1) {
        *edge = dnk_canvas_reals(&builder->canvas, vector.data, vector.dims[0]);
    }
    return *edge ? *edge
                 : dnk_canvas_fail(&builder->canvas, DNK_UNSUPPORTED,
                                   "'%.200s' is neither a row for each token nor a constant vector", value->name);
}

const dnk_edge *dnk_emit_input(dnk_builder *builder, const dnk_node *node, size_t index) {
    const dnk_value *value = dnk_input(node, index);
    return value ? dnk_emit_value(builder, value) : NULL;
}
