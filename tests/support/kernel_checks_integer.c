#include <math.h>

#include "base/size.h"
#include "support/check.h"
#include "support/coded_matrix.h"
#include "support/guarded.h"
#include "support/kernel_checks.h"
#include "support/numbers.h"

/* ---- Activations ---- */

/* Up to the end of the last record of the last of `rows` rows. */
static size_t records_bytes(const dnk_kernels *kernels, size_t depth, size_t span, size_t rows) {
    rows += kernels->paired && rows % 2;
    return ((dnk_divide_up(depth, span) - 1) * kernels->tile_rows + rows) * dnk_record_bytes(span);
}

enum { PIECE = 8, MOST_RECORD_BYTES = DNK_MAX_SPAN + sizeof(dnk_span_trailer) };

/* Gathers a row's record for the span that starts at depth `first`. */
static void read_record(const dnk_kernels *kernels, const uint8_t *records, size_t span, size_t first, size_t row,
                        uint8_t *out) {
    records += first / span * kernels->tile_rows * dnk_record_bytes(span) + dnk_record_offset(kernels, span, row);
    for (size_t at = 0; at < dnk_record_bytes(span); at += PIECE) {
        memcpy(out + at, records + (at << kernels->paired), PIECE);
    }
}

static dnk_span_trailer trailer_of(const uint8_t *record, size_t span) {
    dnk_span_trailer trailer;
    memcpy(&trailer, record + span, sizeof trailer);
    return trailer;
}

static void check_record(const uint8_t *record, const float *x, size_t count, size_t span) {
    const dnk_span_trailer trailer = trailer_of(record, span);
    double largest = 0;
    int pairs[2] = {0};
    for (size_t k = 0; k < span; k++) {
        const double value = k < count ? x[k] : 0;
        const int code = (record[k] ^ 0x80) - 0x80;
        require(code >= -127 && (value != 0 || code == 0));
        assert_near((double)code * trailer.scale, value, 0.5001 * trailer.scale + 2e-34);
        largest = fmax(largest, fabs(value));
        pairs[k / 2 % 2] += code;
    }
    const double sum = (double)trailer.scale * (pairs[0] + pairs[1]);
    assert_near(trailer.scale, largest / 127, 2e-7 * largest / 127 + 1e-44);
    assert_near(trailer.sum, sum, 2e-7 * fabs(sum));
    assert_near(trailer.byte_bias, -128 * (pairs[0] + pairs[1]), 0);
    for (size_t pair = 0; pair < 2; pair++) assert_near(trailer.pair_bias[pair], -8 * pairs[pair], 0);
}

void check_quantize(const dnk_kernels *kernels) {
    static const float reaches[] = {1, 0, 1e-40F, 1e-35F, 1e-20F, 3e4F, 1e36F};
    dnk_random random = {1};
    for (size_t span = 16; span <= DNK_MAX_SPAN; span *= 2) {
        const size_t bytes = dnk_record_bytes(span);
        for (size_t depth = 1; depth <= 200; depth++) {
            const float reach = reaches[depth % DNK_COUNT_OF(reaches)];
            name_case("span %zu, depth %zu, values up to %g", span, depth, reach);
            float *x = guarded_create(depth * sizeof *x);
            random_floats(&random, reach, depth, x);
            for (size_t k = 0; k < depth && depth % 5 == 0; k++) x[k] = depth % 2 ? reach : -reach;
            uint8_t *records = guarded_create(records_bytes(kernels, depth, span, 1));
            kernels->quantize(x, depth, span, records);
            for (size_t first = 0; first < depth; first += span) {
                uint8_t record[MOST_RECORD_BYTES] = {0};
                read_record(kernels, records, span, first, 0, record);
                check_record(record, x + first, depth - first, span);
                for (size_t row = 1; row < (first + span < depth ? kernels->tile_rows : 1 + (size_t)kernels->paired);
                     row++) {
                    read_record(kernels, records, span, first, row, record);
                    assert_untouched(record, bytes);
                }
            }
            guarded_free(records);
            guarded_free(x);
        }
    }
}

/* ---- Products ---- */

enum { CHANNELS = DNK_STREAM_PANELS * DNK_PANEL };

typedef enum filling { RANDOM, EXTREME, NAN_IN_ODD_ROWS } filling;

/* A whole tile of rows and a whole set of panels, of which each run takes the first few. */
typedef struct problem {
    const dnk_kernels *kernels;
    const dnk_integer_kernels *integer;
    const dnk_format *format;
    size_t group;
    size_t span;
    size_t depth;
    dnk_panel_set weights;
    uint8_t *records;
    double expected[DNK_MAX_TILE_ROWS][CHANNELS];
    double magnitude[DNK_MAX_TILE_ROWS][CHANNELS]; /* Of the terms, which bounds the rounding error. */
} problem;

