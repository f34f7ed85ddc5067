/* The start of every program. Each of the variant's features is a macro, which is defined only for a program that
 * names it, so that variants share the programs that do not.
 *
 *     DNK_HALF        arithmetic in half
 *     DNK_SUBGROUPS   sub_group_reduce_add and the like; DNK_SUBGROUP_KERNEL asks for the size that suits the device
 *     DNK_IMAGES      image1d_buffer_t
 *     DNK_DOT         dnk_dot4
 *
 * A launch may be cut into ranges of work-groups, on any axis. So no kernel calls get_group_id, get_num_groups or
 * get_global_size. */
#include "step.h"

#ifdef DNK_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#if defined(DNK_SUBGROUPS) && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#if defined(DNK_QCOM_SUBGROUP_SIZE)
#pragma OPENCL EXTENSION cl_qcom_reqd_sub_group_size : enable
#define DNK_SUBGROUP_KERNEL __attribute__((qcom_reqd_sub_group_size("half")))
#elif defined(DNK_INTEL_SUBGROUP_SIZE)
#define DNK_SUBGROUP_KERNEL __attribute__((intel_reqd_sub_group_size(DNK_INTEL_SUBGROUP_SIZE)))
#else
#define DNK_SUBGROUP_KERNEL
#endif

/* The sum of the products of two char4, as an int. */
#if defined(DNK_ARM_DOT)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define dnk_dot4(a, b) arm_dot((a), (b))
#elif defined(DNK_DOT)
#define dnk_dot4(a, b) dot_4x8packed_ss_int(as_uint(a), as_uint(b))
#endif

/* In place of get_group_id. */
static inline uint dnk_group_id(uint axis) {
    return (uint)get_global_id(axis) / (uint)get_local_size(axis);
}

/* In a launch for one segment: that segment, and what takes the place of get_global_id(2). */
static inline dnk_cl_segment dnk_segment(const __global dnk_cl_step *step) {
    return step->segments[(uint)get_global_id(2) / DNK_CL_SEGMENT_STRIDE];
}

static inline uint dnk_segment_item(void) {
    return (uint)get_global_id(2) % DNK_CL_SEGMENT_STRIDE;
}
