/* Also the functions of routine.h, through which routines add to a schedule. */
#include "backend/opencl/schedule.h"

#include <stdlib.h>

#include "base/size.h"
#include "graph/print.h"
#include "ops/model.h"
#include "platform/file.h"

enum { TUNING_RUNS = 3, DEFAULT_RESPONSIVENESS = 8 };

/* ---- Memory and shapes ---- */

dnk_status dnk_cl_keep(dnk_cl_builder *builder, cl_mem memory, dnk_error *err) {
    dnk_cl_schedule *schedule = (dnk_cl_schedule *)builder;
    if (!DNK_RESERVE(schedule->kept, schedule->kept_capacity, schedule->kept_count + 1)) {
        dnk_cl_release(builder->context, memory);
        return dnk_fail_memory(err);
    }
    schedule->kept[schedule->kept_count++] = memory;
    return DNK_OK;
}

dnk_status dnk_cl_scratch(dnk_cl_builder *builder, size_t index, size_t bytes, cl_mem *out, dnk_error *err) {
    dnk_cl_schedule *schedule = (dnk_cl_schedule *)builder;
    /* A buffer that is outgrown stays with the launches that have it. Layers are alike, so only the first does that. */
    if (!schedule->scratch[index].buffer || schedule->scratch[index].bytes < bytes) {
        DNK_TRY(dnk_cl_zeros(builder, bytes, "scratch", out, err));
        schedule->scratch[index].buffer = *out;
        schedule->scratch[index].bytes = bytes;
    }
    *out = schedule->scratch[index].buffer;
    return DNK_OK;
}

dnk_status dnk_cl_shape_of(const dnk_cl_builder *builder, const dnk_value *value, dnk_cl_shape *out, dnk_error *err) {
    const dnk_decoder *decoder = &((const dnk_cl_schedule *)builder)->placement.decoder;
    const dnk_type *type = &value->type;
    size_t axis = 0;
    while (axis < type->rank && dnk_dim_is(type->dims[axis], 1)) axis++;
    size_t symbol = 0;
    bool fits = axis < type->rank && dnk_dim_is_symbol(type->dims[axis], &symbol);
    fits = fits && (symbol == decoder->new_symbol || symbol == decoder->wanted_symbol);
    int64_t width = 1;
    while (fits && ++axis < type->rank) fits = width == 1 && dnk_dim_is_constant(type->dims[axis], &width);
    if (!fits || width < 1) {
        return dnk_fail(err, DNK_UNSUPPORTED, "'%s' is %s, and the GPU takes only a row for each token", value->name,
                        dnk_type_show(builder->graph, type).text);
    }
    const dnk_cl_rows rows = symbol == decoder->new_symbol ? DNK_CL_NEW : DNK_CL_WANTED;
    *out = (dnk_cl_shape){rows, builder->most_rows[rows], (size_t)width};
    return DNK_OK;
}

/* ---- Tasks ---- */

dnk_status dnk_cl_task_instantiate(const dnk_cl_context *context, const dnk_cl_task *task,
                                   const struct dnk_cl_cache *cache, cl_kernel *out, dnk_error *err) {
    const dnk_cl_launch *launch = &task->launch;
    cl_int code = CL_SUCCESS;
    *out = context->cl->CreateKernel(task->program, launch->function.name, &code);
    dnk_status status = dnk_cl_status(code, "create it", err);
    if (status == DNK_OK) status = dnk_cl_kernel_bind(context, *out, launch->args, launch->arg_count, cache, err);
    return dnk_annotate(err, status, "kernel %s", launch->function.name);
}

bool dnk_cl_task_job(const dnk_cl_task *task, size_t rows, size_t position, dnk_cl_job *out) {
    *out = (dnk_cl_job){.kernel = task->kernel,
                        .local = task->launch.local,
                        .cost = task->cost,
                        .name = task->launch.function.name,
                        .node = task->node->name};
    return dnk_cl_launch_grid(&task->launch, rows, position, &out->grid);
}

/* Gives the launch arguments of its own, with a buffer and an offset for each value. */
static dnk_status resolve_args(dnk_cl_schedule *schedule, dnk_cl_launch *launch, dnk_error *err) {
    dnk_cl_arg *args = dnk_arena_alloc(&schedule->builder.arena, 2 * launch->arg_count, sizeof *args);
    if (!args) return dnk_fail_memory(err);
    size_t count = 0;
    for (const dnk_cl_arg *arg = launch->args; arg < launch->args + launch->arg_count; arg++) {
        if (arg->kind != DNK_CL_ARG_VALUE) {
            args[count++] = *arg;
            continue;
        }
        dnk_cl_place place = {0};
        if (arg->value) {
            DNK_TRY(dnk_cl_placement_find(&schedule->builder, &schedule->placement, arg->value, &place, err));
        }
        args[count++] = dnk_cl_memory(place.buffer);
        args[count++] = dnk_cl_uint(place.offset);
    }
    launch->args = args;
    launch->arg_count = count;
    return DNK_OK;
}

