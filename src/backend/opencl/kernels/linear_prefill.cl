/* A linear op for many rows, where arithmetic is the limit. One launch stages the rows, in tiles of ROWS, as
 * octets [tile][span][octet][ROWS] and spans [tile][span][ROWS].
 *
 * In the next, a work-item multiplies a tile by a strip, all in registers. Its neighbours have the next strips and the
 * same tile, so they read the same activations, and no local memory or barrier is needed. */
#include "linear.cl"

/* A work-item for each span of each row of the tiles. Rows past the last repeat it. */
__kernel void linear_stage(OP, __global const dnk_cl_step *step, __global octet *octets, __global span *spans,
                           __global const float *x, uint x_at, __global const float *gain, uint gain_at) {
    const uint index = get_global_id(0) / ROWS;
    const uint place = get_global_id(0) % ROWS;
    const uint tile = get_global_id(1);
    if (index >= op->spans) return;
    const uint row = min(tile * ROWS + place, step->rows[op->rows] - 1);
    const uint at = (tile * op->spans + index) * ROWS;
    spans[at + place] =
        stage_span(op, x + x_at + row * op->depth, gain + gain_at, index, octets + at * (op->span / 8) + place);
}

/* A CPU runtime must not vectorise across work-items what is in vectors already. */
#if WIDTH == 16
#define GROUP __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(floats)))
#else
#define GROUP
#endif

__kernel GROUP void linear_prefill(OP, OPERANDS, __global const dnk_cl_step *step, __global const octet *octets,
                                   __global const span *spans IMAGES) {
    uint tile = get_global_id(0);
    const uint part = find_part(op, WIDTH, &tile);
    const uint first_row = get_global_id(1) * ROWS;
    const uint rows = step->rows[op->rows];
    if (tile * WIDTH >= op->parts[part].matrix.channels || first_row >= rows) return;
    const uint stride = op->span / 8 * ROWS;
    octets += get_global_id(1) * op->spans * stride;
    spans += first_row * op->spans;

    for (uint source = part; source <= part + op->gated; source++) {
        __global const uint4 *weights = CHOOSE(source, weights);
        const dnk_cl_matrix m = op->parts[source].matrix;
        const strip at = strip_at(m, tile * WIDTH);
        floats totals[ROWS];
        EACH_ROW (row) totals[row] = 0;
        for (uint i = 0; i < op->spans; i++) {
            add_span(op, PASS_WEIGHTS, m, at, i, octets + i * stride, spans + i * ROWS, totals);
        }
        /* A copy that is indexed by a variable, so that the code below exists once and `totals` stays in registers. */
        float4 quartets[ROWS * WIDTH / 4];
        EACH_ROW (row) WIDE(vstore)(totals[row], row, (float *)quartets);
        for (uint row = 0; row < min((uint)ROWS, rows - first_row); row++) {
            float squares = 0;
            for (uint i = 0; op->normed && i < op->spans; i++) squares += spans[i * ROWS + row].squares;
            const float factor = norm_factor(op, squares);
            for (uint quartet = 0; quartet < WIDTH / 4; quartet++) {
                finish(op, source, first_row + row, tile * WIDTH + quartet * 4,
                       quartets[row * WIDTH / 4 + quartet] * factor, CHOOSE_VALUE(source, bias), residual + residual_at,
                       CHOOSE_VALUE(part, y));
            }
        }
    }
}
