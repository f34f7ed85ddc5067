/* Embedding and RopeAngles become tables, whose rows a layout brings in. The NPU miscomputes RoPE in an integer graph
 * when it gathers cos and sin itself. */
#include "export/windows/emit.h"

static dnk_status plan_embedding(dnk_windows *windows, const dnk_node *node, dnk_error *err) {
    const bool by_position = node->inputs[0] == windows->decoder.positions;
    if (!by_position && node->inputs[0] != windows->decoder.tokens) {
        return dnk_fail(err, DNK_UNSUPPORTED, "a static graph looks up only tokens and positions");
    }
    return dnk_windows_add_table(windows, node->outputs[0], dnk_windows_store(windows, node->inputs[1]), by_position,
                                 err);
}

/* Runs the node once, on every position. */
static dnk_status plan_rope_angles(dnk_windows *windows, const dnk_node *node, dnk_error *err) {
    dnk_arena *arena = &windows->graph->arena;
    dnk_tensor frequencies;
    if (node->inputs[0] != windows->decoder.positions || !dnk_value_tensor(node->inputs[1], &frequencies) ||
        !frequencies.data) {
        return dnk_fail(err, DNK_UNSUPPORTED,
                        "a static graph needs the tokens' own positions, and constant frequencies");
    }
    const size_t count = windows->options->contexts[windows->options->context_count - 1];
    const size_t pairs = frequencies.dims[0];
    if (2 * pairs > DNK_MAX_HEAD_SIZE) return dnk_fail(err, DNK_UNSUPPORTED, "%zu pairs overflow any head", pairs);
    int32_t *numbers = dnk_arena_alloc(arena, count, sizeof *numbers);
    float *angles = dnk_arena_alloc(arena, 2 * count, pairs * sizeof *angles);
    if (!numbers || !angles) return dnk_fail_memory(err);
    for (size_t i = 0; i < count; i++) numbers[i] = (int32_t)i;
    const dnk_tensor positions = {DNK_I32, 1, {count}, numbers, NULL};
    const dnk_tensor tables[] = {{DNK_F32, 2, {count, pairs}, angles, NULL},
                                 {DNK_F32, 2, {count, pairs}, angles + count * pairs, NULL}};
    const dnk_call call = {.attrs = node->attrs,
                           .inputs = (const dnk_tensor *[]){&positions, &frequencies},
                           .input_count = 2,
                           .outputs = (const dnk_tensor *[]){&tables[0], &tables[1]},
                           .output_count = 2};
    DNK_TRY(node->op->reference(&call, err));
    for (size_t i = 0; i < call.output_count; i++) {
        dnk_stored *stored = dnk_windows_store(windows, node->outputs[i]);
        if (!stored) return dnk_fail_memory(err);
        stored->source = (dnk_matrix){
            &dnk_layout_rows, count, pairs, {tables[i].data, dnk_tensor_bytes(&tables[i])}, .dtype = DNK_F32};
        stored->packing.format = &dnk_format_f32;
        DNK_TRY(dnk_windows_add_table(windows, node->outputs[i], stored, true, err));
    }
    return DNK_OK;
}

const dnk_emitter dnk_emitter_embedding = {&dnk_op_embedding, .plan = plan_embedding};
const dnk_emitter dnk_emitter_rope_angles = {&dnk_op_rope_angles, .plan = plan_rope_angles};
