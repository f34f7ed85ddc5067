/* Products of packed weights with a few rows on Arm. Memory is the limit, so each panel is read once, in order. */
#ifndef DNK_KERNELS_ARM_STREAM_H
#define DNK_KERNELS_ARM_STREAM_H

#include "kernels/arm/codes.h"
#include "kernels/arm/dots.h"

enum { MOST_STREAM_ROWS = 4, AHEAD = 2048 };

INLINE void dot_span(dots sums[][QUARTERS], coding c, int8x16_t table, const uint8_t *run, const uint8_t *records,
                     size_t rows, size_t span) {
    UNROLL for (size_t i = 0; i < rows * QUARTERS; i++) sums[i / QUARTERS][i % QUARTERS] = no_dots();
    ROLLED for (size_t k = 0; k < span; k += DNK_RUN, run += 32 * c.bits) {
        UNROLL for (size_t line = 0; line < 32 * c.bits; line += LINE) __builtin_prefetch(run + line + AHEAD);
        UNROLL for (size_t i = 0; i < 2 * QUARTERS; i++) {
            const size_t step = i % 2;
            const size_t q = i / 2;
            const int8x16_t first = load_quad(c, table, run, 2 * step, q);
            const int8x16_t second = load_quad(c, table, run, 2 * step + 1, q);
            UNROLL for (size_t row = 0; row < rows; row++) {
                const uint8_t *pair = records + row / 2 * 2 * dnk_record_bytes(span);
                sums[row][q] = add_dots(sums[row][q], first, second, load_codes(pair + 2 * k + step * VECTOR), row % 2);
            }
        }
    }
}

/* `rows` may be one more than the product has. */
INLINE void stream_rows(const dnk_panel_set *shared, const dnk_integer_product *product, coding c, size_t rows) {
    const dnk_panel_set weights = *shared; /* Stores to `out` cannot change copies. */
    const dnk_integer_product p = *product;
    const int8x16_t table = load_table(&weights, c);
    for (size_t panel = 0; panel < weights.count; panel++) {
        const uint8_t *records = p.acts;
        for (size_t i = 0; i < p.count; i++, records += DNK_ARM_TILE_ROWS * dnk_record_bytes(p.span)) {
            const dnk_span_parts at = find_span(&weights, c, panel, p.span, p.first + i);
            dots sums[MOST_STREAM_ROWS][QUARTERS];
            header h;
            __builtin_prefetch(at.block + AHEAD);
            dot_span(sums, c, table, at.codes, records, rows, p.span);
            load_header(&weights, c, at, &h);
            UNROLL for (size_t row = 0; row < rows; row++) {
                if (row == MOST_STREAM_ROWS - 1 && row == p.rows) break;
                const float32x2_t trailer =
                    vreinterpret_f32_u8(vld1_u8(records + dnk_paired_offset(p.span, row) + 2 * p.span));
                float *out = p.out + panel * p.panel_stride + row * DNK_PANEL;
                UNROLL for (size_t q = 0; q < QUARTERS; q++) {
                    const float32x4_t scaled = vmulq_f32(vcvtq_f32_s32(finish_dots(sums[row][q])), h.scales[q]);
                    const float32x4_t before = vfmaq_lane_f32(vld1q_f32(out + 4 * q), h.offsets[q], trailer, 1);
                    vst1q_f32(out + 4 * q, vfmaq_lane_f32(before, scaled, trailer, 0));
                }
            }
        }
    }
}

INLINE void stream_coding(const dnk_panel_set *weights, const dnk_integer_product *p, coding c, size_t most_rows) {
    if (p->rows == 1) {
        stream_rows(weights, p, c, 1);
    } else if (p->rows == 2 || most_rows == 2) {
        stream_rows(weights, p, c, 2);
    } else {
        stream_rows(weights, p, c, MOST_STREAM_ROWS);
    }
}

/* `most_rows` is 2 or 4. */
INLINE void stream(const dnk_panel_set *weights, const dnk_integer_product *p, size_t most_rows) {
    const dnk_format *format = &weights->format;
    if (dnk_format_is_plain(format) && format->bits == 4) {
        stream_coding(weights, p, (coding){4, true, false}, most_rows);
        return;
    }
    switch (format->table ? 0 : format->bits) {
    case 2: stream_coding(weights, p, (coding){2, false, false}, most_rows); break;
    case 3: stream_coding(weights, p, (coding){3, false, false}, most_rows); break;
    case 4: stream_coding(weights, p, (coding){4, false, false}, most_rows); break;
    case 5: stream_coding(weights, p, (coding){5, false, false}, most_rows); break;
    case 6: stream_coding(weights, p, (coding){6, false, false}, most_rows); break;
    case 8: stream_coding(weights, p, (coding){8, true, false}, most_rows); break;
    default: stream_coding(weights, p, (coding){4, false, true}, most_rows); break;
    }
}

#endif
