/* CacheAppend: a worker takes one KV head at a time. */
#include "backend/cpu/cache.h"
#include "backend/cpu/routine.h"
#include "base/size.h"

static dnk_status prepare(const dnk_graph *graph, const dnk_call *call, const dnk_kernels *kernels,
                          dnk_cpu_scratch *out, dnk_error *err) {
    (void)kernels, (void)out;
    const dnk_append_attrs *attrs = call->attrs;
    if (graph->slots[attrs->slot].window == 0) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "it reads every position, and a slot with a window keeps only the last");
}

static void run(const dnk_cpu_context *context, const dnk_call *call) {
    const dnk_append_attrs *attrs = call->attrs;
    const dnk_segment *segment = context->step->segments;
    const dnk_cpu_slot *slot = &((const dnk_cpu_cache *)segment->state)->slots[attrs->slot];
    const dnk_tensor *all = call->outputs[0];
    /* They are equal, except in a damaged graph. */
    const size_t total = dnk_min(all->dims[2], segment->position + segment->count);
    for (size_t head = 0; dnk_worker_claim(context->worker, slot->heads, &head);) {
        for (size_t row = 0; row < segment->count; row++) {
            const float *fresh = dnk_tensor_row(call->inputs[0], row) + head * slot->head_size;
            (attrs->values ? dnk_cpu_store_value : dnk_cpu_store_key)(slot, context->kernels, head,
                                                                      segment->position + row, fresh);
        }
        for (size_t position = 0; position < total; position++) {
            (attrs->values ? dnk_cpu_load_value : dnk_cpu_load_key)(
                slot, context->kernels, head, position, dnk_tensor_row(all, head * all->dims[2] + position));
        }
    }
}

const dnk_cpu_routine dnk_cpu_cache_append = {.op = &dnk_op_cache_append, .prepare = prepare, .run = run};
