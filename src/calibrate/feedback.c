#include "calibrate/feedback.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "platform/memory.h"
#include "tensor/quantizers.h"

enum { BLOCK_PLACES = 48 }; /* Their share of all later errors is one product. */

typedef struct packer {
    const dnk_team *team;
    const dnk_matrix *source;
    const dnk_moments *moments;
    const dnk_packing *packing;
    dnk_panels panels;
    size_t padded;     /* The depth, in whole groups. */
    float *importance; /* [padded] */
    double *losses;    /* By work item. */
    dnk_region scratch;
    size_t scratch_bytes; /* Of each worker. */
    uint8_t *out;
} packer;

/* A work item: up to DNK_BAND_STRIPS panels, whose channels are independent. */
typedef struct band {
    size_t strips;
    float *weights;    /* [strip][padded][16] */
    float *errors;     /* [place][strip][16]: the weight less its rounded value; before that, the wanted move. */
    dnk_block *blocks; /* [strip][group] */
} band;

/* The grids are fixed before any feedback, so that groups stay runs of neighbours whatever the order of rounding. */
static void choose_grids(const packer *p, size_t panel, float *weights, dnk_block *blocks) {
    const dnk_format *format = p->packing->format;
    const size_t group = p->packing->group;
    for (size_t index = 0; index < p->panels.groups; index++) {
        float *own = weights + index * group * DNK_PANEL;
        const float *importance = p->importance + index * group;
        dnk_matrix_read_panel(p->source, panel, index * group, group, own);
        if (format->zero_step == 0) {
            dnk_quantize_symmetric(own, importance, group, format->bits, &blocks[index]);
            continue;
        }
        dnk_quantize_q4_whole(own, importance, group, &blocks[index]);
        for (size_t lane = 0; lane < DNK_PANEL; lane++) {
            blocks[index].zeros[lane] = (int8_t)(int)((float)blocks[index].zeros[lane] / format->zero_step);
        }
    }
    for (size_t first = 0; format->has_sections && first < p->panels.groups; first += DNK_SECTION / group) {
        dnk_section_share_scales(blocks + first, dnk_min(DNK_SECTION / group, p->panels.groups - first));
    }
}

/* Rounds one depth of a panel, and adds the squares of what that missed by to `missed`. */
static void round_lanes(const dnk_format *format, dnk_block *restrict block, size_t depth,
                        const float *restrict weights, float *restrict errors, float *restrict missed) {
    const float most = (float)dnk_format_middle(format) - 1;
    const float step = format->zero_step;
    DNK_EACH_LANE (lane) {
        const float scale = block->scales[lane];
        const float zero = (float)block->zeros[lane] * step;
        const float wanted = weights[lane] + errors[lane];
        const float code = dnk_round(dnk_clamp(wanted / (scale != 0 ? scale : INFINITY) + zero, -most - 1, most));
        const float value = scale * (code - zero);
        block->codes[depth][lane] = (int8_t)(int)code;
        errors[lane] = weights[lane] - value;
        missed[lane] += (wanted - value) * (wanted - value);
    }
}

/* Moves places [first, first + count) for the errors at places [from, end). */
static void feed_back(const packer *p, const band *b, size_t first, size_t count, size_t from, size_t end) {
    dnk_team_accumulate(p->team, (dnk_float_product){.rows = count,
                                                     .strips = b->strips,
                                                     .depth = end - from,
                                                     .a = p->moments->values + first * p->moments->stride + from,
                                                     .a_stride = p->moments->stride,
                                                     .b = b->errors + from * DNK_BAND,
                                                     .b_stride = DNK_BAND,
                                                     .b_strip_stride = DNK_PANEL,
                                                     .out = b->errors + first * DNK_BAND,
                                                     .out_stride = DNK_BAND,
                                                     .out_strip_stride = DNK_PANEL});
}

static double round_place(const packer *p, const band *b, size_t place) {
    const size_t depth = p->moments->order[place];
    const size_t group = p->packing->group;
    float missed[DNK_PANEL] = {0};
    for (size_t strip = 0; strip < b->strips; strip++) {
        round_lanes(p->packing->format, &b->blocks[strip * p->panels.groups + depth / group], depth % group,
                    b->weights + (strip * p->padded + depth) * DNK_PANEL,
                    b->errors + place * DNK_BAND + strip * DNK_PANEL, missed);
    }
    float sum = 0;
    for (size_t lane = 0; lane < DNK_PANEL; lane++) sum += missed[lane];
    return (double)sum * (double)p->moments->weights[place];
}

static void pack_band(void *context, size_t item, size_t worker) {
    const packer *p = context;
    const size_t depth = p->source->depth;
    const size_t groups = p->panels.groups;
    const size_t panel = item * DNK_BAND_STRIPS;
    band b = {.strips = dnk_min(DNK_BAND_STRIPS, p->panels.count - panel),
              .weights = (void *)(p->scratch.data + worker * p->scratch_bytes)};
    b.errors = b.weights + p->padded * DNK_BAND;
    b.blocks = (void *)(b.errors + p->padded * DNK_BAND);
    for (size_t strip = 0; strip < b.strips; strip++) {
        choose_grids(p, panel + strip, b.weights + strip * p->padded * DNK_PANEL, b.blocks + strip * groups);
    }
    memset(b.errors, 0, depth * DNK_BAND * sizeof *b.errors);
    double loss = 0;
    for (size_t end = depth, first = 0; end > 0; end = first) {
        first = end - dnk_min(end, BLOCK_PLACES);
        feed_back(p, &b, first, end - first, end, depth);
        for (size_t place = end; place-- > first;) {
            feed_back(p, &b, place, 1, place + 1, end);
            loss += round_place(p, &b, place);
        }
    }
    p->losses[item] = loss;
    for (size_t i = 0; i < b.strips * groups; i++) {
        dnk_panels_store(p->packing, &p->panels, i % groups, &b.blocks[i],
                         p->out + (panel + i / groups) * p->panels.panel_bytes);
    }
}

dnk_status dnk_feedback_pack(const dnk_team *team, const dnk_matrix *source, const dnk_moments *moments,
                             const dnk_packing *packing, uint8_t *out, double *out_loss, dnk_error *err) {
    packer p = {.team = team, .source = source, .moments = moments, .packing = packing};
    p.out = out;
    p.panels = dnk_panels_measure(packing->format, packing->group, source->channels, source->depth);
    p.padded = p.panels.groups * packing->group;
    p.scratch_bytes = dnk_round_up(
        2 * p.padded * DNK_BAND * sizeof(float) + DNK_BAND_STRIPS * p.panels.groups * sizeof(dnk_block), 4096);
    DNK_TRY(dnk_region_create(dnk_pool_size(team->pool) * p.scratch_bytes, "calibration", &p.scratch, err));
    const size_t items = dnk_divide_up(p.panels.count, DNK_BAND_STRIPS);
    p.importance = calloc(p.padded, sizeof *p.importance);
    p.losses = calloc(items, sizeof *p.losses);
    const bool fits = p.importance && p.losses;
    *out_loss = 0;
    if (fits) {
        for (size_t place = 0; place < source->depth; place++) {
            p.importance[moments->order[place]] = moments->weights[place];
        }
        dnk_team_each(team, items, pack_band, &p);
        for (size_t item = 0; item < items; item++) *out_loss += p.losses[item];
    }
    free(p.importance);
    free(p.losses);
    dnk_region_free(&p.scratch);
    return fits ? DNK_OK : dnk_fail_memory(err);
}
