/* Looks rows up in any form of the weights file. The rows are gathered before they are decoded, so a step reads no more
 * of a table than it needs, and a tied embedding uses the head's own bytes. */
#include "export/layouts/cpu_stages.h"

#include "tensor/nbits.h"

/* The two axes of `indices` take the place of `axis`. */
static const dnk_edge *gather(dnk_canvas *canvas, const dnk_edge *data, size_t axis, const dnk_edge *indices) {
    dnk_operation operation = {"Gather", .inputs = {data, indices}, .attributes = {DNK_INT_ATTRIBUTE("axis", axis)}};
    for (size_t i = 0; i < data->shape.rank; i++) {
        const dnk_shape part = i == axis ? indices->shape : DNK_SHAPE(data->shape.dims[i]);
        for (size_t j = 0; j < part.rank; j++) operation.shape.dims[operation.shape.rank++] = part.dims[j];
    }
    return dnk_canvas_raw(canvas, &operation, data->dtype);
}

static const dnk_edge *gather_reals(dnk_canvas *canvas, const dnk_edge *data, size_t axis, const dnk_edge *indices) {
    return dnk_canvas_cast(canvas, gather(canvas, data, axis, indices), DNK_F32);
}

/* Rows of packed codes, as floats. Codes of 4 bits get a last axis of 2. */
static const dnk_edge *gather_codes(dnk_canvas *canvas, const dnk_edge *data, size_t bits, const dnk_edge *indices) {
    if (bits == 8) return gather_reals(canvas, data, 0, indices);
    uint8_t halves[UINT8_MAX + 1][2];
    for (size_t byte = 0; byte <= UINT8_MAX; byte++) {
        halves[byte][0] = byte & 15;
        halves[byte][1] = (uint8_t)(byte >> 4);
    }
    const dnk_edge *bytes = dnk_canvas_cast(canvas, gather(canvas, data, 0, indices), DNK_I32);
    return gather_reals(canvas, dnk_canvas_constant(canvas, DNK_U8, DNK_SHAPE(UINT8_MAX + 1, 2), halves), 0, bytes);
}

static const dnk_edge *block_rows(dnk_canvas *canvas, const dnk_stored *stored, dnk_weight_edges weights,
                                  const dnk_edge *indices) {
    const size_t blocks = stored->matrix.depth / stored->matrix.group;
    const dnk_shape per_block = DNK_SHAPE(1, DNK_ANY_STEP, blocks, 1);
    const dnk_edge *zeros = NULL;
    if (weights.zeros) {
        const size_t count = weights.zeros->shape.dims[1] * 8 / stored->bits;
        zeros = gather_codes(canvas, weights.zeros, stored->bits, indices);
        zeros = dnk_canvas_slice(canvas, dnk_canvas_reshape(canvas, zeros, DNK_SHAPE(1, DNK_ANY_STEP, count, 1)), 2, 0,
                                 blocks);
    } else {
        const float middle = (float)(1U << (stored->bits - 1));
        zeros = dnk_canvas_reals(canvas, &middle, 1);
    }
    const dnk_edge *codes = gather_codes(canvas, weights.data, stored->bits, indices);
    codes = dnk_canvas_reshape(canvas, codes, DNK_SHAPE(1, DNK_ANY_STEP, blocks, stored->matrix.group));
    const dnk_edge *scales = dnk_canvas_reshape(canvas, gather(canvas, weights.scales, 0, indices), per_block);
    return dnk_canvas_binary(canvas, "Mul", dnk_canvas_binary(canvas, "Sub", codes, zeros), scales);
}

static const dnk_edge *column_rows(dnk_canvas *canvas, dnk_weight_edges weights, const dnk_edge *indices) {
    const dnk_edge *columns = gather_reals(canvas, weights.data, 1, indices); /* [depth,1,S] */
    if (weights.scales) columns = dnk_canvas_binary(canvas, "Mul", columns, gather(canvas, weights.scales, 0, indices));
    return dnk_canvas_swap_axes(canvas, columns, 0, 2);
}

const dnk_edge *dnk_layout_table_rows(dnk_builder *builder, const dnk_stored *stored, const dnk_edge *indices) {
    dnk_canvas *canvas = &builder->canvas;
    const dnk_weight_edges weights = dnk_builder_weights(builder, stored);
    const dnk_layout *layout = stored->matrix.layout;
    if (layout == &dnk_layout_rows) return gather_reals(canvas, weights.data, 0, indices);
    const dnk_edge *rows = layout == &dnk_layout_nbits ? block_rows(canvas, stored, weights, indices)
                                                       : column_rows(canvas, weights, indices);
    return dnk_canvas_reshape(canvas, rows, DNK_SHAPE(1, DNK_ANY_STEP, stored->matrix.depth));
}
