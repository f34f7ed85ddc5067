/* A linear op for one row, where memory is the limit. A work-group takes PANELS panels. It stages CHUNK spans of the
 * row at a time, and its SLICES slices take turns at those: so at any moment it reads one run of consecutive blocks.
 * The slices' sums meet in local memory, after subgroups have added up their own. */
#define ROWS 1
#include "linear.cl"

/* A core reads memory fastest from several distant places at once. */
#define STREAMS (WIDTH == 16 ? 4 : 1)
#define STRIPS (PANEL / WIDTH)
#define ITEMS (STRIPS * SLICES)
#define SLOT (DNK_CL_MAX_SPAN / 8 + (SLICES > 1)) /* The extra octet keeps slices out of each other's banks. */

#if WIDTH == 16
#define SYNC()
#define GROUP __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(floats)))
#else
#define GROUP __attribute__((reqd_work_group_size(ITEMS, 1, 1))) DNK_SUBGROUP_KERNEL
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#endif

#if WIDTH == 4 && defined(DNK_SUBGROUPS)
#define REDUCE

/* Work-items may fall into subgroups in any way, so each strip is summed by all, with zeros from the others. A device
 * whose subgroups outnumber the slices gains nothing by them. */
INLINE bool reduces(void) {
    return get_num_sub_groups() <= SLICES;
}

INLINE void add_by_subgroup(float4 total, uint own, __local float4 *out) {
#pragma unroll
    for (uint i = 0; i < STRIPS; i++) {
        const float4 mine = i == own ? total : 0;
        const float4 sum = (float4)(sub_group_reduce_add(mine.x), sub_group_reduce_add(mine.y),
                                    sub_group_reduce_add(mine.z), sub_group_reduce_add(mine.w));
        if (get_sub_group_local_id() == 0) out[get_sub_group_id() * STRIPS + i] += sum;
    }
}
#endif

/* Adds to a panel's sums, which are [SLICES][PANEL]. */
INLINE void add_total(floats total, uint item, __local floats *sums) {
#ifdef REDUCE
    if (reduces()) {
        add_by_subgroup(total, item % STRIPS, sums);
        return;
    }
#endif
    sums[item] += total;
}

INLINE float4 gather(__local const floats *sums, uint quartet) {
    uint count = SLICES;
#ifdef REDUCE
    if (reduces()) count = get_num_sub_groups();
#endif
    float4 sum = 0;
    for (uint slice = 0; slice < count; slice++) sum += ((__local const float4 *)sums)[slice * PANEL / 4 + quartet];
    return sum;
}

/* Adds spans [first, first + count) to the sums of STREAMS panels, which are `apart` panels apart. */
INLINE void multiply_panels(OP, WEIGHTS, uint channel, uint apart, uint first, uint count, __local const octet *staged,
                            __local const span *spans, __local floats *sums) {
    const dnk_cl_matrix m = op->parts[source].matrix;
    const uint item = get_local_id(0);
    strip strips[STREAMS];
    floats totals[STREAMS];
    uint live = 0; /* Those within the matrix. */
    for (uint stream = 0; stream < STREAMS; stream++, channel += apart * PANEL) {
        strips[stream] = strip_at(m, channel + item % STRIPS * WIDTH);
        totals[stream] = 0;
        live += channel < m.channels;
    }
    for (uint i = item / STRIPS; i < count; i += SLICES) {
#pragma unroll 1
        for (uint stream = 0; stream < STREAMS && stream < live; stream++) {
            add_span(op, PASS_WEIGHTS, m, strips[stream], first + i, staged + i * SLOT, spans + i, &totals[stream]);
        }
    }
    for (uint stream = 0; stream < STREAMS; stream++) add_total(totals[stream], item, sums + stream * apart * ITEMS);
}

__kernel GROUP void linear_decode(OP, OPERANDS, __global const float *x, uint x_at, __global const float *gain,
                                  uint gain_at IMAGES) {
    __local octet staged[CHUNK * SLOT];
    __local span spans[CHUNK];
    __local floats sums[PANELS][ITEMS];
    const uint item = get_local_id(0);
    const uint row = get_global_id(1);
    const uint own = op->gated ? PANELS / 2 : PANELS; /* The other panels are the same ones of the second part. */
    const uint turns = own / STREAMS;
    uint tile = get_global_id(0) / ITEMS;
    const uint part = find_part(op, own * PANEL, &tile);
    const uint first_channel = tile * own * PANEL;

    for (uint panel = 0; panel < PANELS; panel++) sums[panel][item] = 0;
    float squares = 0;
    for (uint first = 0; first < op->spans; first += CHUNK) {
        const uint count = min((uint)CHUNK, op->spans - first);
        for (uint i = item; i < count; i += ITEMS) {
            spans[i] = stage_span(op, x + x_at + row * op->depth, gain + gain_at, first + i, staged + i * SLOT);
        }
        SYNC();
        for (uint turn = 0; turn < PANELS / STREAMS; turn++) {
            const uint second = turn >= turns;
            const uint panel = turn - second * turns;
            const uint source = part + second;
            __global const uint4 *weights = CHOOSE(source, weights);
            multiply_panels(op, PASS_WEIGHTS, first_channel + panel * PANEL, turns, first, count, staged, spans,
                            sums[second * own + panel]);
        }
        for (uint i = 0; item < own * PANEL / 4 && i < count; i++) squares += spans[i].squares;
        SYNC();
    }

    const float factor = norm_factor(op, squares);
    for (uint quartet = item; quartet < own * PANEL / 4; quartet += ITEMS) {
        for (uint panel = quartet / 4, source = part; panel < PANELS; panel += own, source++) {
            finish(op, source, row, first_channel + quartet * 4, gather(sums[panel], quartet % 4) * factor,
                   CHOOSE_VALUE(source, bias), residual + residual_at, CHOOSE_VALUE(part, y));
        }
    }
}
