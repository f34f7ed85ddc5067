/* What the benchmark programs share. */
#ifndef DNK_BENCH_MEASURE_H
#define DNK_BENCH_MEASURE_H

#include "base/status.h"

/* Ends the program on a failure. Pass &bench_error to the call. */
#define CHECK(call) check_status((call), #call)
extern dnk_error bench_error;
void check_status(dnk_status status, const char *call);

double milliseconds_since(uint64_t start_ns);

/* Sorts the values. `fraction` is 0.5 for the median. */
double quantile(double *values, size_t count, double fraction);

#endif