static dnk_status check_group(dnk_cl_context *context, const dnk_cl_launch *launch, dnk_error *err) {
    const size_t items = launch->local[0] * launch->local[1] * launch->local[2];
    size_t limit = 0;
    DNK_TRY(dnk_cl_kernel_limit(context, launch->function, &limit, err));
    if (items <= limit) return DNK_OK;
    return dnk_fail(err, DNK_DEVICE_ERROR, "kernel %s needs work-groups of %zu, and the device allows it %zu",
                    launch->function.name, items, limit);
}

/* Fills in all but the task's cost and its kernel. */
static dnk_status draft(dnk_cl_schedule *schedule, const dnk_cl_launch *launch, dnk_cl_task *out, dnk_error *err) {
    dnk_cl_builder *builder = &schedule->builder;
    *out = (dnk_cl_task){.launch = *launch, .node = schedule->node};
    for (size_t axis = 0; axis < 3; axis++) out->launch.local[axis] = dnk_max(launch->local[axis], 1);
    DNK_TRY(dnk_cl_program_get(builder->context, launch->function, &out->program, err));
    out->launch.function =
        (dnk_cl_function){.name = dnk_arena_string(&builder->arena, dnk_str_of(launch->function.name))};
    if (!out->launch.function.name) return dnk_fail_memory(err);
    return resolve_args(schedule, &out->launch, err);
}

static uint64_t hash_text(const char *text, uint64_t seed) {
    return text ? dnk_hash(text, strlen(text), seed) : seed;
}

/* Launches that differ only in their buffers cost the same. The first of each kind is checked against the device. */
static dnk_status find_cost(dnk_cl_schedule *schedule, const dnk_cl_launch *launch, dnk_cl_task *task, dnk_error *err) {
    dnk_cl_builder *builder = &schedule->builder;
    const dnk_cl_function function = launch->function;
    const uint64_t code = hash_text(function.file, hash_text(function.options, hash_text(function.name, 0)));
    uint64_t kind = dnk_hash(&launch->grid, sizeof launch->grid, dnk_hash(launch->local, sizeof launch->local, code));
    for (const dnk_cl_arg *arg = launch->args; arg < launch->args + launch->arg_count; arg++) {
        if (arg->kind == DNK_CL_ARG_WORD) kind = dnk_hash(&arg->word, sizeof arg->word, kind);
    }
    task->cost = dnk_map_get(&schedule->costs, (dnk_str){(const char *)&kind, sizeof kind});
    if (task->cost) return DNK_OK;

    dnk_cl_launch sized = task->launch;
    sized.function = function;
    DNK_TRY(check_group(builder->context, &sized, err));
    schedule->key = dnk_hash(&kind, sizeof kind, schedule->key);
    const char *key = dnk_arena_copy(&builder->arena, &kind, 1, sizeof kind);
    task->cost = dnk_arena_alloc(&builder->arena, 1, sizeof *task->cost);
    const bool added = key && task->cost && dnk_map_put(&schedule->costs, (dnk_str){key, sizeof kind}, task->cost);
    return added ? DNK_OK : dnk_fail_memory(err);
}

dnk_status dnk_cl_add_launch(dnk_cl_builder *builder, const dnk_cl_launch *launch, dnk_error *err) {
    dnk_cl_schedule *schedule = (dnk_cl_schedule *)builder;
    if (!DNK_RESERVE(schedule->tasks, schedule->task_capacity, schedule->task_count + 1)) return dnk_fail_memory(err);
    dnk_cl_task *task = &schedule->tasks[schedule->task_count];
    DNK_TRY(draft(schedule, launch, task, err));
    DNK_TRY(find_cost(schedule, launch, task, err));
    schedule->task_count++;
    for (size_t i = 0; i < launch->arg_count; i++) {
        if (launch->args[i].of_state && launch->rows == DNK_CL_SEGMENT) return DNK_OK;
    }
    return dnk_cl_task_instantiate(builder->context, task, NULL, &task->kernel, err);
}

/* ---- Tuning ---- */

static void add_span(void *total, const dnk_span *span) {
    *(uint64_t *)total += span->end - span->start;
}

