/* Seeded floats, and comparisons that say which case failed. */
#ifndef DNK_TESTS_NUMBERS_H
#define DNK_TESTS_NUMBERS_H

#include <stddef.h>

#include "base/random.h"

/* Uniform in [low, high]. */
int random_between(dnk_random *random, int low, int high);

/* Uniform in [-reach, reach]. */
void random_floats(dnk_random *random, float reach, size_t count, float *out);

/* Describes the case in hand, for the message of a comparison that fails. */
__attribute__((format(printf, 1, 2))) void name_case(const char *format, ...);

/* Where `expected` is a NaN or an infinity, so must `actual` be. */
#define assert_near(actual, expected, bound) check_near((actual), (expected), (bound), __FILE__, __LINE__)
void check_near(double actual, double expected, double bound, const char *file, int line);

#endif
