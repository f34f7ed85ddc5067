#include "calibrate/team.h"

#include "base/size.h"
#include "platform/cpu.h"

dnk_status dnk_team_create(size_t threads, dnk_team *out, dnk_error *err) {
    const uint32_t features = dnk_cpu_detect().features;
    const dnk_kernels *const *set = dnk_kernel_sets;
    while ((*set)->needs & ~features) set++;
    *out = (dnk_team){.kernels = *set};
    return dnk_pool_create(threads, &out->pool, err);
}

void dnk_team_free(dnk_team *team) {
    dnk_pool_destroy(team->pool);
    team->pool = NULL;
}

typedef struct loop {
    size_t count;
    dnk_task *task;
    void *context;
} loop;

static void work(void *context, dnk_worker *worker) {
    const loop *l = context;
    for (size_t item = 0; dnk_worker_claim(worker, l->count, &item);) l->task(l->context, item, worker->index);
}

void dnk_team_each(const dnk_team *team, size_t count, dnk_task *task, void *context) {
    loop l = {count, task, context};
    if (count) dnk_pool_run(team->pool, (dnk_job){.work = work, .context = &l});
}

void dnk_team_accumulate(const dnk_team *team, dnk_float_product product) {
    enum { SLICE = 256 };
    product.accumulate = true;
    for (size_t left = product.depth; left > 0; left -= product.depth) {
        product.depth = dnk_min(SLICE, left);
        team->kernels->multiply_f32(&product);
        if (left == product.depth) break;
        product.a += SLICE;
        product.b = (const float *)product.b + SLICE * product.b_stride;
    }
}
