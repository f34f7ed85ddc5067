#include "tensor/ggml.h"

#include "base/size.h"
#include "tensor/half.h"

/* ---- Fields ---- */

static float half_at(const uint8_t *at) {
    return dnk_f32_from_f16((uint16_t)(at[0] | at[1] << 8));
}

/* Field number `index` of `bits` bits, where each `width` bytes hold their lowest fields first, then their next. */
static inline int field_at(const uint8_t *bytes, size_t bits, size_t width, size_t index) {
    const size_t layer = index / width;
    return bytes[layer / (8 / bits) * width + index % width] >> layer % (8 / bits) * bits & ((1 << bits) - 1);
}

static float set_factors(dnk_factors *factors, size_t lane, float section, int group) {
    factors->section[lane] = section;
    factors->group[lane] = (int8_t)group;
    return section * (float)group;
}

/* ---- Blocks of 32: a scale, perhaps an offset, perhaps 32 fifth bits, then the low bits ---- */

static inline void read_small(const uint8_t *block, bool has_offset, bool has_fifth, size_t lane, dnk_block *out) {
    const uint8_t *fifth = block + (has_offset ? 4 : 2);
    const uint8_t *low = fifth + (has_fifth ? 4 : 0);
    out->scales[lane] = half_at(block);
    if (has_offset) out->offsets[lane] = half_at(block + 2);
    for (size_t k = 0; k < 32; k++) {
        out->codes[k][lane] = (int8_t)(field_at(low, 4, 16, k) + (has_fifth ? 16 * field_at(fifth, 1, 1, k) - 16 : -8));
    }
}

static void read_q4_0(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    (void)index;
    read_small(block, false, false, lane, out);
}

static void read_q4_1(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    (void)index;
    read_small(block, true, false, lane, out);
}

static void read_q5_0(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    (void)index;
    read_small(block, false, true, lane, out);
}

static void read_q5_1(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    (void)index;
    read_small(block, true, true, lane, out);
}

static void read_q8_0(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    (void)index;
    out->scales[lane] = half_at(block);
    for (size_t k = 0; k < 32; k++) out->codes[k][lane] = (int8_t)block[2 + k];
}

/* ---- Blocks of 256. Each comment lists a block's parts and their bytes. Minimums are subtracted. ---- */

/* Scale and minimum of each group 16; codes 64; scale 2; minimum 2. */
static void read_q2_k(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    out->scales[lane] = set_factors(&out->scale_factors, lane, half_at(block + 80), block[index] & 15);
    out->offsets[lane] = set_factors(&out->offset_factors, lane, -half_at(block + 82), block[index] >> 4);
    for (size_t k = 0; k < 16; k++) out->codes[k][lane] = (int8_t)(field_at(block + 16, 2, 32, 16 * index + k) - 2);
}

/* Third bits 32; low bits 64; the groups' scales, low bits 8 and high bits 4; scale 2. */
static void read_q3_k(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    const int scale = field_at(block + 96, 4, 8, index) + 16 * field_at(block + 104, 2, 4, index) - 32;
    out->scales[lane] = set_factors(&out->scale_factors, lane, half_at(block + 108), scale);
    for (size_t k = 0, at = 16 * index; k < 16; k++, at++) {
        out->codes[k][lane] = (int8_t)(field_at(block + 32, 2, 32, at) + 4 * field_at(block, 1, 32, at) - 4);
    }
}

/* Scale 2; minimum 2; the first four groups' scales 4 and minimums 4, whose top bits are those of the last four's; the
 * last four's low bits 4. */
static void read_k_header(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    int factors[2];
    for (size_t part = 0; part < 2; part++) {
        const int byte = block[4 + 4 * part + index % 4];
        factors[part] = index < 4 ? byte & 63 : field_at(block + 12, 4, 4, 4 * part + index % 4) + byte / 64 * 16;
    }
    out->scales[lane] = set_factors(&out->scale_factors, lane, half_at(block), factors[0]);
    out->offsets[lane] = set_factors(&out->offset_factors, lane, -half_at(block + 2), factors[1]);
}

/* That header 16; codes 128. */
static void read_q4_k(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    read_k_header(block, index, lane, out);
    for (size_t k = 0; k < 32; k++) out->codes[k][lane] = (int8_t)(field_at(block + 16, 4, 32, 32 * index + k) - 8);
}

/* That header 16; fifth bits 32; low bits 128. */
static void read_q5_k(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    read_k_header(block, index, lane, out);
    for (size_t k = 0, at = 32 * index; k < 32; k++, at++) {
        out->codes[k][lane] = (int8_t)(field_at(block + 48, 4, 32, at) + 16 * field_at(block + 16, 1, 32, at) - 16);
    }
}

/* Low bits 128; high bits 64; the groups' scales 16; scale 2. */
static void read_q6_k(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    out->scales[lane] = set_factors(&out->scale_factors, lane, half_at(block + 208), (int8_t)block[192 + index]);
    for (size_t k = 0, at = 16 * index; k < 16; k++, at++) {
        out->codes[k][lane] = (int8_t)(field_at(block, 4, 64, at) + 16 * field_at(block + 128, 2, 32, at) - 32);
    }
}

/* Scale 2; the groups' scales, high bits 2 and low bits 4; codes 128. */
static void read_iq4_xs(const uint8_t *block, size_t index, size_t lane, dnk_block *out) {
    const int scale = field_at(block + 4, 4, 1, index) + 16 * field_at(block + 2, 2, 1, index) - 32;
    out->scales[lane] = set_factors(&out->scale_factors, lane, half_at(block), scale);
    for (size_t k = 0; k < 32; k++) out->codes[k][lane] = (int8_t)(field_at(block + 8, 4, 16, 32 * index + k) - 8);
}