static void pack_weights(problem *p, const dnk_matrix *matrix) {
    const dnk_panels panels = dnk_panels_measure(p->format, p->group, CHANNELS, p->depth);
    p->weights = dnk_panel_set_for(matrix);
    for (size_t panel = 0; panel < DNK_STREAM_PANELS; panel++) {
        uint8_t *bytes = guarded_create(panels.panel_bytes);
        require(dnk_panels_pack(matrix, &(dnk_packing){p->format, p->group, NULL}, panel, bytes));
        p->weights.panels[panel] = bytes;
    }
}

static void quantize_rows(problem *p, filling fill, dnk_random *random) {
    float *x = guarded_create(p->depth * sizeof *x);
    p->records = guarded_create(records_bytes(p->kernels, p->depth, p->span, p->kernels->tile_rows));
    for (size_t row = 0; row < p->kernels->tile_rows; row++) {
        random_floats(random, (float)(row + 1), p->depth, x);
        /* Codes of 127, of -127, and of both, changing with each pair of depths. */
        for (size_t k = 0; k < p->depth && fill == EXTREME; k++) x[k] = (row & 2 ? k / 2 + row : row) & 1 ? -2 : 2;
        if (fill == NAN_IN_ODD_ROWS && row % 2) x[random_between(random, 0, (int)p->depth - 1)] = row & 2 ? -NAN : NAN;
        p->kernels->quantize(x, p->depth, p->span, p->records + dnk_record_offset(p->kernels, p->span, row));
    }
    guarded_free(x);
}

static void expect_span(problem *p, const dnk_matrix *matrix, size_t row, size_t first) {
    uint8_t record[MOST_RECORD_BYTES] = {0};
    read_record(p->kernels, p->records, p->span, first, row, record);
    const double scale = trailer_of(record, p->span).scale;
    const size_t count = dnk_min(p->span, p->depth - first);
    const double levels = p->format->table ? 256 : 1 << p->format->bits;
    for (size_t channel = 0; channel < CHANNELS; channel++) {
        const dnk_block *block = coded_matrix_block(matrix, channel, first);
        const size_t lane = channel % DNK_PANEL;
        double dot = 0;
        for (size_t k = 0; k < count; k++) dot += (int8_t)record[k] * coded_matrix_weight(matrix, channel, first + k);
        p->expected[row][channel] += scale * dot;
        p->magnitude[row][channel] +=
            fabs(scale) * (double)(count * 127) * (fabsf(block->scales[lane]) * levels + fabsf(block->offsets[lane]));
    }
}

/* Two calls, so that one starts past the first span. */
static void run_stream(const problem *p, const dnk_panel_set *weights, dnk_integer_product product) {
    const size_t spans = product.count;
    product.count = p->depth / p->group / 2 * (p->group / p->span);
    if (product.count) p->integer->stream(weights, &product);
    product.first = product.count;
    product.count = spans - product.first;
    product.acts += product.first * p->kernels->tile_rows * dnk_record_bytes(p->span);
    p->integer->stream(weights, &product);
}

static void run_tiles(const problem *p, const dnk_panel_set *weights, dnk_integer_product product) {
    const size_t spans = product.count;
    const size_t slice = p->integer->unpack_depth / p->span;
    void *unpacked = guarded_create(DNK_UNPACKED_BYTES);
    for (; product.first < spans; product.first += slice) {
        product.count = dnk_min(slice, spans - product.first);
        p->integer->unpack(
            weights, &(dnk_integer_product){.span = p->span, .first = product.first, .count = product.count}, unpacked);
        p->integer->tile(unpacked, weights->count, &product);
        if (product.first + slice < spans) product.acts += slice * p->kernels->tile_rows * dnk_record_bytes(p->span);
    }
    guarded_free(unpacked);
}

static float initial_value(size_t row, size_t channel) {
    return (float)(row * CHANNELS + channel) / 512 - 0.5F;
}

