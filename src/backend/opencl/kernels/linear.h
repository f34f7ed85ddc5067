/* How the host describes matrices and linear ops to kernels. Both C and the kernels read this file. */
#ifndef DNK_BACKEND_OPENCL_KERNELS_LINEAR_H
#define DNK_BACKEND_OPENCL_KERNELS_LINEAR_H

enum {
    DNK_CL_UNIT = 16, /* Bytes. Everything in a panel is a whole number of units, and a unit is a texel. */
    DNK_CL_MAX_PARTS = 3,
    DNK_CL_MAX_SPAN = 64,
    DNK_CL_SPAN_BYTES = 16 /* Of the struct that spans.cl keeps for each. */
};

/* Some channels of a matrix, in the layout of tensor/panels.h. Places and sizes are in units. */
typedef struct dnk_cl_matrix {
    unsigned first_channel;
    unsigned channels;
    unsigned start; /* In its buffer. */
    unsigned panel_units;
    unsigned bits; /* 2 to 8 for codes; 16 or 32 for floats, which have none of the rest. */
    unsigned group_shift;
    unsigned block_units;
    unsigned header_units;
    unsigned scale_units;
    float zero_step;
    unsigned section_units;
    unsigned has_offsets;
    unsigned has_table;
    unsigned table[4]; /* 16 signed bytes. */
} dnk_cl_matrix;

typedef struct dnk_cl_part {
    dnk_cl_matrix matrix; /* Of no channels, if the launch leaves this part out. */
    unsigned width;       /* Of a row of its result. */
    unsigned biased;
} dnk_cl_part;

/* One launch's share of a linear op. */
typedef struct dnk_cl_linear {
    dnk_cl_part parts[DNK_CL_MAX_PARTS];
    unsigned depth;
    unsigned span; /* Depths that are staged together: see spans.cl. */
    unsigned spans;
    unsigned rows; /* A dnk_cl_rows. */
    unsigned normed;
    float epsilon;
    unsigned gated; /* The first two parts make one result. */
    unsigned activation;
    unsigned has_residual;
} dnk_cl_linear;

#endif
