/* What the host and the attention kernels agree on. Both C and the kernels read this file.
 *
 * The keys of a layer, and likewise its values, are one run of pages, which fills from its start:
 *
 *     [row / 64][KV head] pages
 *     keys      [depth][64 rows]
 *     values    [64 rows][depth]
 *
 * Position p is row p % ring. The ring is whole pages, and only that of a layer with a window is under the context.
 * The depth is the head size, rounded up to 4 with zeros. Keys lie transposed, so that in both products neighbouring
 * work-items read neighbouring vectors, and neither needs a sum across them for each position. */
#ifndef DNK_BACKEND_OPENCL_KERNELS_ATTENTION_H
#define DNK_BACKEND_OPENCL_KERNELS_ATTENTION_H

enum {
    DNK_CL_PAGE = 64,
    DNK_CL_LANES = 64,               /* Work-items in a work-group. */
    DNK_CL_BLOCK = 4 * DNK_CL_LANES, /* Positions between two updates of the softmax. */
    DNK_CL_SPLIT_ROWS = 4            /* The most rows of a segment whose positions are split between work-groups. */
};

static inline unsigned dnk_cl_head_depth(unsigned head_size) {
    return (head_size + 3) / 4 * 4;
}

/* In elements. */
static inline unsigned dnk_cl_page_start(unsigned heads, unsigned depth, unsigned head, unsigned row) {
    return (row / DNK_CL_PAGE * heads + head) * DNK_CL_PAGE * depth;
}

/* About how many positions the tokens of a segment see between them. Reading starts at a multiple of 4. */
static inline unsigned dnk_cl_reach(unsigned rows, unsigned position, unsigned window) {
    return rows + (position < window + 2 ? position : window + 2);
}

/* How many work-groups take turns at the blocks of a segment's positions. More than one need a merge. */
static inline unsigned dnk_cl_splits(unsigned most, unsigned rows, unsigned position, unsigned window) {
    const unsigned blocks = (dnk_cl_reach(rows, position, window) + DNK_CL_BLOCK - 1) / DNK_CL_BLOCK;
    if (rows > DNK_CL_SPLIT_ROWS) return 1;
    return blocks < most ? blocks : most;
}

#endif
