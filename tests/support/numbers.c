#include "support/numbers.h"

#include <math.h>
#include <stdio.h>

#include "support/check.h"

static char case_name[256] = "comparison";

int random_between(dnk_random *random, int low, int high) {
    return low + (int)(dnk_random_unit(random) * (high - low + 1));
}

void random_floats(dnk_random *random, float reach, size_t count, float *out) {
    for (size_t i = 0; i < count; i++) out[i] = (float)(2 * dnk_random_unit(random) - 1) * reach;
}

void name_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(case_name, sizeof case_name, format, arguments);
    va_end(arguments);
}

void check_near(double actual, double expected, double bound, const char *file, int line) {
    if (isnan(expected) ? isnan(actual) : isinf(expected) ? actual == expected : fabs(actual - expected) <= bound) {
        return;
    }
    char detail[128];
    snprintf(detail, sizeof detail, "%.9g is not within %.3g of %.9g", actual, bound, expected);
    check_failed(case_name, detail, file, line);
}
