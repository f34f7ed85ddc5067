#include "backend/cpu/attention_pages.h"

#include <float.h>
#include <math.h>

#include "backend/cpu/cache_q8.h"
#include "base/size.h"

enum { PAGE = DNK_SCORE_BLOCK, AHEAD = 4, BURSTS = 3, LINE = 64 };

size_t dnk_cpu_query_bytes(size_t width) {
    return dnk_max(width * sizeof(float), dnk_coded_vector_bytes(width));
}

static void *query_of(const dnk_cpu_queries *q, size_t row) {
    const size_t width = q->slot->width;
    return (uint8_t *)q->vectors +
           row * (q->slot->dtype == DNK_I8 ? dnk_coded_vector_bytes(width) : width * sizeof(float));
}

void dnk_cpu_query_set(const dnk_cpu_queries *queries, size_t row, const float *query) {
    if (queries->slot->dtype == DNK_I8) {
        dnk_cpu_q8_encode(queries->slot, queries->kernels, query, DNK_CODED_QUERY, query_of(queries, row));
    } else {
        memcpy(query_of(queries, row), query, queries->slot->head_size * sizeof *query);
    }
}

/* A few rows and a page, of which each of them sees some. */
typedef struct tile {
    size_t page; /* Its first position. */
    const void *keys;
    const void *values;
    const uint8_t *const *ahead; /* The next AHEAD pages, for one tile of this page to prefetch; or NULL. */
    bool whole;                  /* Each row sees all of the page. */
    size_t first;
    size_t rows;
    float *scores; /* [row][PAGE] */
} tile;

/* Positions within a page. */
typedef struct view {
    size_t start;
    size_t end;
} view;

static view view_of(const dnk_cpu_queries *q, const tile *t, size_t row) {
    if (t->whole) return (view){0, PAGE};
    const size_t position = q->position + (t->first + row) / q->group;
    return (view){dnk_max(dnk_cpu_horizon(q->slot, position), t->page) - t->page,
                  dnk_min(PAGE, position + 1 - t->page)};
}

static void cap_and_mask(const dnk_cpu_queries *q, const tile *t) {
    if (q->soft_cap > 0) q->kernels->soft_cap(t->scores, t->rows * PAGE, q->soft_cap, t->scores);
    for (size_t row = 0; row < t->rows && !t->whole; row++) {
        const view seen = view_of(q, t, row);
        for (size_t i = 0; i < seen.start; i++) t->scores[row * PAGE + i] = -INFINITY;
        for (size_t i = seen.end; i < PAGE; i++) t->scores[row * PAGE + i] = -INFINITY;
    }
}

/* Decode waits for memory, which a core reads fastest in several streams. So while it works on a page, it asks for the
 * last quarter of the next page's keys and values, the third quarter of those of the page after, and so on. A core can
 * wait for only so many lines, so they go in a burst before each kernel. */
static void prefetch(const dnk_cpu_slot *slot, const tile *t, size_t burst) {
    if (!t->ahead) return;
    const size_t quarter = slot->key_bytes / AHEAD;
    const size_t lines = quarter / LINE;
    for (size_t line = lines * burst / BURSTS; line < lines * (burst + 1) / BURSTS; line++) {
        for (size_t i = 0; i < AHEAD; i++) {
            const uint8_t *keys = t->ahead[i] + (AHEAD - 1 - i) * quarter + line * LINE;
            __builtin_prefetch(keys);
            __builtin_prefetch(keys + slot->key_bytes);
        }
    }
}

static void gather_codes(const dnk_cpu_queries *q, const tile *t, dnk_cpu_gathered out) {
    const dnk_attention_kernels *kernels = q->kernels->attention;
    const size_t width = q->slot->width;
    _Alignas(64) dnk_page_weights weights[DNK_ATTENTION_ROWS];
    prefetch(q->slot, t, 0);
    kernels->score(query_of(q, t->first), t->rows, width, t->keys, t->scores);
    cap_and_mask(q, t);
    prefetch(q->slot, t, 1);
    kernels->weigh(t->scores, t->rows, t->values, out.softmax + t->first, weights);
    prefetch(q->slot, t, 2);
    kernels->mix(weights, t->rows, width, t->values, out.sums + t->first * width);
}

