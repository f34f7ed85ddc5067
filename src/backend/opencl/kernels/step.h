/* The head of the step buffer, which is all that the host writes for a step. Both C and the kernels read this file.
 * The tokens, their positions and the wanted rows follow it; kernels get those as they get any other value. */
#ifndef DNK_BACKEND_OPENCL_KERNELS_STEP_H
#define DNK_BACKEND_OPENCL_KERNELS_STEP_H

enum {
    DNK_CL_MAX_SEGMENTS = 32,
    DNK_CL_SEGMENT_STRIDE = 1 << 10 /* A launch for segment s has s times this as its global offset on axis 2. */
};

/* What a launch's rows are. The first two index dnk_cl_step.rows. */
typedef enum dnk_cl_rows { DNK_CL_NEW, DNK_CL_WANTED, DNK_CL_SEGMENT } dnk_cl_rows;

/* Rows [first, first + count) of the step belong to one sequence, from `position` on. */
typedef struct dnk_cl_segment {
    unsigned first;
    unsigned count;
    unsigned position;
} dnk_cl_segment;

typedef struct dnk_cl_step {
    unsigned rows[2];
    dnk_cl_segment segments[DNK_CL_MAX_SEGMENTS];
} dnk_cl_step;

#endif
