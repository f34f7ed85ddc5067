/* Attention with an online softmax. A work item is some tokens of one segment and one KV head. Its rows are the
 * query heads of that group for each token, so a page of the cache is read once for all of them. */
#include <math.h>

#include "backend/cpu/cache.h"
#include "backend/cpu/routine.h"
#include "base/size.h"

enum { ITEM_ROWS = 48, TILE_ROWS = 6 };

typedef struct item {
    const dnk_cpu_slot *slot;
    size_t head;
    size_t row;      /* Of its first token, in the step. */
    size_t position; /* Of that token. */
    size_t tokens;
} item;

typedef struct job {
    const dnk_cpu_context *context;
    const dnk_call *call;
    const dnk_attention_attrs *attrs;
    size_t group; /* Query heads for each KV head. */
    size_t item_tokens;
} job;

static size_t group_of(const dnk_call *call) {
    return dnk_tensor_width(call->inputs[DNK_ATTENTION_Q]) / dnk_tensor_width(call->inputs[DNK_ATTENTION_K]);
}

static dnk_status prepare(const dnk_graph *graph, const dnk_call *call, const dnk_kernels *kernels,
                          dnk_cpu_scratch *out, dnk_error *err) {
    (void)kernels, (void)err;
    const dnk_attention_attrs *attrs = call->attrs;
    const size_t width = dnk_round_up(graph->slots[attrs->slot].head_size, DNK_PANEL);
    const size_t rows = dnk_max(ITEM_ROWS, group_of(call));
    out->own = sizeof(float) * (TILE_ROWS * DNK_SCORE_BLOCK + 2 * rows * width) + rows * sizeof(dnk_softmax);
    return DNK_OK;
}

/* out = RoPE(head) * scale */
static void rotate(const job *j, size_t row, const float *restrict head, size_t size, float scale,
                   float *restrict out) {
    const dnk_tensor *angles = dnk_call_input(j->call, DNK_ATTENTION_COS);
    const size_t pairs = angles ? dnk_tensor_width(angles) : 0;
    for (size_t i = 2 * pairs; i < size; i++) out[i] = head[i] * scale;
    if (!angles) return;
    const float *cos = dnk_tensor_row(angles, row);
    const float *sin = dnk_tensor_row(j->call->inputs[DNK_ATTENTION_SIN], row);
    for (size_t i = 0; i < pairs && j->attrs->interleaved; i++) {
        out[2 * i] = (head[2 * i] * cos[i] - head[2 * i + 1] * sin[i]) * scale;
        out[2 * i + 1] = (head[2 * i + 1] * cos[i] + head[2 * i] * sin[i]) * scale;
    }
    if (j->attrs->interleaved) return;
    for (size_t i = 0; i < pairs; i++) out[i] = (head[i] * cos[i] - head[pairs + i] * sin[i]) * scale;
    for (size_t i = 0; i < pairs; i++) out[pairs + i] = (head[pairs + i] * cos[i] + head[i] * sin[i]) * scale;
}

static void store(const job *j, const item *it) {
    const size_t size = it->slot->head_size;
    float *key = (void *)j->context->own;
    for (size_t token = 0; token < it->tokens; token++) {
        const size_t row = it->row + token;
        rotate(j, row, dnk_tensor_row(j->call->inputs[DNK_ATTENTION_K], row) + it->head * size, size, 1, key);
        dnk_cpu_store_key(it->slot, j->context->kernels, it->head, it->position + token, key);
        dnk_cpu_store_value(it->slot, j->context->kernels, it->head, it->position + token,
                            dnk_tensor_row(j->call->inputs[DNK_ATTENTION_V], row) + it->head * size);
    }
}

/* An item's scratch. Queries and sums are [row][value_width]. */
typedef struct rows_state {
    float *scores;
    float *queries;
    float *sums;
    dnk_softmax *softmax;
} rows_state;

/* The first position that a row sees. */
static size_t horizon(const job *j, const item *it, size_t row) {
    const size_t end = it->position + row / j->group + 1;
    return it->slot->window ? end - dnk_min(end, it->slot->window) : 0;
}

/* Rows [first, first + count) attend to the page that starts at position `page`. Each of them sees some of it. */
static void attend_page(const job *j, const item *it, const rows_state *s, size_t first, size_t count, size_t page) {
    const dnk_kernels *kernels = j->context->kernels;
    const dnk_cpu_slot *slot = it->slot;
    void (*multiply)(const dnk_float_product *) =
        slot->dtype == DNK_F16 ? kernels->multiply_f16 : kernels->multiply_f32;
    const size_t width = slot->value_width;
    const size_t seen = dnk_min(DNK_SCORE_BLOCK, it->position + (first + count - 1) / j->group + 1 - page);
    multiply(&(dnk_float_product){.rows = count,
                                  .strips = dnk_divide_up(seen, DNK_PANEL),
                                  .depth = slot->head_size,
                                  .a = s->queries + first * width,
                                  .a_stride = width,
                                  .b = dnk_cpu_keys(slot, it->head, page),
                                  .b_stride = DNK_PANEL,
                                  .b_strip_stride = slot->head_size * DNK_PANEL,
                                  .out = s->scores,
                                  .out_stride = DNK_SCORE_BLOCK,
                                  .out_strip_stride = DNK_PANEL});
    for (size_t row = first; row < first + count; row++) {
        const bool whole = it->position + 1 >= page + DNK_SCORE_BLOCK;
        const size_t visible =
            whole ? DNK_SCORE_BLOCK : dnk_min(DNK_SCORE_BLOCK, it->position + row / j->group + 1 - page);
        float *scores = s->scores + (row - first) * DNK_SCORE_BLOCK;
        if (j->attrs->soft_cap > 0) kernels->soft_cap(scores, visible, j->attrs->soft_cap, scores);
        for (size_t i = page; i < horizon(j, it, row); i++) scores[i - page] = -INFINITY;
        kernels->softmax(scores, visible, &s->softmax[row], s->sums + row * width, width);
    }
    /* What no row sees may hold anything. */
    const size_t skipped = dnk_max(horizon(j, it, first), page) - page;
    multiply(
        &(dnk_float_product){.rows = count,
                             .strips = width / DNK_PANEL,
                             .depth = seen - skipped,
                             .a = s->scores + skipped,
                             .a_stride = DNK_SCORE_BLOCK,
                             .b = dnk_cpu_values(slot, it->head, page) + skipped * width * dnk_dtype_size(slot->dtype),
                             .b_stride = width,
                             .b_strip_stride = DNK_PANEL,
                             .out = s->sums + first * width,
                             .out_stride = width,
                             .out_strip_stride = DNK_PANEL,
                             .accumulate = true});
}

