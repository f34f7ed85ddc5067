#include "kernels/portable/portable.h"

#include <math.h>

#include "base/size.h"
#include "tensor/half.h"
#include "tensor/planes.h"
#include "tensor/quantizers.h"

enum { TILE_ROWS = 4 };

/* ---- Integer matmul ---- */

static void quantize(const float *x, size_t depth, size_t span, uint8_t *records) {
    for (size_t first = 0; first < depth; first += span, records += TILE_ROWS * dnk_record_bytes(span)) {
        const size_t count = dnk_min(span, depth - first);
        uint32_t largest = 0; /* As bits, so that a NaN wins. */
        for (size_t k = 0; k < count; k++) {
            const uint32_t magnitude = dnk_f32_bits(x[first + k]) & 0x7FFFFFFFU;
            largest = magnitude > largest ? magnitude : largest;
        }
        dnk_span_trailer trailer = {.scale = dnk_f32_from_bits(largest) / 127};
        const float inverse = trailer.scale > 1e-36F ? 1 / trailer.scale : 0;
        int totals[2] = {0};
        for (size_t k = 0; k < span; k++) {
            const int code = k < count ? (int)dnk_clamp(dnk_round(x[first + k] * inverse), -127, 127) : 0;
            records[k] = (uint8_t)code;
            totals[k / 2 % 2] += code;
        }
        trailer.byte_bias = -128 * (totals[0] + totals[1]);
        trailer.sum = trailer.scale * (float)(totals[0] + totals[1]);
        for (size_t pair = 0; pair < 2; pair++) trailer.pair_bias[pair] = (int16_t)(-8 * totals[pair]);
        memcpy(records + span, &trailer, sizeof trailer);
    }
}

/* One span of one panel. Each channel's codes lie in a row, which suits the compilers' dot-product patterns. */
typedef struct unpacked_span {
    float scales[DNK_PANEL];
    float offsets[DNK_PANEL]; /* A weight is scale * code + offset. */
    int16_t codes[];          /* [channel][span] */
} unpacked_span;

static size_t unpacked_bytes(size_t span) {
    return sizeof(unpacked_span) + DNK_PANEL * span * sizeof(int16_t);
}

/* Part 0 of a header is its scales, and part 1 its offsets. */
static void load_part(const dnk_format *format, const dnk_span_parts *at, size_t part, float *out) {
    const int8_t *factors = (const int8_t *)at->block + part * DNK_PANEL;
    dnk_floats_load(format->dtype, at->section, part * DNK_PANEL, DNK_PANEL, out);
    for (size_t lane = 0; lane < DNK_PANEL && format->has_sections; lane++) out[lane] *= (float)factors[lane];
}

static void unpack_header(const dnk_panel_set *weights, const dnk_span_parts *at, unpacked_span *out) {
    const dnk_format *format = &weights->format;
    const int8_t *zeros = (const int8_t *)at->block + weights->header_bytes - DNK_PANEL;
    load_part(format, at, 0, out->scales);
    if (format->has_offsets) load_part(format, at, 1, out->offsets);
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        out->offsets[lane] = format->has_offsets
                                 ? out->offsets[lane] + out->scales[lane] * (float)dnk_format_middle(format)
                                 : -out->scales[lane] * (float)zeros[lane] * format->zero_step;
    }
}

static void unpack_span(const dnk_panel_set *weights, size_t panel, size_t span, size_t index, unpacked_span *out) {
    const dnk_span_parts at = dnk_span_find(weights, panel, span, index);
    const size_t bits = weights->format.bits;
    unpack_header(weights, &at, out);
    if (!dnk_format_is_plain(&weights->format)) {
        for (size_t i = 0; i < DNK_PANEL * span; i++) {
            out->codes[i] = (int16_t)dnk_code_value(&weights->format, dnk_run_code(bits, at.codes, i / span, i % span));
        }
        return;
    }
    const uint8_t *codes = at.codes;
    for (size_t first = 0; first < span; first += 32 / bits) {
        for (size_t lane = 0; lane < DNK_PANEL; lane++, codes += 4) {
            int16_t *to = &out->codes[lane * span + first];
            for (size_t k = 0; k < 4; k++) {
                to[k] = (int16_t)(bits == 8 ? (codes[k] ^ 0x80) - 0x80 : (codes[k] & 15) - 8);
            }
            for (size_t k = 0; k < 4 && bits == 4; k++) to[k + 4] = (int16_t)((codes[k] >> 4) - 8);
        }
    }
}

static void multiply_span(const unpacked_span *weights, const uint8_t *record, size_t rows, size_t span, float *out) {
    for (size_t row = 0; row < rows; row++, record += dnk_record_bytes(span), out += DNK_PANEL) {
        dnk_span_trailer trailer;
        int16_t acts[DNK_MAX_SPAN];
        memcpy(&trailer, record + span, sizeof trailer);
        for (size_t k = 0; k < span; k++) acts[k] = (int16_t)((record[k] ^ 0x80) - 0x80);
        for (size_t lane = 0; lane < DNK_PANEL; lane++) {
            int32_t dot = 0;
            for (size_t k = 0; k < span; k++) dot += acts[k] * weights->codes[lane * span + k];
            out[lane] += (float)dot * trailer.scale * weights->scales[lane] + weights->offsets[lane] * trailer.sum;
        }
    }
}

