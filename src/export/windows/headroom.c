/* Gemma 3's residuals pass 65,504, the largest value of the NPU's fp16. Only norms read them, and only norms and the
 * embedding's Scale write them. So a graph can carry them at a fraction of their size, with no node added and no change
 * in its results: the writers' constants take that fraction, and the readers' epsilons its square. */
#include <math.h>

#include "export/windows/emit.h"

#define ROOM 32768.0F

/* Residuals of two million then fit, and an embedding's values stay clear of fp16's subnormals. */
#define LEAST_LEVEL 0x1p-5F

static bool is_residual(const dnk_windows *windows, const dnk_value *value) {
    return value && windows->values[value->id].residual;
}

static void mark(dnk_windows *windows, const dnk_value *value) {
    windows->values[value->id].residual = true;
}

static void mark_residuals(dnk_windows *windows) {
    for (const dnk_node *node = windows->graph->last; node; node = node->previous) {
        const bool adds = node->op == &dnk_op_residual;
        if (adds) mark(windows, node->outputs[0]);
        if (adds) mark(windows, node->inputs[1]);
        if (adds || (node->op == &dnk_op_select_rows && is_residual(windows, node->outputs[0]))) {
            mark(windows, node->inputs[0]);
        }
    }
    for (const dnk_node *node = windows->graph->first; node; node = node->next) {
        if (node->op == &dnk_op_select_rows && is_residual(windows, node->inputs[0])) mark(windows, node->outputs[0]);
    }
}

static bool can_read(const dnk_node *node, size_t index) {
    if (node->op == &dnk_op_residual || node->op == &dnk_op_select_rows) return true;
    if (node->op == &dnk_op_rms_norm) return index == 0;
    return node->op->matrix_inputs && index == DNK_LINEAR_X && dnk_input(node, DNK_LINEAR_GAIN);
}

/* The most that a node adds to an element of the residuals. Infinity if it cannot write them at another size. */
static float bound_of(const dnk_node *node) {
    if (node->op == &dnk_op_residual || node->op == &dnk_op_select_rows || node->op == &dnk_op_scale) return 0;
    dnk_tensor gain;
    if (node->op != &dnk_op_rms_norm || !dnk_value_tensor(node->inputs[1], &gain) || !gain.data) return INFINITY;
    float largest = 0;
    for (size_t i = 0; i < gain.dims[0]; i++) {
        float value = 0;
        dnk_floats_load(gain.dtype, gain.data, i, 1, &value);
        largest = fmaxf(largest, fabsf(value));
    }
    return largest * sqrtf((float)gain.dims[0]);
}

void dnk_windows_plan_headroom(dnk_windows *windows) {
    mark_residuals(windows);
    float bound = is_residual(windows, windows->decoder.logits) ? INFINITY : 0;
    for (const dnk_node *node = windows->graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            const dnk_value *input = node->inputs[i];
            if (is_residual(windows, input)) bound += input->producer && can_read(node, i) ? 0 : INFINITY;
        }
        for (size_t i = 0; i < node->output_count; i++) {
            if (is_residual(windows, node->outputs[i])) bound += bound_of(node);
        }
    }
    windows->residual_level = 1;
    while (isfinite(bound) && bound * windows->residual_level > ROOM && windows->residual_level > LEAST_LEVEL) {
        windows->residual_level /= 2;
    }
}

float dnk_emit_level(const dnk_builder *builder, const dnk_value *value) {
    return is_residual(builder->windows, value) ? builder->windows->residual_level : 1;
}
