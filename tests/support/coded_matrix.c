#include "support/coded_matrix.h"

#include <stdlib.h>

#include "base/size.h"
#include "support/check.h"
#include "support/numbers.h"
#include "tensor/half.h"

const dnk_block *coded_matrix_block(const dnk_matrix *matrix, size_t channel, size_t depth) {
    const dnk_block *blocks = (const void *)matrix->data.data;
    return &blocks[channel / DNK_PANEL * dnk_divide_up(matrix->depth, matrix->group) + depth / matrix->group];
}

double coded_matrix_weight(const dnk_matrix *matrix, size_t channel, size_t depth) {
    const dnk_format *format = matrix->format;
    const dnk_block *block = coded_matrix_block(matrix, channel, depth);
    const size_t lane = channel % DNK_PANEL;
    const double scale = block->scales[lane];
    const int code = (int)block->codes[depth % matrix->group][lane];
    const int level = code + (1 << (format->bits - 1));
    if (format->table) return scale * format->table[level];
    if (format->has_offsets) return scale * level + block->offsets[lane];
    return scale * (code - (double)block->zeros[lane] * format->zero_step);
}

static void read_values(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    for (size_t k = first; k < first + count; k++) {
        *out++ = (float)coded_matrix_weight(matrix, channel, k);
    }
}

static void read_block(const dnk_matrix *matrix, size_t panel, size_t index, dnk_block *out) {
    *out = *coded_matrix_block(matrix, panel * DNK_PANEL, index * matrix->group);
}

static const dnk_layout layout = {.read = read_values, .read_block = read_block};

static float to_half(float value) {
    return dnk_f32_from_f16(dnk_f16_from_f32(value));
}

/* A scale or an offset of about `wanted`. `before` has the factors of an earlier block of the same section, or is NULL.
 */
static float choose_part(const dnk_format *format, float wanted, size_t lane, const dnk_factors *before,
                         dnk_random *random, dnk_factors *out) {
    if (!format->has_sections) return format->dtype == DNK_F16 ? to_half(wanted) : wanted;
    out->section[lane] = before ? before->section[lane] : to_half(wanted / 100);
    out->group[lane] = (int8_t)random_between(random, INT8_MIN, INT8_MAX);
    return out->section[lane] * (float)out->group[lane];
}

static void fill_lane(const dnk_format *format, size_t depth, size_t lane, bool extreme, dnk_random *random,
                      const dnk_block *before, dnk_block *block) {
    const int most = (1 << (format->bits - 1)) - 1;
    const int steps = format->zero_step != 0 ? (int)(1 / format->zero_step) : 0;
    const float scale = (float)(0.1 + 0.2 * dnk_random_unit(random)) / (float)(format->table ? 127 : most) *
                        (lane % 5 == 4 ? -1.0F : 1.0F);
    block->scales[lane] =
        choose_part(format, scale, lane, before ? &before->scale_factors : NULL, random, &block->scale_factors);
    if (format->has_offsets) {
        block->offsets[lane] = choose_part(format, -scale * (float)most, lane, before ? &before->offset_factors : NULL,
                                           random, &block->offset_factors);
    }
    block->zeros[lane] = (int8_t)(extreme ? (lane & 2 ? most : -most - 1) * steps
                                          : random_between(random, (-most - 1) * steps, most * steps));
    for (size_t k = 0; k < depth; k++) {
        block->codes[k][lane] =
            (int8_t)(extreme ? (lane & 1 ? most : -most - 1) : random_between(random, -most - 1, most));
    }
}

dnk_matrix coded_matrix_create(const dnk_format *format, size_t group, size_t channels, size_t depth, bool extreme,
                               dnk_random *random) {
    const size_t groups = dnk_divide_up(depth, group);
    const size_t count = dnk_divide_up(channels, DNK_PANEL) * groups;
    dnk_block *blocks = calloc(count, sizeof *blocks);
    require(blocks);
    for (size_t channel = 0; channel < channels; channel++) {
        for (size_t index = 0; index < groups; index++) {
            dnk_block *block = &blocks[channel / DNK_PANEL * groups + index];
            fill_lane(format, dnk_min(group, depth - index * group), channel % DNK_PANEL, extreme, random,
                      index * group % DNK_SECTION ? block - 1 : NULL, block);
        }
    }
    const dnk_bytes data = {(const uint8_t *)blocks, count * sizeof *blocks};
    return (dnk_matrix){&layout, channels, depth, data, .format = format, .group = group};
}

dnk_matrix plain_matrix(const float *values, size_t channels, size_t depth) {
    const dnk_bytes data = {(const uint8_t *)values, channels * depth * sizeof *values};
    return (dnk_matrix){&dnk_layout_rows, channels, depth, data, .dtype = DNK_F32};
}

dnk_matrix packed_matrix_create(const dnk_matrix *source, const dnk_packing *packing) {
    const dnk_panels panels = dnk_panels_measure(packing->format, packing->group, source->channels, source->depth);
    const size_t size = panels.count * panels.panel_bytes;
    uint8_t *data = aligned_alloc(DNK_PANELS_ALIGNMENT, dnk_round_up(size, DNK_PANELS_ALIGNMENT));
    require(data);
    memset(data, 0xA5, size);
    for (size_t panel = 0; panel < panels.count; panel++) {
        require(dnk_panels_pack(source, packing, panel, data + panel * panels.panel_bytes));
    }
    dnk_matrix packed;
    assert_ok(dnk_panels_open(packing->format, packing->group, source->channels, source->depth, (dnk_bytes){data, size},
                              &packed, &test_error));
    return packed;
}

void test_matrix_free(dnk_matrix *matrix) {
    free((void *)matrix->data.data);
    matrix->data.data = NULL;
}