/* ---- Types ---- */

static const dnk_ggml_type types[] = {
    [0] = {"F32", 1, 4, .dtype = DNK_F32, .supported = true},
    [1] = {"F16", 1, 2, .dtype = DNK_F16, .supported = true},
    [2] = {"Q4_0", 32, 18, &dnk_format_q4_0, 32, read_q4_0, .supported = true},
    [3] = {"Q4_1", 32, 20, &dnk_format_q4_1, 32, read_q4_1, .supported = true},
    [6] = {"Q5_0", 32, 22, &dnk_format_q5_0, 32, read_q5_0, .supported = true},
    [7] = {"Q5_1", 32, 24, &dnk_format_q5_1, 32, read_q5_1, .supported = true},
    [8] = {"Q8_0", 32, 34, &dnk_format_q8, 32, read_q8_0, .supported = true},
    [9] = {"Q8_1", 32, .block_bytes = 36},
    [10] = {"Q2_K", 256, 84, &dnk_format_q2_k, 16, read_q2_k, .supported = true},
    [11] = {"Q3_K", 256, 110, &dnk_format_q3_k, 16, read_q3_k, .supported = true},
    [12] = {"Q4_K", 256, 144, &dnk_format_q4_k, 32, read_q4_k, .supported = true},
    [13] = {"Q5_K", 256, 176, &dnk_format_q5_k, 32, read_q5_k, .supported = true},
    [14] = {"Q6_K", 256, 210, &dnk_format_q6_k, 16, read_q6_k, .supported = true},
    [15] = {"Q8_K", 256, .block_bytes = 292},
    [16] = {"IQ2_XXS", 256, .block_bytes = 66},
    [17] = {"IQ2_XS", 256, .block_bytes = 74},
    [18] = {"IQ3_XXS", 256, .block_bytes = 98},
    [19] = {"IQ1_S", 256, .block_bytes = 50},
    [20] = {"IQ4_NL", 32, 18, &dnk_format_iq4_nl, 32, read_q4_0, .supported = true},
    [21] = {"IQ3_S", 256, .block_bytes = 110},
    [22] = {"IQ2_S", 256, .block_bytes = 82},
    [23] = {"IQ4_XS", 256, 136, &dnk_format_iq4_xs, 32, read_iq4_xs, .supported = true},
    [24] = {"I8", 1, .block_bytes = 1},
    [25] = {"I16", 1, .block_bytes = 2},
    [26] = {"I32", 1, .block_bytes = 4},
    [27] = {"I64", 1, .block_bytes = 8},
    [28] = {"F64", 1, .block_bytes = 8},
    [29] = {"IQ1_M", 256, .block_bytes = 56},
    [30] = {"BF16", 1, 2, .dtype = DNK_BF16, .supported = true},
    [34] = {"TQ1_0", 256, .block_bytes = 54},
    [35] = {"TQ2_0", 256, .block_bytes = 66},
    [39] = {"MXFP4", 32, .block_bytes = 17},
    [40] = {"NVFP4", 64, .block_bytes = 36},
    [41] = {"Q1_0", 128, .block_bytes = 18},
    [42] = {"Q2_0", 64, .block_bytes = 18},
    [43] = {"F8_E4M3", 1, .block_bytes = 1},
};

const dnk_ggml_type *dnk_ggml_type_find(uint32_t number) {
    return number < DNK_COUNT_OF(types) && types[number].name ? &types[number] : NULL;
}

/* ---- The layout ---- */

static void read_lane(const dnk_matrix *matrix, size_t channel, size_t index, dnk_block *out) {
    const dnk_ggml_type *type = matrix->detail;
    const size_t groups = type->block / type->group;
    out->zeros[channel % DNK_PANEL] = 0;
    type->read(matrix->data.data + channel * matrix->stride + index / groups * type->block_bytes, index % groups,
               channel % DNK_PANEL, out);
}

static void read_values(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    for (const size_t end = first + count; first < end;) {
        const size_t taken = dnk_min(end - first, matrix->group - first % matrix->group);
        dnk_block block;
        read_lane(matrix, channel, first / matrix->group, &block);
        dnk_block_read(matrix->format, &block, channel % DNK_PANEL, first % matrix->group, taken, out);
        first += taken;
        out += taken;
    }
}

static void read_block(const dnk_matrix *matrix, size_t panel, size_t index, dnk_block *out) {
    const size_t lanes = dnk_min(DNK_PANEL, matrix->channels - panel * DNK_PANEL);
    if (lanes < DNK_PANEL) memset(out, 0, sizeof *out);
    for (size_t lane = 0; lane < lanes; lane++) read_lane(matrix, panel * DNK_PANEL + lane, index, out);
}

static void narrow(dnk_matrix *matrix, size_t first, size_t count) {
    matrix->data = (dnk_bytes){matrix->data.data + first * matrix->stride, count * matrix->stride};
}

static const dnk_layout layout = {read_values, read_block, narrow};

dnk_matrix dnk_ggml_matrix(const dnk_ggml_type *type, size_t channels, size_t depth, dnk_bytes data) {
    if (!type->format) return (dnk_matrix){&dnk_layout_rows, channels, depth, data, .dtype = type->dtype};
    return (dnk_matrix){&layout,
                        channels,
                        depth,
                        data,
                        .format = type->format,
                        .group = type->group,
                        .stride = depth / type->block * type->block_bytes,
                        .detail = type};
}
