#include "backend/opencl/tiles.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/opencl/kernels/linear.h"
#include "backend/opencl/store.h"
#include "base/size.h"
#include "platform/clock.h"

enum {
    TUNED_WEIGHTS = 1 << 18, /* A smaller matmul's time is that of its launch, and says nothing about its tiles. */
    TUNING_NS = 1000000000,  /* For one kind of matmul. After that, no more tiles are built. */
    MOST_TILES = 16
};

const dnk_cl_tiles dnk_cl_all_tiles[] = {
    {"decode-64", 1, 4, {64, 1}, 2},
    {"decode-128", 1, 4, {128, 1}, 4},
    {"decode-16", 1, 4, {16, 1}, 2},
    {"decode-simd-16", 1, DNK_PANEL, {1, 1}, 16},
    {"decode-simd-32", 1, DNK_PANEL, {1, 1}, 32},
    {"prefill-8x128", 8, 4, {128, 1}, 0},
    {"prefill-8x64", 8, 4, {64, 1}, 0},
    {"prefill-4x64", 4, 4, {16, 4}, 0},
    {"prefill-4x16", 4, 4, {16, 1}, 0},
    {"prefill-simd-4", 4, DNK_PANEL, {1, 1}, 0},
    {"prefill-simd-5", 5, DNK_PANEL, {1, 1}, 0},
    {0},
};
_Static_assert(DNK_COUNT_OF(dnk_cl_all_tiles) <= MOST_TILES, "raise MOST_TILES");

/* ---- The environment ---- */

static const char *requests(void) {
    const char *list = getenv("DUNNOCK_OPENCL_TILES");
    return list ? list : "";
}

/* Takes the first word off a list. */
static dnk_str next_word(const char **list) {
    const dnk_str word = {*list, strcspn(*list, ",")};
    *list += word.size + (word.data[word.size] != 0);
    return word;
}

static bool is_requested(const char *name) {
    for (const char *list = requests(); *list;) {
        if (dnk_str_is(next_word(&list), name)) return true;
    }
    return false;
}

static dnk_status find_forced(bool prefill, const dnk_cl_tiles **out, dnk_error *err) {
    for (const char *list = requests(); *list;) {
        const dnk_str word = next_word(&list);
        if (dnk_str_is(word, "untuned") || dnk_str_is(word, "convert")) continue;
        const dnk_cl_tiles *tiles = dnk_cl_all_tiles;
        while (tiles->name && !dnk_str_is(word, tiles->name)) tiles++;
        if (!tiles->name) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "DUNNOCK_OPENCL_TILES names '%.*s', and there are no such tiles",
                            (int)word.size, word.data);
        }
        if ((tiles->rows > 1) == prefill) *out = tiles;
    }
    return DNK_OK;
}

/* ---- Building ---- */

static bool is_simd(const dnk_cl_tiles *tiles) {
    return tiles->width == DNK_PANEL;
}

/* Spans that a decode work-group stages at once. They take about 10 KiB on a GPU, and 20 of a core's cache. */
static size_t chunk_of(const dnk_cl_tiles *tiles, size_t staged_bytes) {
    return (is_simd(tiles) ? 256 : 128) / staged_bytes;
}

typedef struct arithmetic {
    const char *option;
    size_t staged_bytes;
} arithmetic;

/* The variant decides this, and tuning never does: so timing cannot change a model's accuracy. Decode has no use for
 * int8, since it waits for memory either way. */
static arithmetic arithmetic_of(const dnk_cl_context *context, const dnk_cl_tiles *tiles, bool coded) {
    if (coded && is_simd(tiles)) return (arithmetic){" -DINT16_PRODUCTS", 2};
    if (coded && tiles->rows > 1 && dnk_cl_has(context, DNK_CL_DOT)) return (arithmetic){" -DINT8_PRODUCTS", 1};
    if (coded && dnk_cl_has(context, DNK_CL_HALF)) {
        return (arithmetic){is_requested("convert") ? " -DHALF_PRODUCTS -DCONVERT_CODES" : " -DHALF_PRODUCTS", 2};
    }
    return (arithmetic){"", sizeof(float)};
}

dnk_cl_tiled dnk_cl_tiles_apply(const dnk_cl_context *context, const dnk_cl_tiles *tiles, dnk_cl_operands operands) {
    const bool prefill = tiles->rows > 1;
    const bool coded = operands.coded;
    const arithmetic products = arithmetic_of(context, tiles, coded);
    dnk_cl_tiled out = {.file = prefill ? "linear_prefill.cl" : "linear_decode.cl",
                        .name = prefill ? "linear_prefill" : "linear_decode",
                        .staged_bytes = products.staged_bytes,
                        .reads_images = coded && !is_simd(tiles) && dnk_cl_has(context, DNK_CL_IMAGES)};
    char shape[64];
    if (prefill) {
        snprintf(shape, sizeof shape, "-DROWS=%zu", tiles->rows);
    } else {
        snprintf(shape, sizeof shape, "-DSLICES=%zu -DPANELS=%zu -DCHUNK=%zu%s",
                 tiles->local[0] * tiles->width / DNK_PANEL, tiles->panels, chunk_of(tiles, out.staged_bytes),
                 is_simd(tiles) && dnk_cl_has(context, DNK_CL_SIMD) ? " -DPREFETCH" : "");
    }
    snprintf(out.options, sizeof out.options, "-DWIDTH=%zu %s%s%s%s", tiles->width, shape, products.option,
             out.reads_images ? " -DTEXELS" : "", operands.any_codes ? " -DANY_CODES" : "");
    return out;
}

