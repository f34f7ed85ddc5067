#include "tensor/nbits.h"

#include "base/size.h"
#include "tensor/half.h"

enum { MAX_EXAMINED = 1 << 16 }; /* Scales that are worth reading at load, to learn whether F16 holds them. */

size_t dnk_nbits_zero_bytes(size_t bits, size_t blocks) {
    return dnk_divide_up(blocks * bits, 8);
}

static size_t block_count(const dnk_matrix *matrix) {
    return dnk_divide_up(matrix->depth, matrix->group);
}

/* Codes or zero points from number `first` on, less the middle code. */
static void load_codes(const dnk_matrix *matrix, const uint8_t *bytes, size_t first, size_t count, int8_t *out) {
    const bool is_signed = matrix->layout == &dnk_layout_nbits_signed;
    if (matrix->format->bits == 8) {
        const int flip = is_signed ? 128 : 0;
        for (size_t i = 0; i < count; i++) out[i] = (int8_t)((bytes[first + i] ^ flip) - 128);
        return;
    }
    const int flip = is_signed ? 8 : 0;
    for (size_t k = first; k < first + count; k++) *out++ = (int8_t)(((bytes[k / 2] >> k % 2 * 4 & 15) ^ flip) - 8);
}

/* Gives a block's scale, and returns its zero point. */
static int8_t load_header(const dnk_matrix *matrix, size_t channel, size_t block, float *scale) {
    const size_t blocks = block_count(matrix);
    dnk_floats_load(matrix->dtype, matrix->scales.data, channel * blocks + block, 1, scale);
    int8_t zero = 0;
    if (matrix->zeros.size) {
        load_codes(matrix, matrix->zeros.data + channel * dnk_nbits_zero_bytes(matrix->format->bits, blocks), block, 1,
                   &zero);
    }
    return zero;
}

static void read_values(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    for (const size_t end = first + count; first < end;) {
        const size_t run = dnk_min(end - first, matrix->group - first % matrix->group);
        float scale = 0;
        const int8_t zero = load_header(matrix, channel, first / matrix->group, &scale);
        int8_t codes[DNK_MAX_GROUP] = {0};
        load_codes(matrix, matrix->data.data + channel * matrix->stride, first, run, codes);
        for (size_t i = 0; i < run; i++) *out++ = scale * (float)(codes[i] - zero);
        first += run;
    }
}

static void read_block(const dnk_matrix *matrix, size_t panel, size_t index, dnk_block *out) {
    const size_t lanes = dnk_min(DNK_PANEL, matrix->channels - panel * DNK_PANEL);
    const size_t present = dnk_min(matrix->group, matrix->depth - index * matrix->group);
    const float step = matrix->format->zero_step;
    memset(out, 0, offsetof(dnk_block, codes) + matrix->group * sizeof *out->codes);
    int8_t codes[DNK_MAX_GROUP] = {0};
    for (size_t lane = 0; lane < lanes; lane++) {
        const size_t channel = panel * DNK_PANEL + lane;
        const int8_t zero = load_header(matrix, channel, index, &out->scales[lane]);
        if (step != 0) out->zeros[lane] = (int8_t)((float)zero / step);
        load_codes(matrix, matrix->data.data + channel * matrix->stride, index * matrix->group, present, codes);
        for (size_t k = 0; k < present; k++) out->codes[k][lane] = codes[k];
    }
}

static void narrow_part(dnk_bytes *part, size_t channels, size_t first, size_t count) {
    const size_t each = part->size / channels;
    if (each) *part = (dnk_bytes){part->data + first * each, count * each};
}

static void narrow(dnk_matrix *matrix, size_t first, size_t count) {
    narrow_part(&matrix->data, matrix->channels, first, count);
    narrow_part(&matrix->scales, matrix->channels, first, count);
    narrow_part(&matrix->zeros, matrix->channels, first, count);
}

const dnk_layout dnk_layout_nbits = {read_values, read_block, narrow};
const dnk_layout dnk_layout_nbits_signed = {read_values, read_block, narrow};

static bool scales_are_halves(const dnk_matrix *matrix) {
    const size_t count = matrix->scales.size / dnk_dtype_size(matrix->dtype);
    if (matrix->dtype == DNK_F16) return true;
    if (count > MAX_EXAMINED) return false;
    for (size_t i = 0; i < count; i++) {
        float scale = 0;
        dnk_floats_load(matrix->dtype, matrix->scales.data, i, 1, &scale);
        if (dnk_f32_from_f16(dnk_f16_from_f32(scale)) != scale) return false;
    }
    return true;
}

static bool holds_each(dnk_bytes part, size_t channels, size_t each) {
    return part.size % channels == 0 && part.size / channels == each;
}

bool dnk_nbits_choose_format(dnk_matrix *matrix, size_t bits) {
    const size_t channels = matrix->channels;
    if ((bits != 4 && bits != 8) || !dnk_group_is_valid(matrix->group) || !dnk_dtype_is_float(matrix->dtype)) {
        return false;
    }
    if (!channels || !matrix->depth || dnk_max(channels, matrix->depth) > DNK_MAX_MATRIX_SIDE) return false;
    const size_t blocks = block_count(matrix);
    if (matrix->stride < dnk_divide_up(matrix->depth * bits, 8) ||
        !holds_each(matrix->data, channels, matrix->stride) ||
        !holds_each(matrix->scales, channels, blocks * dnk_dtype_size(matrix->dtype)) ||
        (matrix->zeros.size && !holds_each(matrix->zeros, channels, dnk_nbits_zero_bytes(bits, blocks)))) {
        return false;
    }
    if (bits == 4) {
        matrix->format = scales_are_halves(matrix) ? &dnk_format_q4 : &dnk_format_q4_wide;
    } else {
        matrix->format = !matrix->zeros.size && scales_are_halves(matrix) ? &dnk_format_q8 : &dnk_format_q8_wide;
    }
    return true;
}