/* The job is cut as a step would cut it, and its time is that of all the pieces. */
static dnk_status time_job(const dnk_cl_schedule *schedule, dnk_cl_job job, size_t rows, uint64_t *out_ns,
                           dnk_error *err) {
    const dnk_cl_builder *builder = &schedule->builder;
    const dnk_cl_context *context = builder->context;
    const dnk_cl_step step = {.rows = {(unsigned)rows, (unsigned)rows}};
    const cl_int code =
        context->cl->EnqueueWriteBuffer(context->queue, builder->step, CL_TRUE, 0, sizeof step, &step, 0, NULL, NULL);
    DNK_TRY(dnk_cl_status(code, "write a step", err));
    uint64_t ns = 0;
    dnk_cl_cost cost = {0};
    dnk_cl_pacer pacer = {
        .context = context, .budget_ns = schedule->budget_ns, .profiler = &(dnk_profiler){add_span, &ns}};
    job.cost = &cost;
    *out_ns = UINT64_MAX;
    for (size_t run = 0; run < TUNING_RUNS; run++) {
        ns = 0;
        DNK_TRY(dnk_cl_pacer_finish(&pacer, dnk_cl_pacer_run(&pacer, &job, err), err));
        if (ns < *out_ns) *out_ns = ns;
    }
    return DNK_OK;
}

dnk_status dnk_cl_time_launch(dnk_cl_builder *builder, const dnk_cl_launch *launch, size_t rows, uint64_t *out_ns,
                              dnk_error *err) {
    dnk_cl_task task;
    dnk_cl_job job;
    DNK_TRY(draft((dnk_cl_schedule *)builder, launch, &task, err));
    if (launch->rows == DNK_CL_SEGMENT || rows > builder->most_rows[launch->rows] ||
        !dnk_cl_task_job(&task, rows, 0, &job)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "kernel %s does not run on %zu rows", launch->function.name, rows);
    }
    dnk_status status = dnk_cl_task_instantiate(builder->context, &task, NULL, &job.kernel, err);
    if (status == DNK_OK) status = time_job((dnk_cl_schedule *)builder, job, rows, out_ns, err);
    if (job.kernel) builder->context->cl->ReleaseKernel(job.kernel);
    return status;
}

/* ---- The schedule ---- */

dnk_status dnk_cl_graph_accept(const dnk_graph *graph, dnk_error *err) {
    const dnk_node *first = NULL;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        /* A graph is measured before its context fixes RoPE. */
        if (node->op == &dnk_op_rope_by_length || node->op == &dnk_op_pick_by_length) continue;
        /* Those without a name are the importer's own helpers. */
        if (!dnk_cl_routine_find(node->op) && (!first || (!first->name[0] && node->name[0]))) first = node;
    }
    if (!first) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED,
                    "%s node '%s' is not raised to an op that the GPU runs; `dunnock inspect` lists all such",
                    first->op->name, first->name);
}

/* As each node is done, so that the weights are never in memory twice. */
static void evict_matrices(const dnk_node *node, dnk_bytes mapping) {
    for (size_t i = 0; i < node->input_count; i++) {
        const dnk_value *input = dnk_input(node, i);
        if (input && input->matrix && dnk_bytes_contain(mapping, input->matrix->data)) {
            dnk_file_evict(input->matrix->data);
        }
    }
}

dnk_status dnk_cl_schedule_create(dnk_cl_context *context, const dnk_graph *graph, const dnk_program_options *options,
                                  dnk_cl_schedule *out, dnk_error *err) {
    *out = (dnk_cl_schedule){
        .builder = {.context = context,
                    .graph = graph,
                    .kv = options->kv,
                    .positions = options->context,
                    .chunk = options->chunk},
        .budget_ns = 1e6 * (options->responsiveness > 0 ? options->responsiveness : DEFAULT_RESPONSIVENESS)};
    DNK_TRY(dnk_cl_graph_accept(graph, err));
    DNK_TRY(dnk_cl_placement_create(&out->builder, options->chunk, &out->placement, err));
    for (const dnk_node *node = graph->first; node; node = node->next) {
        out->node = node;
        const dnk_status status = dnk_cl_routine_find(node->op)->build(&out->builder, node, err);
        if (status != DNK_OK) return dnk_annotate(err, status, "%s node '%s'", node->op->name, node->name);
        evict_matrices(node, options->mapping);
    }
    return dnk_cl_status(context->cl->Finish(context->queue), "load the model", err);
}

void dnk_cl_schedule_free(dnk_cl_schedule *schedule) {
    const dnk_cl_context *context = schedule->builder.context;
    if (!context) return;
    context->cl->Finish(context->queue);
    for (size_t i = 0; i < schedule->task_count; i++) {
        if (schedule->tasks[i].kernel) context->cl->ReleaseKernel(schedule->tasks[i].kernel);
    }
    while (schedule->kept_count) dnk_cl_release(context, schedule->kept[--schedule->kept_count]);
    free(schedule->tasks);
    free(schedule->kept);
    dnk_map_free(&schedule->costs);
    dnk_map_free(&schedule->builder.memo);
    dnk_arena_free(&schedule->builder.arena);
    *schedule = (dnk_cl_schedule){0};
}