/* Builds the kernel, unless the device's own limits rule it out. */
static dnk_status check_fit(dnk_cl_context *context, const dnk_cl_tiles *tiles, dnk_cl_operands operands, bool *out,
                            dnk_error *err) {
    const dnk_cl_tiled tiled = dnk_cl_tiles_apply(context, tiles, operands);
    const size_t items = tiles->local[0] * tiles->local[1];
    const size_t local_bytes =
        chunk_of(tiles, tiled.staged_bytes) * ((DNK_CL_MAX_SPAN + 8) * tiled.staged_bytes + DNK_CL_SPAN_BYTES) +
        tiles->panels * items * tiles->width * sizeof(float);
    size_t limit = 0;
    if (items <= context->device.max_group_size && (tiles->rows > 1 || local_bytes <= context->device.local_memory)) {
        DNK_TRY(dnk_cl_kernel_limit(context, dnk_cl_tiled_function(&tiled), &limit, err));
    }
    *out = items <= limit;
    return DNK_OK;
}

/* ---- Choosing ---- */

typedef struct candidates {
    const dnk_cl_tiles *items[MOST_TILES];
    size_t count;
} candidates;

static size_t ratio(size_t a, size_t b) {
    return dnk_max(a, b) / dnk_min(a, b);
}

static size_t distance(const dnk_cl_tiles *tiles, const dnk_cl_facts *facts) {
    return 4 * ratio(tiles->rows, facts->tile_rows) + ratio(tiles->local[0] * tiles->local[1], facts->group_size);
}

/* Those that suit the variant, the nearest to the device's facts first. */
static candidates list_candidates(const dnk_cl_context *context, bool prefill) {
    const dnk_cl_facts *facts = context->device.facts;
    candidates list = {0};
    for (const dnk_cl_tiles *tiles = dnk_cl_all_tiles; tiles->name; tiles++) {
        if ((tiles->rows > 1) != prefill || is_simd(tiles) != dnk_cl_has(context, DNK_CL_SIMD)) continue;
        size_t at = list.count++;
        for (; at > 0 && distance(list.items[at - 1], facts) > distance(tiles, facts); at--) {
            list.items[at] = list.items[at - 1];
        }
        list.items[at] = tiles;
    }
    return list;
}

/* The first that fits or, with `timed`, the fastest of those that there is time to try. */
static dnk_status pick(dnk_cl_context *context, const dnk_cl_matmul *matmul, const candidates *list, bool timed,
                       const dnk_cl_tiles **out, dnk_error *err) {
    uint64_t deadline = 0;
    uint64_t least = UINT64_MAX;
    *out = NULL;
    for (size_t i = 0; i < list->count && (!*out || (timed && dnk_clock_ns() < deadline)); i++) {
        bool fits = false;
        uint64_t ns = 0;
        DNK_TRY(check_fit(context, list->items[i], matmul->operands, &fits, err));
        if (!fits) continue;
        if (timed) DNK_TRY(matmul->time(matmul->closure, list->items[i], &ns, err));
        if (!*out) deadline = dnk_clock_ns() + TUNING_NS;
        if (ns >= least - least / 16) continue; /* Within noise, the facts know better. */
        least = ns;
        *out = list->items[i];
    }
    return *out ? DNK_OK
                : dnk_fail(err, DNK_DEVICE_ERROR,
                           "its tiles need larger work-groups or more local memory than the device allows");
}

static dnk_status tune(dnk_cl_context *context, const dnk_cl_matmul *matmul, const candidates *list,
                       const dnk_cl_tiles **out, dnk_error *err) {
    char question[64];
    char answer[32] = {0};
    snprintf(question, sizeof question, "tiles prefill=%d coded=%d any=%d weights=%zu", matmul->prefill,
             matmul->operands.coded, matmul->operands.any_codes, matmul->weights);
    const bool known = dnk_cl_recall(context, question, answer, sizeof answer - 1);
    for (size_t i = 0; known && i < list->count; i++) {
        const candidates one = {{list->items[i]}, 1};
        if (strcmp(answer, one.items[0]->name) == 0 && pick(context, matmul, &one, false, out, NULL) == DNK_OK) {
            return DNK_OK;
        }
    }
    DNK_TRY(pick(context, matmul, list, true, out, err));
    memset(answer, 0, sizeof answer);
    snprintf(answer, sizeof answer, "%s", (*out)->name);
    dnk_cl_remember(context, question, answer, sizeof answer - 1);
    return DNK_OK;
}

dnk_status dnk_cl_tiles_choose(dnk_cl_context *context, const dnk_cl_matmul *matmul, const dnk_cl_tiles **out,
                               dnk_error *err) {
    const dnk_cl_tiles **chosen = &context->tiles[matmul->prefill][matmul->operands.coded][matmul->operands.any_codes];
    *out = *chosen;
    if (*out) return DNK_OK;
    DNK_TRY(find_forced(matmul->prefill, out, err));
    const candidates list = *out ? (candidates){{*out}, 1} : list_candidates(context, matmul->prefill);
    const bool timed = list.count > 1 && matmul->weights >= TUNED_WEIGHTS && !is_requested("untuned");
    DNK_TRY(timed ? tune(context, matmul, &list, out, err) : pick(context, matmul, &list, false, out, err));
    *chosen = *out;
    return DNK_OK;
}