static void check_run(const problem *p, bool streams, size_t rows, size_t panels) {
    name_case("%s of %s, group %zu, span %zu, depth %zu, %zu rows, %zu panels", streams ? "stream" : "tile",
              p->format->name, p->group, p->span, p->depth, rows, panels);
    enum { GAP = DNK_PANEL + 1 };
    const size_t stride = rows * DNK_PANEL + GAP;
    float *out = guarded_create((panels * stride - GAP) * sizeof *out);
    uint8_t *acts = guarded_copy(p->records, records_bytes(p->kernels, p->depth, p->span, rows));
    dnk_panel_set weights = p->weights;
    weights.count = panels;
    for (size_t panel = panels; panel < DNK_STREAM_PANELS; panel++) weights.panels[panel] = NULL;
    for (size_t row = 0; row < rows; row++) {
        for (size_t c = 0; c < panels * DNK_PANEL; c++) {
            out[c / DNK_PANEL * stride + row * DNK_PANEL + c % DNK_PANEL] = initial_value(row, c);
        }
    }
    const dnk_integer_product product = {.acts = acts,
                                         .rows = rows,
                                         .span = p->span,
                                         .count = dnk_divide_up(p->depth, p->span),
                                         .out = out,
                                         .panel_stride = stride};
    (streams ? run_stream : run_tiles)(p, &weights, product);
    for (size_t row = 0; row < rows; row++) {
        for (size_t c = 0; c < panels * DNK_PANEL; c++) {
            assert_near(out[c / DNK_PANEL * stride + row * DNK_PANEL + c % DNK_PANEL],
                        initial_value(row, c) + p->expected[row][c], 1e-6 * (1 + p->magnitude[row][c]));
        }
    }
    for (size_t panel = 1; panel < panels; panel++) assert_untouched(out + panel * stride - GAP, GAP * sizeof *out);
    guarded_free(acts);
    guarded_free(out);
}

/* Runs every count of rows and panels, or only the most of each. */
static void check_problem(problem *p, filling fill, bool every_count, dnk_random *random) {
    const dnk_kernels *kernels = p->kernels;
    dnk_matrix matrix = coded_matrix_create(p->format, p->group, CHANNELS, p->depth, fill == EXTREME, random);
    pack_weights(p, &matrix);
    quantize_rows(p, fill, random);
    for (size_t row = 0; row < kernels->tile_rows; row++) {
        for (size_t first = 0; first < p->depth; first += p->span) expect_span(p, &matrix, row, first);
        require((bool)isnan(p->expected[row][0]) == (fill == NAN_IN_ODD_ROWS && row % 2));
    }
    for (int streams = 0; streams < 2; streams++) {
        const size_t most_rows = streams ? kernels->stream_rows : kernels->tile_rows;
        const size_t most_panels = streams ? DNK_STREAM_PANELS : kernels->tile_panels;
        for (size_t rows = every_count ? 1 : most_rows; rows <= most_rows; rows++) {
            for (size_t panels = every_count ? 1 : most_panels; panels <= most_panels; panels++) {
                check_run(p, streams, rows, panels);
            }
        }
    }
    for (size_t panel = 0; panel < DNK_STREAM_PANELS; panel++) guarded_free((void *)p->weights.panels[panel]);
    guarded_free(p->records);
    test_matrix_free(&matrix);
}

typedef size_t depth_rule(const problem *p, dnk_random *random);

/* Every quantized format, group and span. */
static void sweep(const dnk_kernels *kernels, depth_rule *depth, filling fill, bool every_count) {
    dnk_random random = {2};
    for (const dnk_format *const *format = dnk_formats; *format; format++) {
        if ((*format)->bits == 0) continue;
        const dnk_integer_kernels *integer = dnk_kernels_for(kernels, *format);
        for (size_t group = DNK_MIN_GROUP; group <= DNK_MAX_GROUP; group *= 2) {
            if (!dnk_format_takes_group(*format, group)) continue;
            for (size_t span = 16; span <= dnk_min(group, DNK_MAX_SPAN); span *= 2) {
                problem p = {.kernels = kernels, .integer = integer, .format = *format, .group = group, .span = span};
                p.depth = depth(&p, &random);
                check_problem(&p, fill, every_count, &random);
            }
        }
    }
}

static size_t two_groups(const problem *p, dnk_random *random) {
    (void)random;
    return 2 * p->group;
}

static size_t part_of_a_group(const problem *p, dnk_random *random) {
    return 1 + dnk_random_next(random) % (p->group - 1);
}

static size_t two_groups_and_a_part(const problem *p, dnk_random *random) {
    return two_groups(p, random) + part_of_a_group(p, random);
}

static size_t more_than_one_slice(const problem *p, dnk_random *random) {
    return p->integer->unpack_depth + part_of_a_group(p, random);
}

void check_integer_products(const dnk_kernels *kernels) {
    sweep(kernels, part_of_a_group, RANDOM, false);
    sweep(kernels, two_groups_and_a_part, RANDOM, true);
}

void check_integer_extremes(const dnk_kernels *kernels) {
    sweep(kernels, two_groups, EXTREME, false);
}

void check_integer_slices(const dnk_kernels *kernels) {
    sweep(kernels, more_than_one_slice, RANDOM, false);
}

void check_integer_nans(const dnk_kernels *kernels) {
    sweep(kernels, part_of_a_group, NAN_IN_ODD_ROWS, false);
}
