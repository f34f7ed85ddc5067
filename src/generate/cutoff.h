/* Selection without sorting: where to cut a list of values so that enough lies above the cut. */
#ifndef DNK_GENERATE_CUTOFF_H
#define DNK_GENERATE_CUTOFF_H

#include <stddef.h>

/* The largest of `values` such that those at or above it weigh at least `goal`, or the smallest that has any weight
 * if all of them together fall short. With NULL `weights` each weighs 1, which gives the goal-th largest.
 * No value is NaN, some weight is positive, and so is `goal`. Takes four passes, whatever the values. */
float dnk_cutoff_find(const float *values, const float *weights, size_t count, double goal);

#endif
