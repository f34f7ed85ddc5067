/* Attention. A work item is some tokens of one segment and one KV head. Its rows are the query heads of that group for
 * each token, so a page of the cache is read once for all of them.
 *
 * Positions are cut into parts at multiples of PART. Each part has a softmax of its own, and the parts are merged in
 * order. In prefill one worker does all that for an item. Decode has too few items for the threads, so there each part
 * is a piece of work, and a second round merges them. The arithmetic is the same either way, so a result depends
 * neither on the threads nor on how tokens are batched. */
#include "backend/cpu/attention_pages.h"
#include "backend/cpu/routine.h"
#include "base/size.h"

enum { ITEM_ROWS = 48, PART = 8 * DNK_SCORE_BLOCK, SHARED_BYTES = 2 << 20 };

typedef struct item {
    const dnk_cpu_slot *slot;
    size_t head;
    size_t row;      /* Of its first token, in the step. */
    size_t position; /* Of that token. */
    size_t tokens;
} item;

typedef struct job {
    const dnk_cpu_context *context;
    const dnk_step *step;
    const dnk_call *call;
    const dnk_attention_attrs *attrs;
    size_t group; /* Query heads for each KV head. */
    size_t item_tokens;
    /* Under AT_ONCE, each segment is one item for each head, which reads only what it has stored itself. */
    enum { AT_ONCE, STORE_FIRST, BY_PARTS } plan;
    size_t pieces;     /* For each KV head: items or, under BY_PARTS, their parts. */
    size_t part_bytes; /* Of what a part gathers, in the shared scratch. */
} job;

static size_t group_of(const dnk_call *call) {
    return dnk_tensor_width(call->inputs[DNK_ATTENTION_Q]) / dnk_tensor_width(call->inputs[DNK_ATTENTION_K]);
}

static size_t gathered_bytes(size_t rows, size_t width) {
    return dnk_round_up(rows * (width * sizeof(float) + sizeof(dnk_softmax)), 64);
}

static dnk_cpu_gathered gathered_at(void *memory, const dnk_cpu_queries *queries) {
    float *sums = memory;
    return (dnk_cpu_gathered){sums, (void *)(sums + queries->rows * queries->slot->width)};
}

/* A worker's scratch is what an item has gathered, what one part of it has, and its queries. */
static dnk_status prepare(const dnk_graph *graph, const dnk_call *call, const dnk_kernels *kernels,
                          dnk_cpu_scratch *out, dnk_error *err) {
    (void)kernels, (void)err;
    const dnk_attention_attrs *attrs = call->attrs;
    const size_t width = dnk_round_up(graph->slots[attrs->slot].head_size, DNK_PANEL);
    const size_t rows = dnk_max(ITEM_ROWS, group_of(call));
    out->own = 2 * gathered_bytes(rows, width) + rows * dnk_cpu_query_bytes(width);
    out->shared = SHARED_BYTES;
    return DNK_OK;
}

/* ---- One item ---- */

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

/* Stores those of the item's tokens whose positions are in [from, to). */
static void store(const job *j, const item *it, size_t from, size_t to) {
    const size_t size = it->slot->head_size;
    float key[DNK_MAX_HEAD_SIZE];
    for (size_t position = dnk_max(from, it->position); position < dnk_min(to, it->position + it->tokens); position++) {
        const size_t row = it->row + position - it->position;
        rotate(j, row, dnk_tensor_row(j->call->inputs[DNK_ATTENTION_K], row) + it->head * size, size, 1, key);
        dnk_cpu_store_key(it->slot, j->context->kernels, it->head, position, key);
        dnk_cpu_store_value(it->slot, j->context->kernels, it->head, position,
                            dnk_tensor_row(j->call->inputs[DNK_ATTENTION_V], row) + it->head * size);
    }
}

/* The item's rows for one of its tokens, in q or in the result. */
static float *heads_of(const job *j, const item *it, const dnk_tensor *tensor, size_t token) {
    return dnk_tensor_row(tensor, it->row + token) + it->head * j->group * it->slot->head_size;
}

static dnk_cpu_queries queries_of(const job *j, const item *it) {
    const size_t rows = it->tokens * j->group;
    return (dnk_cpu_queries){.kernels = j->context->kernels,
                             .slot = it->slot,
                             .head = it->head,
                             .position = it->position,
                             .group = j->group,
                             .rows = rows,
                             .soft_cap = j->attrs->soft_cap,
                             .vectors = j->context->own + 2 * gathered_bytes(rows, it->slot->width)};
}

static void set_queries(const job *j, const item *it, const dnk_cpu_queries *queries) {
    const size_t size = it->slot->head_size;
    float query[DNK_MAX_HEAD_SIZE];
    for (size_t token = 0; token < it->tokens; token++) {
        const float *heads = heads_of(j, it, j->call->inputs[DNK_ATTENTION_Q], token);
        for (size_t i = 0; i < j->group; i++) {
            rotate(j, it->row + token, heads + i * size, size, j->attrs->scale, query);
            dnk_cpu_query_set(queries, token * j->group + i, query);
        }
    }
}

static size_t first_part(const item *it) {
    return dnk_cpu_horizon(it->slot, it->position) / PART;
}

static size_t parts_of(const item *it) {
    return dnk_divide_up(it->position + it->tokens, PART) - first_part(it);
}

