/* Attention: RoPE and the cache write, the attention itself and, where positions are split, their merge. */
#include <stdio.h>

#include "backend/opencl/cache.h"
#include "backend/opencl/kernels/attention.h"
#include "backend/opencl/routine.h"
#include "base/size.h"

enum {
    MOST_TILE = 8,
    MOST_SPLITS = 16,
    GROUPS_PER_UNIT = 4 /* Work-groups that keep a compute unit busy while some wait for memory. */
};
enum { DETAIL_GROUP, DETAIL_TILE, DETAIL_DEPTH, DETAIL_SPLITS, DETAIL_WINDOW };

typedef struct attention {
    const dnk_node *node;
    size_t slot;
    size_t heads; /* KV heads. */
    size_t group;
    size_t size;
    size_t depth;
    size_t splits; /* At most. */
    size_t window; /* The context, in a layer that has none. */
    size_t ring;
    bool half_cache;
    cl_mem queries;
    cl_mem partials;
} attention;

static dnk_cl_function end_function(const attention *a, const char *name) {
    return (dnk_cl_function){"attention_ends.cl", a->half_cache ? "-DHALF_CACHE=1" : "-DHALF_CACHE=0", name};
}

/* The queries in a work-group, when a segment is one token. */
static size_t decode_tile(size_t group) {
    return group == 1 ? 1 : group <= MOST_TILE / 2 ? MOST_TILE / 2 : MOST_TILE;
}

static size_t splits_at(const dnk_cl_launch *launch, size_t rows, size_t position) {
    return dnk_cl_splits((unsigned)launch->detail[DETAIL_SPLITS], (unsigned)rows, (unsigned)position,
                         (unsigned)launch->detail[DETAIL_WINDOW]);
}

static void resize_attention(const dnk_cl_launch *launch, size_t rows, size_t position, dnk_cl_grid *grid) {
    const size_t *detail = launch->detail;
    grid->groups[0] = dnk_divide_up(rows * detail[DETAIL_GROUP], detail[DETAIL_TILE]);
    grid->groups[2] = splits_at(launch, rows, position);
    /* The softmax and the barriers cost as much as some more positions. */
    const size_t reach = dnk_cl_reach((unsigned)rows, (unsigned)position, (unsigned)detail[DETAIL_WINDOW]);
    const size_t positions = reach / grid->groups[2] + DNK_CL_PAGE / 2;
    grid->work = 2 * detail[DETAIL_TILE] * detail[DETAIL_DEPTH] * positions;
}

static void resize_merge(const dnk_cl_launch *launch, size_t rows, size_t position, dnk_cl_grid *grid) {
    if (splits_at(launch, rows, position) == 1) grid->groups[0] = 0;
}

static dnk_status add_append(dnk_cl_builder *builder, const attention *a, dnk_error *err) {
    const dnk_attention_attrs *attrs = a->node->attrs;
    const dnk_value *cos = dnk_input(a->node, DNK_ATTENTION_COS);
    dnk_cl_shape angles = {0};
    if (cos) DNK_TRY(dnk_cl_shape_of(builder, cos, &angles, err));
    const dnk_cl_launch launch = {
        .function = end_function(a, "attention_append"),
        DNK_CL_ARGS(dnk_cl_memory(builder->step), dnk_cl_value(a->node->inputs[DNK_ATTENTION_Q]),
                    dnk_cl_value(a->node->inputs[DNK_ATTENTION_K]), dnk_cl_value(a->node->inputs[DNK_ATTENTION_V]),
                    dnk_cl_value(cos), dnk_cl_value(dnk_input(a->node, DNK_ATTENTION_SIN)), DNK_CL_CACHE_ARGS(a->slot),
                    dnk_cl_memory(a->queries), dnk_cl_uint(a->heads), dnk_cl_uint(a->group), dnk_cl_uint(a->size),
                    dnk_cl_uint(angles.width), dnk_cl_uint(attrs->interleaved != 0), dnk_cl_float(attrs->scale),
                    dnk_cl_uint(a->ring)),
        .rows = DNK_CL_SEGMENT,
        .local = {DNK_CL_LANES},
        .grid = {{dnk_divide_up(a->heads * (a->group + 1) * a->depth, DNK_CL_LANES)}, 2 * DNK_CL_LANES},
        .row_axis = 1,
        .tile_rows = 1};
    return dnk_cl_add_launch(builder, &launch, err);
}