/* The values that no row sees may hold anything, so they are left out. */
static void gather_floats(const dnk_cpu_queries *q, const tile *t, dnk_cpu_gathered out) {
    const dnk_cpu_slot *slot = q->slot;
    void (*multiply)(const dnk_float_product *) =
        slot->dtype == DNK_F16 ? q->kernels->multiply_f16 : q->kernels->multiply_f32;
    const size_t width = slot->width;
    const view seen = {view_of(q, t, 0).start, view_of(q, t, t->rows - 1).end};
    prefetch(slot, t, 0);
    multiply(&(dnk_float_product){.rows = t->rows,
                                  .strips = dnk_divide_up(seen.end, DNK_PANEL),
                                  .depth = slot->head_size,
                                  .a = query_of(q, t->first),
                                  .a_stride = width,
                                  .b = t->keys,
                                  .b_stride = DNK_PANEL,
                                  .b_strip_stride = slot->head_size * DNK_PANEL,
                                  .out = t->scores,
                                  .out_stride = PAGE,
                                  .out_strip_stride = DNK_PANEL});
    cap_and_mask(q, t);
    prefetch(slot, t, 1);
    for (size_t row = t->first; row < t->first + t->rows; row++) {
        q->kernels->softmax(t->scores + (row - t->first) * PAGE, seen.end, &out.softmax[row], out.sums + row * width,
                            width);
    }
    prefetch(slot, t, 2);
    multiply(&(dnk_float_product){.rows = t->rows,
                                  .strips = width / DNK_PANEL,
                                  .depth = seen.end - seen.start,
                                  .a = t->scores + seen.start,
                                  .a_stride = PAGE,
                                  .b = (const uint8_t *)t->values + seen.start * width * dnk_dtype_size(slot->dtype),
                                  .b_stride = width,
                                  .b_strip_stride = DNK_PANEL,
                                  .out = out.sums + t->first * width,
                                  .out_stride = width,
                                  .out_strip_stride = DNK_PANEL,
                                  .accumulate = true});
}

void dnk_cpu_gather(const dnk_cpu_queries *queries, size_t from, size_t to, dnk_cpu_gathered out) {
    const dnk_cpu_slot *slot = queries->slot;
    const size_t last = queries->position + queries->rows / queries->group - 1;
    _Alignas(64) float scores[DNK_ATTENTION_ROWS * PAGE] = {0};
    memset(out.sums, 0, queries->rows * slot->width * sizeof *out.sums);
    for (size_t row = 0; row < queries->rows; row++) out.softmax[row] = (dnk_softmax){-INFINITY, 0};
    from = dnk_max(from, dnk_cpu_horizon(slot, queries->position) / PAGE * PAGE);
    for (size_t page = from; page < to && page <= last; page += PAGE) {
        const uint8_t *ahead[AHEAD];
        for (size_t i = 0; i < AHEAD; i++) {
            ahead[i] = dnk_cpu_keys(slot, queries->head, dnk_min(page + (i + 1) * PAGE, last));
        }
        tile t = {.page = page,
                  .keys = dnk_cpu_keys(slot, queries->head, page),
                  .values = dnk_cpu_values(slot, queries->head, page),
                  .ahead = ahead,
                  .whole = page + PAGE <= queries->position + 1 && dnk_cpu_horizon(slot, last) <= page,
                  .first = (page - dnk_min(page, queries->position)) * queries->group,
                  .scores = scores};
        size_t end = queries->rows;
        for (size_t token = last; dnk_cpu_horizon(slot, token) >= page + PAGE; token--) end -= queries->group;
        for (; t.first < end; t.first += t.rows, t.ahead = NULL) {
            t.rows = dnk_min(DNK_ATTENTION_ROWS, end - t.first);
            (slot->dtype == DNK_I8 ? gather_codes : gather_floats)(queries, &t, out);
        }
    }
}

void dnk_cpu_gathered_merge(const dnk_cpu_queries *queries, dnk_cpu_gathered whole, dnk_cpu_gathered part) {
    const size_t width = queries->slot->width;
    for (size_t row = 0; row < queries->rows; row++) {
        const dnk_softmax old = whole.softmax[row];
        const dnk_softmax fresh = part.softmax[row];
        if (fresh.total == 0) continue;
        const bool rises = fresh.largest > old.largest;
        const float gap = fabsf(fresh.largest - old.largest);
        const float fall = gap > 60 ? 0 : expf(-gap); /* Subnormals are slow. */
        const float keep = rises ? fall : 1;
        const float take = rises ? 1 : fall;
        float *restrict sums = whole.sums + row * width;
        const float *restrict more = part.sums + row * width;
        for (size_t i = 0; i < width; i++) sums[i] = sums[i] * keep + more[i] * take;
        whole.softmax[row] = (dnk_softmax){rises ? fresh.largest : old.largest, old.total * keep + fresh.total * take};
    }
}

bool dnk_cpu_gathered_finish(const dnk_cpu_queries *queries, dnk_cpu_gathered whole, size_t row, float *out) {
    const dnk_cpu_slot *slot = queries->slot;
    float *sums = whole.sums + row * slot->width;
    if (slot->dtype == DNK_I8) dnk_cpu_q8_turn(slot, queries->kernels, sums);
    const float factor = 1 / whole.softmax[row].total;
    int finite = 1;
    for (size_t i = 0; i < slot->head_size; i++) {
        out[i] = sums[i] * factor;
        finite &= fabsf(out[i]) <= FLT_MAX;
    }
    return finite;
}