/* Where a row of the item lies in q, and in the result. */
static float *head_of(const job *j, const item *it, const dnk_tensor *tensor, size_t row) {
    return dnk_tensor_row(tensor, it->row + row / j->group) +
           (it->head * j->group + row % j->group) * it->slot->head_size;
}

static void attend(const job *j, const item *it) {
    const size_t size = it->slot->head_size;
    const size_t width = it->slot->value_width;
    const size_t rows = it->tokens * j->group;
    rows_state s = {.scores = (void *)j->context->own};
    s.queries = s.scores + TILE_ROWS * DNK_SCORE_BLOCK;
    s.sums = s.queries + rows * width;
    s.softmax = (void *)(s.sums + rows * width);
    memset(s.sums, 0, rows * width * sizeof *s.sums);
    for (size_t row = 0; row < rows; row++) {
        rotate(j, it->row + row / j->group, head_of(j, it, j->call->inputs[DNK_ATTENTION_Q], row), size,
               j->attrs->scale, s.queries + row * width);
        s.softmax[row] = (dnk_softmax){-INFINITY, 0};
    }
    for (size_t page = horizon(j, it, 0) / DNK_SCORE_BLOCK * DNK_SCORE_BLOCK; page < it->position + it->tokens;
         page += DNK_SCORE_BLOCK) {
        const size_t earlier_tokens = page - dnk_min(page, it->position);
        size_t end = rows;
        while (horizon(j, it, end - 1) >= page + DNK_SCORE_BLOCK) end -= j->group;
        for (size_t first = earlier_tokens * j->group; first < end; first += TILE_ROWS) {
            attend_page(j, it, &s, first, dnk_min(TILE_ROWS, end - first), page);
        }
    }
    for (size_t row = 0; row < rows; row++) {
        float *out = head_of(j, it, j->call->outputs[0], row);
        const float factor = 1 / s.softmax[row].total;
        for (size_t i = 0; i < size; i++) out[i] = s.sums[row * width + i] * factor;
    }
}

static const dnk_cpu_slot *slot_of(const job *j, const dnk_segment *segment) {
    return &((const dnk_cpu_cache *)segment->state)->slots[j->attrs->slot];
}

static size_t blocks_of(const job *j, const dnk_segment *segment) {
    return dnk_divide_up(segment->count, j->item_tokens);
}

/* Items go by head first, so that each worker's share has early and late tokens alike. */
static item find_item(const job *j, size_t blocks, size_t index) {
    item it = {.head = index / blocks};
    const dnk_segment *segment = j->context->step->segments;
    for (index %= blocks; index >= blocks_of(j, segment); segment++) {
        index -= blocks_of(j, segment);
        it.row += segment->count;
    }
    const size_t token = index * j->item_tokens;
    it.slot = slot_of(j, segment);
    it.row += token;
    it.position = segment->position + token;
    it.tokens = dnk_min(j->item_tokens, segment->count - token);
    return it;
}

static size_t item_tokens(const dnk_call *call) {
    return dnk_max(1, ITEM_ROWS / group_of(call));
}

/* The first round stores and the last attends. With one block to a segment, as in decode, an item reads only what it
 * stored itself, so they can be the same round. */
static size_t rounds(const dnk_kernels *kernels, const dnk_step *step, const dnk_call *call) {
    (void)kernels;
    for (size_t i = 0; i < step->segment_count; i++) {
        if (step->segments[i].count > item_tokens(call)) return 2;
    }
    return 1;
}

static void run(const dnk_cpu_context *context, const dnk_call *call) {
    const dnk_step *step = context->step;
    const job j = {context, call, call->attrs, group_of(call), item_tokens(call)};
    const bool last = context->round + 1 == rounds(context->kernels, step, call);
    size_t blocks = 0;
    for (size_t i = 0; i < step->segment_count; i++) blocks += blocks_of(&j, &step->segments[i]);
    if (blocks == 0) return;
    for (size_t index = 0; dnk_worker_claim(context->worker, blocks * slot_of(&j, step->segments)->heads, &index);) {
        const item it = find_item(&j, blocks, index);
        if (context->round == 0) store(&j, &it);
        if (last) attend(&j, &it);
    }
}

const dnk_cpu_routine dnk_cpu_attention = {&dnk_op_attention, prepare, run, rounds};
