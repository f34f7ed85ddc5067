#include "support/measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "platform/clock.h"

dnk_error bench_error;

void check_status(dnk_status status, const char *call) {
    if (status == DNK_OK) return;
    fprintf(stderr, "%.*s: %s\n", (int)strcspn(call, "("), call, bench_error.message);
    exit(1);
}

double milliseconds_since(uint64_t start_ns) {
    return (double)(dnk_clock_ns() - start_ns) / 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double quantile(double *values, size_t count, double fraction) {
    qsort(values, count, sizeof *values, ascending);
    return values[dnk_min((size_t)(fraction * (double)count), count - 1)];
}
