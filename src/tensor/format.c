#include "tensor/format.h"

#include "tensor/quantizers.h"

const dnk_format dnk_format_e0m4 = {"e0m4", 4, DNK_F16, DNK_EIGHTHS, 64, dnk_quantize_e0m4, false};
const dnk_format dnk_format_q4 = {"q4", 4, DNK_F16, DNK_EIGHTHS, 64, dnk_quantize_q4, true};
const dnk_format dnk_format_q8 = {"q8", 8, DNK_F16, 0, 64, dnk_quantize_q8, false};
const dnk_format dnk_format_f16 = {"f16", 0, DNK_F16, 0, 0, NULL, false};
const dnk_format dnk_format_f32 = {"f32", 0, DNK_F32, 0, 0, NULL, false};
const dnk_format dnk_format_q4_wide = {"q4-wide", 4, DNK_F32, DNK_EIGHTHS, 32, NULL, false};
const dnk_format dnk_format_q8_wide = {"q8-wide", 8, DNK_F32, 1, 32, NULL, false};

const dnk_format *const dnk_formats[] = {&dnk_format_e0m4, &dnk_format_q4,      &dnk_format_q8,      &dnk_format_f16,
                                         &dnk_format_f32,  &dnk_format_q4_wide, &dnk_format_q8_wide, NULL};

const dnk_format *dnk_format_find(dnk_str name) {
    const dnk_format *const *format = dnk_formats;
    while (*format && !dnk_str_is(name, (*format)->name)) format++;
    return *format;
}

bool dnk_group_is_valid(size_t group) {
    return group >= DNK_MIN_GROUP && group <= DNK_MAX_GROUP && (group & (group - 1)) == 0;
}