/* Merges the item's parts and writes its result. It gathers them itself, unless they are `ready`. */
static void attend(const job *j, const item *it, uint8_t *ready) {
    const dnk_cpu_queries queries = queries_of(j, it);
    const size_t bytes = gathered_bytes(queries.rows, it->slot->width);
    const dnk_cpu_gathered whole = gathered_at(ready ? ready : j->context->own, &queries);
    if (!ready) set_queries(j, it, &queries);
    for (size_t i = 0, from = first_part(it) * PART; i < parts_of(it); i++, from += PART) {
        const dnk_cpu_gathered part =
            gathered_at(ready ? ready + i * j->part_bytes : j->context->own + bytes, &queries);
        if (!ready) dnk_cpu_gather(&queries, from, from + PART, i == 0 ? whole : part);
        if (i > 0) dnk_cpu_gathered_merge(&queries, whole, part);
    }
    bool finite = true;
    for (size_t token = 0; token < it->tokens; token++) {
        float *heads = heads_of(j, it, j->call->outputs[0], token);
        for (size_t i = 0; i < j->group; i++) {
            finite &= dnk_cpu_gathered_finish(&queries, whole, token * j->group + i, heads + i * it->slot->head_size);
        }
    }
    /* A NaN may have come from a value that only a neighbouring token sees. */
    for (size_t token = 0; !finite && it->tokens > 1 && token < it->tokens; token++) {
        attend(j, &(item){it->slot, it->head, it->row + token, it->position + token, 1}, NULL);
    }
}

/* ---- The step ---- */

/* A whole segment, for head 0. The caller knows its row. */
static item item_of(const job *j, const dnk_segment *segment) {
    return (item){.slot = &((const dnk_cpu_cache *)segment->state)->slots[j->attrs->slot],
                  .position = segment->position,
                  .tokens = segment->count};
}

static size_t pieces_of(const job *j, const dnk_segment *segment) {
    const item all = item_of(j, segment);
    return j->plan == BY_PARTS ? parts_of(&all) : dnk_divide_up(all.tokens, j->item_tokens);
}

static job plan_job(const dnk_cpu_context *context, const dnk_step *step, const dnk_call *call) {
    job j = {context, step, call, call->attrs, group_of(call), dnk_max(1, ITEM_ROWS / group_of(call)), AT_ONCE, 0, 0};
    size_t parts = 0;
    size_t heads = 0;
    for (size_t i = 0; i < step->segment_count; i++) {
        const item all = item_of(&j, &step->segments[i]);
        j.pieces += pieces_of(&j, &step->segments[i]);
        j.part_bytes = dnk_max(j.part_bytes, gathered_bytes(all.tokens * j.group, all.slot->width));
        parts += parts_of(&all);
        heads = all.slot->heads;
    }
    if (j.pieces > step->segment_count) {
        j.plan = STORE_FIRST;
    } else if (parts > j.pieces && (uint64_t)parts * j.part_bytes * heads <= SHARED_BYTES) {
        j.plan = BY_PARTS;
        j.pieces = parts;
    }
    return j;
}

/* Gives the segment that holds a piece, and the piece's number within it. Pieces go by head first, so that each
 * worker's share has early and late tokens alike. */
static item find_segment(const job *j, size_t index, size_t *out_piece) {
    const dnk_segment *segment = j->step->segments;
    size_t row = 0;
    for (*out_piece = index % j->pieces; *out_piece >= pieces_of(j, segment); segment++) {
        *out_piece -= pieces_of(j, segment);
        row += segment->count;
    }
    item all = item_of(j, segment);
    all.head = index / j->pieces;
    all.row = row;
    return all;
}

static void run_item(const job *j, const item *all, size_t piece) {
    const size_t token = piece * j->item_tokens;
    const item it = {all->slot, all->head, all->row + token, all->position + token,
                     dnk_min(j->item_tokens, all->tokens - token)};
    if (j->context->round == 0) store(j, &it, 0, SIZE_MAX);
    if (j->context->round == 1 || j->plan == AT_ONCE) attend(j, &it, NULL);
}

static void run_part(const job *j, const item *it, size_t piece, uint8_t *gathered) {
    if (j->context->round == 1) {
        if (piece == 0) attend(j, it, gathered);
        return;
    }
    const size_t from = (first_part(it) + piece) * PART;
    const dnk_cpu_queries queries = queries_of(j, it);
    store(j, it, from, from + PART);
    set_queries(j, it, &queries);
    dnk_cpu_gather(&queries, from, from + PART, gathered_at(gathered, &queries));
}

static size_t rounds(const dnk_kernels *kernels, const dnk_step *step, const dnk_call *call) {
    (void)kernels;
    const job j = plan_job(NULL, step, call);
    return j.pieces == 0 ? 0 : j.plan == AT_ONCE ? 1 : 2;
}

static void run(const dnk_cpu_context *context, const dnk_call *call) {
    const job j = plan_job(context, context->step, call);
    if (j.pieces == 0) return;
    const size_t count = j.pieces * item_of(&j, j.step->segments).slot->heads;
    for (size_t index = 0; dnk_worker_claim(context->worker, count, &index);) {
        size_t piece = 0;
        const item all = find_segment(&j, index, &piece);
        if (j.plan == BY_PARTS) {
            run_part(&j, &all, piece, context->shared + index * j.part_bytes);
        } else {
            run_item(&j, &all, piece);
        }
    }
}

const dnk_cpu_routine dnk_cpu_attention = {&dnk_op_attention, prepare, run, rounds};
