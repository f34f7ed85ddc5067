/* The three linear ops. A few rows take one launch; more take one to stage them and one to multiply. Where a matrix is
 * in several shards, the last launch becomes one for each range of channels. */
#include "backend/opencl/matmul.h"

#include "backend/opencl/tiles.h"
#include "backend/opencl/weights.h"
#include "base/size.h"

enum {
    FEW_ROWS = 3,     /* Up to here, reading the weights again for each row costs less than a tile that is half idle. */
    TUNING_ROWS = 40, /* A whole number of every tile's rows. */
    STAGE_ITEMS = 64,
    MOST_ARGS = 17
};

typedef struct job {
    dnk_cl_builder *builder;
    const dnk_node *node;
    dnk_cl_shape shape; /* Of x. */
    const dnk_cl_weights *weights[DNK_CL_MAX_PARTS];
    size_t part_count;
    dnk_cl_operands operands;
    dnk_cl_linear op; /* Without its parts. */
} job;

/* The job with some tiles. */
typedef struct pass {
    const job *job;
    const dnk_cl_tiles *tiles;
    dnk_cl_tiled kernel;
    cl_mem octets; /* This and the next hold prefill's staged rows. */
    cl_mem spans;
    uint64_t *ns; /* Unless NULL, launches are not added: their times are added to this. */
} pass;

/* One launch's channels of each part. */
typedef struct share {
    dnk_cl_linear op;
    dnk_cl_shard shards[DNK_CL_MAX_PARTS];
} share;

/* GatedLinear's second matrix is at SplitLinear's second place, and Linear has none there. */
static dnk_status describe(job *j, dnk_error *err) {
    const dnk_node *node = j->node;
    const dnk_linear_attrs *attrs = node->attrs;
    DNK_TRY(dnk_cl_shape_of(j->builder, dnk_input(node, DNK_LINEAR_X), &j->shape, err));
    size_t span = DNK_CL_MAX_SPAN;
    j->operands.coded = true;
    for (; j->part_count < DNK_CL_MAX_PARTS; j->part_count++) {
        const dnk_value *value = dnk_input(node, dnk_split_weights(j->part_count));
        if (!value || !value->matrix) break;
        DNK_TRY(dnk_cl_weights_get(j->builder, value->matrix, &j->weights[j->part_count], err));
        const size_t group = j->weights[j->part_count]->matrix.group;
        j->operands.coded &= group != 0;
        j->operands.any_codes |= group != 0 && !dnk_format_is_plain(j->weights[j->part_count]->matrix.format);
        if (group) span = dnk_min(span, group);
    }
    j->op = (dnk_cl_linear){.depth = (unsigned)j->shape.width,
                            .span = (unsigned)span,
                            .spans = (unsigned)dnk_divide_up(j->shape.width, span),
                            .rows = j->shape.rows,
                            .normed = dnk_input(node, DNK_LINEAR_GAIN) != NULL,
                            .epsilon = attrs->epsilon,
                            .gated = node->op == &dnk_op_gated_linear,
                            .activation = (unsigned)attrs->activation,
                            .has_residual = node->op == &dnk_op_linear && dnk_input(node, DNK_LINEAR_RESIDUAL)};
    return DNK_OK;
}

static const dnk_value *bias_of(const job *j, size_t part) {
    return part < j->part_count ? dnk_input(j->node, dnk_split_weights(part) + 1) : NULL;
}

/* Takes what one launch can reach of each part, from channel next[part] on. False if nothing is left. */
static bool take_share(const job *j, size_t *next, share *out) {
    *out = (share){.op = j->op};
    dnk_cl_part *parts = out->op.parts;
    bool any = false;
    for (size_t i = 0; i < DNK_CL_MAX_PARTS; i++) {
        out->shards[i] = j->weights[0]->shards[0]; /* An image argument cannot be null. */
        if (i >= j->part_count || next[i] == j->weights[i]->matrix.channels) continue;
        parts[i] = (dnk_cl_part){dnk_cl_weights_from(j->weights[i], next[i]), (unsigned)j->weights[i]->matrix.channels,
                                 bias_of(j, i) != NULL};
        out->shards[i] = *dnk_cl_shard_at(j->weights[i], next[i]);
        any = true;
    }
    if (j->op.gated) {
        parts[0].matrix.channels = (unsigned)dnk_min(parts[0].matrix.channels, parts[1].matrix.channels);
        parts[1].matrix.channels = parts[0].matrix.channels;
    }
    for (size_t i = 0; i < j->part_count; i++) next[i] += parts[i].matrix.channels;
    return any;
}

/* ---- Launches ---- */

static dnk_status emit(const pass *p, dnk_cl_launch *launch, dnk_error *err) {
    const job *j = p->job;
    const bool prefill = p->tiles->rows > 1;
    launch->rows = j->shape.rows;
    launch->row_axis = 1;
    launch->min_rows = prefill ? FEW_ROWS + 1 : 0;
    launch->max_rows = prefill ? 0 : FEW_ROWS;
    if (!p->ns) return dnk_cl_add_launch(j->builder, launch, err);
    uint64_t ns = 0;
    DNK_TRY(dnk_cl_time_launch(j->builder, launch, prefill ? dnk_min(TUNING_ROWS, j->shape.most_rows) : 1, &ns, err));
    *p->ns += ns;
    return DNK_OK;
}

