#include <inttypes.h>

#include "ops/model/formulas.h"
#include "ops/model/shapes.h"

dnk_status dnk_expect_angles(dnk_graph *graph, const dnk_value *x, const dnk_value *cos, const dnk_value *sin,
                             size_t head_size, dnk_error *err) {
    size_t pairs = 0;
    if (!cos || !sin) return dnk_fail(err, DNK_INVALID_MODEL, "cos and sin must come together");
    DNK_TRY(dnk_expect_rows(graph, cos, "cos", &pairs, err));
    if (2 * pairs > head_size) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%zu pairs overflow a head of %zu", pairs, head_size);
    }
    const dnk_type angles = dnk_type_with_width(graph, &x->type, pairs);
    DNK_TRY(dnk_expect_type(graph, cos, "cos", &angles, err));
    return dnk_expect_type(graph, sin, "sin", &angles, err);
}

void dnk_rotate_head(float *head, const dnk_tensor *cos, const dnk_tensor *sin, size_t row, bool interleaved) {
    const size_t pairs = dnk_tensor_width(cos);
    for (size_t pair = 0; pair < pairs; pair++) {
        float *first = &head[interleaved ? 2 * pair : pair];
        float *second = first + (interleaved ? 1 : pairs);
        const double c = dnk_tensor_row(cos, row)[pair];
        const double s = dnk_tensor_row(sin, row)[pair];
        const float turned = (float)(*first * c - *second * s);
        *second = (float)(*second * c + *first * s);
        *first = turned;
    }
}

static dnk_status infer(dnk_graph *graph, dnk_node *node, dnk_error *err) {
    const dnk_rope_attrs *attrs = node->attrs;
    size_t width = 0;
    DNK_TRY(dnk_expect_rows(graph, node->inputs[0], "x", &width, err));
    if (attrs->head_size < 1 || (int64_t)width % attrs->head_size != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "heads of %" PRId64 " do not divide rows of %zu", attrs->head_size,
                        width);
    }
    node->outputs[0]->type = node->inputs[0]->type;
    return dnk_expect_angles(graph, node->inputs[0], node->inputs[1], node->inputs[2], (size_t)attrs->head_size, err);
}

static dnk_status reference(const dnk_call *call, dnk_error *err) {
    (void)err;
    const dnk_rope_attrs *attrs = call->attrs;
    const dnk_tensor *y = call->outputs[0];
    memcpy(y->data, call->inputs[0]->data, dnk_tensor_bytes(y));
    for (size_t row = 0; row < dnk_tensor_rows(y); row++) {
        for (size_t first = 0; first < dnk_tensor_width(y); first += (size_t)attrs->head_size) {
            dnk_rotate_head(dnk_tensor_row(y, row) + first, call->inputs[1], call->inputs[2], row, attrs->interleaved);
        }
    }
    return DNK_OK;
}

static const dnk_field fields[] = {
    DNK_FIELD(dnk_rope_attrs, head_size, INT), DNK_FIELD(dnk_rope_attrs, interleaved, INT), {0}};

const dnk_op dnk_op_rope = {.name = "RoPE",
                            .min_inputs = 3,
                            .max_inputs = 3,
                            .row_inputs = 7,
                            .fields = fields,
                            .attrs_size = sizeof(dnk_rope_attrs),
                            .infer = infer,
                            .reference = reference};
