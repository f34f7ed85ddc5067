#include "backend/layers.h"

#include "graph/decoder.h"
#include "ops/model.h"

static bool comes_from(const dnk_value *value, const dnk_op *op) {
    return value && value->producer && value->producer->op == op;
}

/* Whether `value` is computed, or looked up, from the positions alone. */
static bool is_angle(const dnk_value *value, const dnk_value *positions) {
    return (comes_from(value, &dnk_op_rope_angles) || comes_from(value, &dnk_op_embedding)) &&
           dnk_input(value->producer, 0) == positions;
}

/* Whether this input of the node, if it depends on positions directly, does so only to turn a query or a key. */
static bool only_turns(const dnk_node *node, size_t index, const dnk_value *positions) {
    const dnk_value *value = dnk_input(node, index);
    const bool attends = node->op == &dnk_op_attention;
    if (value == positions) return is_angle(node->outputs[0], positions);
    if (is_angle(value, positions)) return attends ? index >= DNK_ATTENTION_COS : node->op == &dnk_op_rope && index > 0;
    return !comes_from(value, &dnk_op_rope) || (attends && index <= DNK_ATTENTION_K);
}

static bool learn_angles(const dnk_value *cos, const dnk_value *sin, const dnk_value *positions, dnk_layer *layer) {
    if (!is_angle(cos, positions) || !is_angle(sin, positions) || cos->producer->op != sin->producer->op) return false;
    const dnk_node *source = cos->producer;
    if (source->op == &dnk_op_embedding) {
        layer->frequencies = NULL;
        layer->cos = dnk_input(source, 1)->matrix;
        layer->sin = dnk_input(sin->producer, 1)->matrix;
        layer->pairs = layer->cos->depth;
        return true;
    }
    dnk_tensor frequencies;
    if (cos != source->outputs[0] || sin != source->outputs[1]) return false;
    if (!dnk_value_tensor(dnk_input(source, 1), &frequencies) || !frequencies.data) return false;
    layer->frequencies = frequencies.data;
    layer->pairs = frequencies.dims[0];
    return true;
}

/* False unless the keys are turned at most once, by angles that the layer can describe. */
static bool learn_rotation(const dnk_node *attention, const dnk_value *positions, dnk_layer *layer) {
    const dnk_value *keys = dnk_input(attention, DNK_ATTENTION_K);
    const dnk_value *cos = dnk_input(attention, DNK_ATTENTION_COS);
    if (comes_from(keys, &dnk_op_rope)) {
        const dnk_rope_attrs *attrs = keys->producer->attrs;
        layer->interleaved = attrs->interleaved;
        return !cos && (size_t)attrs->head_size == layer->head_size &&
               learn_angles(dnk_input(keys->producer, 1), dnk_input(keys->producer, 2), positions, layer);
    }
    layer->interleaved = ((const dnk_attention_attrs *)attention->attrs)->interleaved;
    return !cos || learn_angles(cos, dnk_input(attention, DNK_ATTENTION_SIN), positions, layer);
}

dnk_status dnk_program_learn_layers(dnk_program *program, dnk_graph *graph, dnk_error *err) {
    dnk_decoder decoder;
    DNK_TRY(dnk_decoder_find(graph, &decoder, err));
    dnk_layer *layers = dnk_arena_alloc(&graph->arena, graph->slot_count, sizeof *layers);
    if (!layers) return dnk_fail_memory(err);
    for (size_t i = 0; i < graph->slot_count; i++) {
        layers[i] = (dnk_layer){
            .heads = graph->slots[i].heads, .head_size = graph->slots[i].head_size, .window = graph->slots[i].window};
    }
    bool movable = decoder.past_symbol == SIZE_MAX && program->backend->read_cache && program->backend->write_cache;
    for (const dnk_node *node = graph->first; node && movable; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) movable = movable && only_turns(node, i, decoder.positions);
        if (!movable || !node->op->has_state) continue;
        movable = node->op == &dnk_op_attention &&
                  learn_rotation(node, decoder.positions, &layers[((const dnk_attention_attrs *)node->attrs)->slot]);
    }
    program->layers = layers;
    program->layer_count = graph->slot_count;
    program->movable = movable;
    return DNK_OK;
}
