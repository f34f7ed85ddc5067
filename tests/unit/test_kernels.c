/* Checks every function of every kernel set. An argument, such as "avx2*", picks tests by name. */
#include <stdio.h>

#include "base/size.h"
#include "platform/cpu.h"
#include "support/check.h"
#include "support/kernel_checks.h"

static void check_limits(const dnk_kernels *kernels) {
    assert_in_range(kernels->tile_rows, 1, DNK_MAX_TILE_ROWS);
    assert_in_range(kernels->stream_rows, 1, kernels->tile_rows);
    require(!kernels->paired || kernels->tile_rows % 2 == 0);
    assert_in_range(kernels->tile_panels, 1, DNK_TILE_PANELS);
    require(kernels->bits_4.unpack_depth > 0 && kernels->bits_4.unpack_depth % DNK_MAX_GROUP == 0);
    require(kernels->bits_8.unpack_depth > 0 && kernels->bits_8.unpack_depth % DNK_MAX_GROUP == 0);
    require(kernels->any_bits.unpack_depth > 0 && kernels->any_bits.unpack_depth % DNK_MAX_GROUP == 0);
}

static const struct {
    const char *name;
    kernel_check *run;
} checks[] = {
    {"limits", check_limits},
    {"quantize", check_quantize},
    {"integer_products", check_integer_products},
    {"integer_extremes", check_integer_extremes},
    {"integer_slices", check_integer_slices},
    {"integer_nans", check_integer_nans},
    {"float_products", check_float_products},
    {"softmax", check_softmax},
    {"normalize", check_normalize},
    {"swish", check_swish},
    {"soft_cap", check_soft_cap},
    {"narrow", check_narrow},
    {"hadamard", check_hadamard},
    {"coded_vectors", check_coded_vectors},
    {"coded_scores", check_coded_scores},
    {"coded_weights", check_coded_weights},
    {"coded_mixes", check_coded_mixes},
};

typedef struct job {
    char name[64];
    const dnk_kernels *kernels;
    kernel_check *run;
} job;

static void run_job(void **state) {
    const job *given = *state;
    if (given->kernels->needs & ~dnk_cpu_detect().features) skip();
    given->run(given->kernels);
}

static int check_set(const dnk_kernels *kernels) {
    job jobs[DNK_COUNT_OF(checks)];
    struct CMUnitTest tests[DNK_COUNT_OF(checks)];
    for (size_t i = 0; i < DNK_COUNT_OF(checks); i++) {
        jobs[i] = (job){.kernels = kernels, .run = checks[i].run};
        snprintf(jobs[i].name, sizeof jobs[i].name, "%s/%s", kernels->name, checks[i].name);
        tests[i] = (struct CMUnitTest){.name = jobs[i].name, .test_func = run_job, .initial_state = &jobs[i]};
    }
    return cmocka_run_group_tests_name(kernels->name, tests, NULL, NULL);
}

int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    int failures = 0;
    for (const dnk_kernels *const *set = dnk_kernel_sets; *set; set++) failures += check_set(*set);
    return failures != 0;
}
