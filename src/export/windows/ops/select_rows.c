/* A static graph computes every row, and the host picks those that are wanted. */
#include "export/windows/emit.h"

static void emit(dnk_builder *builder, const dnk_node *node) {
    dnk_emit_result(builder, node, 0, dnk_emit_input(builder, node, 0));
}

const dnk_emitter dnk_emitter_select_rows = {&dnk_op_select_rows, .emit = emit};