static dnk_status stage(pass *p, dnk_error *err) {
    const job *j = p->job;
    const size_t tile_spans = p->tiles->rows * j->op.spans;
    const size_t spans = dnk_divide_up(j->shape.most_rows, p->tiles->rows) * tile_spans;
    cl_mem description = NULL;
    DNK_TRY(dnk_cl_scratch(j->builder, 0, spans * j->op.span * p->kernel.staged_bytes, &p->octets, err));
    DNK_TRY(dnk_cl_scratch(j->builder, 1, spans * DNK_CL_SPAN_BYTES, &p->spans, err));
    DNK_TRY(dnk_cl_description_create(j->builder, &j->op, sizeof j->op, &description, err));
    const size_t items = dnk_min(STAGE_ITEMS, p->tiles->local[0] * p->tiles->local[1]);
    dnk_cl_launch launch = {
        .function = {p->kernel.file, p->kernel.options, "linear_stage"},
        DNK_CL_ARGS(dnk_cl_memory(description), dnk_cl_memory(j->builder->step), dnk_cl_memory(p->octets),
                    dnk_cl_memory(p->spans), dnk_cl_value(dnk_input(j->node, DNK_LINEAR_X)),
                    dnk_cl_value(dnk_input(j->node, DNK_LINEAR_GAIN))),
        .local = {items},
        .grid = {{dnk_divide_up(tile_spans, items)}, items * j->op.span},
        .tile_rows = p->tiles->rows,
    };
    return emit(p, &launch, err);
}

static size_t list_args(const pass *p, const share *s, cl_mem description, dnk_cl_arg *args) {
    const job *j = p->job;
    const dnk_node *node = j->node;
    size_t count = 0;
    args[count++] = dnk_cl_memory(description);
    for (size_t i = 0; i < DNK_CL_MAX_PARTS; i++) {
        args[count++] = dnk_cl_memory(s->shards[i].buffer);
        args[count++] = dnk_cl_value(bias_of(j, i));
        args[count++] = dnk_cl_value(i < node->output_count ? node->outputs[i] : NULL);
    }
    args[count++] = dnk_cl_value(j->op.has_residual ? dnk_input(node, DNK_LINEAR_RESIDUAL) : NULL);
    if (p->tiles->rows > 1) {
        args[count++] = dnk_cl_memory(j->builder->step);
        args[count++] = dnk_cl_memory(p->octets);
        args[count++] = dnk_cl_memory(p->spans);
    } else {
        args[count++] = dnk_cl_value(dnk_input(node, DNK_LINEAR_X));
        args[count++] = dnk_cl_value(dnk_input(node, DNK_LINEAR_GAIN));
    }
    for (size_t i = 0; p->kernel.reads_images && i < DNK_CL_MAX_PARTS; i++) {
        args[count++] = dnk_cl_memory(s->shards[i].image);
    }
    return count;
}

static dnk_status multiply(const pass *p, const share *s, dnk_error *err) {
    const dnk_cl_tiles *tiles = p->tiles;
    const bool prefill = tiles->rows > 1;
    const size_t matrices = s->op.gated ? 2 : 1; /* That make one result. */
    const size_t tile_channels = prefill ? tiles->width : tiles->panels * DNK_PANEL / matrices;
    const size_t group_tiles = prefill ? tiles->local[0] : 1;
    const size_t group_rows = tiles->rows * tiles->local[1];
    size_t count = 0;
    for (size_t i = 0; i < (s->op.gated ? 1 : DNK_CL_MAX_PARTS); i++) {
        count += dnk_divide_up(s->op.parts[i].matrix.channels, tile_channels);
    }
    cl_mem description = NULL;
    dnk_cl_arg args[MOST_ARGS];
    DNK_TRY(dnk_cl_description_create(p->job->builder, &s->op, sizeof s->op, &description, err));
    dnk_cl_launch launch = {
        .function = dnk_cl_tiled_function(&p->kernel),
        .args = args,
        .arg_count = list_args(p, s, description, args),
        .local = {tiles->local[0], tiles->local[1]},
        .grid = {{dnk_divide_up(count, group_tiles)},
                 group_tiles * tile_channels * matrices * group_rows * s->op.depth},
        .tile_rows = group_rows,
    };
    return emit(p, &launch, err);
}

static dnk_status run_pass(const job *j, const dnk_cl_tiles *tiles, uint64_t *ns, dnk_error *err) {
    pass p = {j, tiles, dnk_cl_tiles_apply(j->builder->context, tiles, j->operands), .ns = ns};
    if (tiles->rows > 1) DNK_TRY(stage(&p, err));
    size_t next[DNK_CL_MAX_PARTS] = {0};
    for (share s; take_share(j, next, &s);) DNK_TRY(multiply(&p, &s, err));
    return DNK_OK;
}

static dnk_status time_pass(const void *closure, const dnk_cl_tiles *tiles, uint64_t *out_ns, dnk_error *err) {
    *out_ns = 0;
    return run_pass(closure, tiles, out_ns, err);
}

static dnk_status add_pass(const job *j, bool prefill, dnk_error *err) {
    dnk_cl_matmul matmul = {prefill, j->operands, 0, time_pass, j};
    for (size_t i = 0; i < j->part_count; i++) matmul.weights += j->weights[i]->matrix.channels * j->shape.width;
    const dnk_cl_tiles *tiles = NULL;
    DNK_TRY(dnk_cl_tiles_choose(j->builder->context, &matmul, &tiles, err));
    return run_pass(j, tiles, NULL, err);
}

static dnk_status build(dnk_cl_builder *builder, const dnk_node *node, dnk_error *err) {
    job j = {.builder = builder, .node = node};
    DNK_TRY(describe(&j, err));
    DNK_TRY(add_pass(&j, false, err));
    return j.shape.most_rows > FEW_ROWS ? add_pass(&j, true, err) : DNK_OK;
}

const dnk_cl_routine dnk_cl_plain_linear = {&dnk_op_linear, build};
const dnk_cl_routine dnk_cl_gated_linear = {&dnk_op_gated_linear, build};
const dnk_cl_routine dnk_cl_split_linear = {&dnk_op_split_linear, build};
