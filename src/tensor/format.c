#include "tensor/format.h"

#include "tensor/quantizers.h"

const dnk_format dnk_format_e0m4 = {"e0m4", 4, DNK_F16, DNK_EIGHTHS, 64, .quantize = dnk_quantize_e0m4};
const dnk_format dnk_format_q4 = {"q4", 4, DNK_F16, DNK_EIGHTHS, 64, dnk_quantize_q4, .weighs = true};
const dnk_format dnk_format_q8 = {"q8", 8, DNK_F16, 0, 64, .quantize = dnk_quantize_q8};
const dnk_format dnk_format_f16 = {"f16", .dtype = DNK_F16};
const dnk_format dnk_format_f32 = {"f32", .dtype = DNK_F32};
const dnk_format dnk_format_q4_wide = {"q4-wide", 4, DNK_F32, DNK_EIGHTHS, .default_group = 32};
const dnk_format dnk_format_q8_wide = {"q8-wide", 8, DNK_F32, 1, .default_group = 32};

/* Fixed by GGUF: finer near zero, where most weights are. */
static const int8_t iq4_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

const dnk_format dnk_format_q4_0 = {"Q4_0", 4, DNK_F16, .default_group = 32};
const dnk_format dnk_format_q4_1 = {"Q4_1", 4, DNK_F16, 0, 32, .has_offsets = true};
const dnk_format dnk_format_q5_0 = {"Q5_0", 5, DNK_F16, .default_group = 32};
const dnk_format dnk_format_q5_1 = {"Q5_1", 5, DNK_F16, 0, 32, .has_offsets = true};
const dnk_format dnk_format_q2_k = {"Q2_K", 2, DNK_F16, 0, 16, .has_offsets = true, .has_sections = true};
const dnk_format dnk_format_q3_k = {"Q3_K", 3, DNK_F16, 0, 16, .has_sections = true};
const dnk_format dnk_format_q4_k = {"Q4_K", 4, DNK_F16, 0, 32, .has_offsets = true, .has_sections = true};
const dnk_format dnk_format_q5_k = {"Q5_K", 5, DNK_F16, 0, 32, .has_offsets = true, .has_sections = true};
const dnk_format dnk_format_q6_k = {"Q6_K", 6, DNK_F16, 0, 16, .has_sections = true};
const dnk_format dnk_format_iq4_nl = {"IQ4_NL", 4, DNK_F16, 0, 32, .table = iq4_values};
const dnk_format dnk_format_iq4_xs = {"IQ4_XS", 4, DNK_F16, 0, 32, .has_sections = true, .table = iq4_values};

const dnk_format *const dnk_formats[] = {&dnk_format_e0m4,
                                         &dnk_format_q4,
                                         &dnk_format_q8,
                                         &dnk_format_f16,
                                         &dnk_format_f32,
                                         &dnk_format_q4_wide,
                                         &dnk_format_q8_wide,
                                         &dnk_format_q4_0,
                                         &dnk_format_q4_1,
                                         &dnk_format_q5_0,
                                         &dnk_format_q5_1,
                                         &dnk_format_q2_k,
                                         &dnk_format_q3_k,
                                         &dnk_format_q4_k,
                                         &dnk_format_q5_k,
                                         &dnk_format_q6_k,
                                         &dnk_format_iq4_nl,
                                         &dnk_format_iq4_xs,
                                         NULL};

const dnk_format *dnk_format_find(dnk_str name) {
    const dnk_format *const *format = dnk_formats;
    while (*format && !dnk_str_is(name, (*format)->name)) format++;
    return *format;
}

bool dnk_group_is_valid(size_t group) {
    return group >= DNK_MIN_GROUP && group <= DNK_MAX_GROUP && (group & (group - 1)) == 0;
}

bool dnk_format_takes_group(const dnk_format *format, size_t group) {
    return dnk_format_is_plain(format) ? dnk_group_is_valid(group) : group == format->default_group;
}

void dnk_block_read(const dnk_format *format, const dnk_block *block, size_t lane, size_t first, size_t count,
                    float *out) {
    const float scale = block->scales[lane];
    const float zero =
        format->has_offsets ? (float)-dnk_format_middle(format) : (float)block->zeros[lane] * format->zero_step;
    for (size_t i = 0; i < count; i++) {
        out[i] = scale * ((float)dnk_code_value(format, block->codes[first + i][lane]) - zero);
    }
    for (size_t i = 0; i < count && format->has_offsets; i++) out[i] += block->offsets[lane];
}