static void stream(const dnk_panel_set *weights, const dnk_integer_product *product) {
    union {
        unpacked_span span;
        uint8_t room[sizeof(unpacked_span) + sizeof(int16_t) * DNK_PANEL * DNK_MAX_SPAN];
    } unpacked;
    for (size_t panel = 0; panel < weights->count; panel++) {
        for (size_t i = 0; i < product->count; i++) {
            unpack_span(weights, panel, product->span, product->first + i, &unpacked.span);
            multiply_span(&unpacked.span, product->acts + i * TILE_ROWS * dnk_record_bytes(product->span),
                          product->rows, product->span, product->out + panel * product->panel_stride);
        }
    }
}

static void unpack(const dnk_panel_set *weights, const dnk_integer_product *product, void *unpacked) {
    uint8_t *out = unpacked;
    for (size_t i = 0; i < product->count; i++, out += unpacked_bytes(product->span)) {
        unpack_span(weights, 0, product->span, product->first + i, (void *)out);
    }
}

static void tile(const void *unpacked, size_t panels, const dnk_integer_product *product) {
    (void)panels;
    for (size_t i = 0; i < product->count; i++) {
        multiply_span((const void *)((const uint8_t *)unpacked + i * unpacked_bytes(product->span)),
                      product->acts + i * TILE_ROWS * dnk_record_bytes(product->span), product->rows, product->span,
                      product->out);
    }
}

/* ---- Floats ---- */

static void multiply(const dnk_float_product *p, dnk_dtype dtype) {
    enum { DEPTH = 64 }; /* Of the part of a strip that is widened once for all rows. */
    for (size_t strip = 0; strip < p->strips; strip++) {
        for (size_t first = 0; first < p->depth; first += DEPTH) {
            const size_t depth = dnk_min(DEPTH, p->depth - first);
            float b[DEPTH][DNK_PANEL];
            for (size_t k = 0; k < depth; k++) {
                dnk_floats_load(dtype, p->b, strip * p->b_strip_stride + (first + k) * p->b_stride, DNK_PANEL, b[k]);
            }
            for (size_t row = 0; row < p->rows; row++) {
                const float *a = p->a + row * p->a_stride + first;
                float *out = p->out + strip * p->out_strip_stride + row * p->out_stride;
                float sums[DNK_PANEL] = {0};
                for (size_t k = 0; k < depth; k++) {
#pragma GCC unroll 4 /* Unrolled whole, the loop over k is vectorised instead, at a third of the speed. */
                    for (size_t i = 0; i < DNK_PANEL; i++) sums[i] += a[k] * b[k][i];
                }
                for (size_t i = 0; i < DNK_PANEL; i++) out[i] = sums[i] + (p->accumulate || first > 0 ? out[i] : 0);
            }
        }
    }
}

static void multiply_f16(const dnk_float_product *product) {
    multiply(product, DNK_F16);
}

static void multiply_f32(const dnk_float_product *product) {
    multiply(product, DNK_F32);
}

static void softmax(float *scores, size_t count, dnk_softmax *row, float *sums, size_t width) {
    float largest = row->largest;
    for (size_t i = 0; i < count; i++) largest = scores[i] > largest ? scores[i] : largest;
    const float rescale = expf(row->largest - largest);
    *row = (dnk_softmax){largest, row->total * rescale};
    for (size_t i = 0; i < DNK_SCORE_BLOCK; i++) {
        scores[i] = i < count ? expf(scores[i] - largest) : 0;
        row->total += scores[i];
    }
    for (size_t i = 0; i < width; i++) sums[i] *= rescale;
}

static void normalize(const float *x, const float *gain, size_t count, float epsilon, float *out) {
    double squares = 0;
    for (size_t i = 0; i < count; i++) squares += (double)x[i] * x[i];
    const float factor = (float)(1 / sqrt(squares / (double)count + epsilon));
    for (size_t i = 0; i < count; i++) out[i] = x[i] * factor * gain[i];
}

static void swish(const float *x, const float *up, size_t count, float linear, float cubic, float *out) {
    for (size_t i = 0; i < count; i++) {
        out[i] = x[i] / (1 + expf(-x[i] * (linear + cubic * x[i] * x[i]))) * (up ? up[i] : 1);
    }
}

/* With no call and no branch, so that the loop vectorises. tanh(u) is the continued fraction u / (1 + u^2 / (3 + ...))
 * for a quarter of the argument, and then doubled twice. */
static void soft_cap(const float *x, size_t count, float cap, float *out) {
    for (size_t i = 0; i < count; i++) {
        float u = x[i] / cap / 4;
        u = u > 2.5F ? 2.5F : u < -2.5F ? -2.5F : u;
        const float square = u * u;
        const float above = u * (10395 + square * (1260 + square * 21));
        const float below = 10395 + square * (4725 + square * (210 + square));
        const float half = 2 * above * below / (below * below + above * above);
        out[i] = 2 * half / (1 + half * half) * cap;
    }
}

static void narrow(const float *x, size_t count, uint16_t *halves) {
    dnk_floats_store(DNK_F16, halves, 0, count, x);
}

const dnk_kernels dnk_kernels_portable = {
    .name = "portable",
    .tile_rows = TILE_ROWS,
    .tile_panels = 1,
    .stream_rows = TILE_ROWS,
    .quantize = quantize,
    .bits_4 = {stream, unpack, tile, 512},
    .bits_8 = {stream, unpack, tile, 512},
    .any_bits = {stream, unpack, tile, 512},
    .multiply_f16 = multiply_f16,
    .multiply_f32 = multiply_f32,
    .softmax = softmax,
    .normalize = normalize,
    .swish = swish,
    .soft_cap = soft_cap,
    .narrow = narrow,
    .attention = &dnk_attention_portable,
};
