/* Log. After ReduceSum(Exp(x)), as in a written-out LogSoftmax, the three become one reduction: the sum, once rounded,
 * has lost the terms that make up a log-probability near 0. */
#include "import/onnx/expand/build.h"

dnk_status dnk_expand_log(dnk_composite *node, dnk_error *err) {
    (void)err;
    const dnk_node *sum = dnk_made_by(node->inputs[0], &dnk_op_reduce_sum);
    const dnk_node *terms = dnk_made_by(dnk_input(sum, 0), &dnk_op_exp);
    if (sum && terms) {
        dnk_result_set(node, 0,
                       DNK_FOLD(node->graph, &dnk_op_reduce_log_sum_exp, node->name, sum->attrs, dnk_input(terms, 0),
                                dnk_input(sum, 1)));
    } else {
        dnk_result_set(node, 0, DNK_EMIT(node, log, node->inputs[0]));
    }
    return DNK_OK;
}