static dnk_status add_attention(dnk_cl_builder *builder, const attention *a, size_t tile, size_t min_rows,
                                size_t max_rows, dnk_error *err) {
    const dnk_attention_attrs *attrs = a->node->attrs;
    char options[48];
    snprintf(options, sizeof options, "-DHALF_CACHE=%d -DTILE=%zu", a->half_cache, tile);
    const dnk_cl_launch launch = {
        .function = {"attention.cl", options, "attention"},
        DNK_CL_ARGS(dnk_cl_memory(builder->step), dnk_cl_memory(a->queries), DNK_CL_CACHE_ARGS(a->slot),
                    dnk_cl_memory(a->partials), dnk_cl_value(a->node->outputs[0]), dnk_cl_uint(a->heads),
                    dnk_cl_uint(a->group), dnk_cl_uint(a->size), dnk_cl_uint(a->splits), dnk_cl_uint(a->window),
                    dnk_cl_uint(a->ring), dnk_cl_float(attrs->soft_cap)),
        .rows = DNK_CL_SEGMENT,
        .min_rows = min_rows,
        .max_rows = max_rows,
        .local = {DNK_CL_LANES},
        .grid = {{1, a->heads * dnk_divide_up(a->depth, 4 * DNK_CL_LANES)}, 0},
        .resize = resize_attention,
        .detail = {[DETAIL_GROUP] = a->group,
                   [DETAIL_TILE] = tile,
                   [DETAIL_DEPTH] = a->depth,
                   [DETAIL_SPLITS] = a->splits,
                   [DETAIL_WINDOW] = a->window}};
    return dnk_cl_add_launch(builder, &launch, err);
}

static dnk_status add_merge(dnk_cl_builder *builder, const attention *a, dnk_error *err) {
    const dnk_cl_launch launch = {
        .function = end_function(a, "attention_merge"),
        DNK_CL_ARGS(dnk_cl_memory(builder->step), dnk_cl_memory(a->partials), dnk_cl_value(a->node->outputs[0]),
                    dnk_cl_uint(a->heads * a->group), dnk_cl_uint(a->size), dnk_cl_uint(a->splits),
                    dnk_cl_uint(a->window)),
        .rows = DNK_CL_SEGMENT,
        .max_rows = DNK_CL_SPLIT_ROWS,
        .local = {DNK_CL_LANES},
        .grid = {{dnk_divide_up(a->heads * a->group * a->size, DNK_CL_LANES)}, 2 * DNK_CL_LANES * a->splits},
        .row_axis = 1,
        .tile_rows = 1,
        .resize = resize_merge,
        .detail = {[DETAIL_SPLITS] = a->splits, [DETAIL_WINDOW] = a->window}};
    return dnk_cl_add_launch(builder, &launch, err);
}

static dnk_status build(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    const dnk_attention_attrs *attrs = node->attrs;
    const dnk_slot slot = builder->graph->slots[attrs->slot];
    dnk_cl_shape shape;
    DNK_TRY(dnk_cl_shape_of(builder, node->outputs[0], &shape, err));
    const size_t query_heads = shape.width / slot.head_size;
    attention a = {.node = node,
                   .slot = (size_t)attrs->slot,
                   .heads = slot.heads,
                   .group = query_heads / slot.heads,
                   .size = slot.head_size,
                   .depth = dnk_cl_head_depth((unsigned)slot.head_size),
                   .window = slot.window ? dnk_min(slot.window, builder->positions) : builder->positions,
                   .ring = dnk_cl_cache_rows(slot, builder->chunk, builder->positions),
                   .half_cache = builder->kv == DNK_F16};
    const size_t tile = decode_tile(a.group);
    const size_t wanted_groups = GROUPS_PER_UNIT * builder->context->device.compute_units;
    a.splits = dnk_min(dnk_divide_up(wanted_groups, a.heads * dnk_divide_up(a.group, tile)), MOST_SPLITS);

    DNK_TRY(dnk_cl_scratch(builder, 0, shape.most_rows * query_heads * a.depth * sizeof(float), &a.queries, err));
    DNK_TRY(dnk_cl_scratch(builder, 1, DNK_CL_SPLIT_ROWS * query_heads * a.splits * (a.size + 2) * sizeof(float),
                           &a.partials, err));
    DNK_TRY(add_append(builder, &a, err));
    if (tile < MOST_TILE) DNK_TRY(add_attention(builder, &a, tile, 1, 1, err));
    DNK_TRY(add_attention(builder, &a, MOST_TILE, tile < MOST_TILE ? 2 : 1, 0, err));
    return a.splits > 1 ? add_merge(builder, &a, err) : DNK_OK;
}

const dnk_cl_routine dnk_cl_attention = {&dnk_op_attention, build};
