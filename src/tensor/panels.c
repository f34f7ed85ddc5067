#include "tensor/panels.h"

#include <math.h>

#include "base/size.h"
#include "tensor/half.h"

dnk_panels dnk_panels_measure(const dnk_format *format, size_t group, size_t channels, size_t depth) {
    dnk_panels panels = {.count = dnk_divide_up(channels, DNK_PANEL)};
    if (format->bits == 0) {
        panels.panel_bytes = depth * DNK_PANEL * dnk_dtype_size(format->dtype);
        return panels;
    }
    panels.groups = dnk_divide_up(depth, group);
    panels.header_bytes = DNK_PANEL * (dnk_dtype_size(format->dtype) + (format->zero_step != 0));
    panels.block_bytes = panels.header_bytes + DNK_PANEL * group * format->bits / 8;
    panels.panel_bytes = panels.groups * panels.block_bytes;
    return panels;
}

dnk_status dnk_panels_open(const dnk_format *format, size_t group, size_t channels, size_t depth, dnk_bytes data,
                           dnk_matrix *out, dnk_error *err) {
    if (channels == 0 || depth == 0 || channels > DNK_MAX_MATRIX_SIDE || depth > DNK_MAX_MATRIX_SIDE) {
        return dnk_fail(err, DNK_INVALID_MODEL, "a matrix of %zu by %zu; each side must be from 1 to %d", channels,
                        depth, DNK_MAX_MATRIX_SIDE);
    }
    if (format->bits ? !dnk_group_is_valid(group) : group != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%s weights cannot have groups of %zu", format->name, group);
    }
    const dnk_panels panels = dnk_panels_measure(format, group, channels, depth);
    size_t size = 0;
    if (!dnk_size_mul(panels.count, panels.panel_bytes, &size) || size != data.size) {
        return dnk_fail(err, DNK_INVALID_MODEL, "%zu bytes are not a %s matrix of %zu by %zu", data.size, format->name,
                        channels, depth);
    }
    if ((uintptr_t)data.data % DNK_PANELS_ALIGNMENT != 0) {
        return dnk_fail(err, DNK_INVALID_MODEL, "packed weights are not aligned to %d bytes", DNK_PANELS_ALIGNMENT);
    }
    *out = (dnk_matrix){&dnk_layout_panels, channels, depth, data, .format = format, .group = group};
    return DNK_OK;
}

/* ---- Blocks ---- */

static size_t code_offset(size_t bits, size_t lane, size_t depth) {
    return depth / (32 / bits) * 64 + lane * 4 + depth % 4;
}

static int load_code(size_t bits, const uint8_t *codes, size_t lane, size_t depth) {
    const uint8_t byte = codes[code_offset(bits, lane, depth)];
    return bits == 8 ? (int8_t)byte : (depth & 4 ? byte >> 4 : byte & 15) - 8;
}

static int load_zero(const dnk_format *format, const uint8_t *block, size_t lane) {
    return format->zero_step != 0 ? (int8_t)block[DNK_PANEL * dnk_dtype_size(format->dtype) + lane] : 0;
}

static void store_block(const dnk_format *format, size_t group, const dnk_block *block, uint8_t *out) {
    dnk_floats_store(format->dtype, out, 0, DNK_PANEL, block->scales);
    out += DNK_PANEL * dnk_dtype_size(format->dtype);
    if (format->zero_step != 0) {
        memcpy(out, block->zeros, DNK_PANEL);
        out += DNK_PANEL;
    }
    for (size_t first = 0; first < group; first += 32 / format->bits) {
        for (size_t lane = 0; lane < DNK_PANEL; lane++) {
            for (size_t k = first; k < first + 4; k++) {
                const int8_t code = block->codes[k][lane];
                *out++ = (uint8_t)(format->bits == 8 ? code : (code + 8) | (block->codes[k + 4][lane] + 8) << 4);
            }
        }
    }
}

/* ---- Reading ---- */

static void read_values(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    const dnk_format *format = matrix->format;
    const dnk_panels panels = dnk_panels_measure(format, matrix->group, matrix->channels, matrix->depth);
    const uint8_t *panel = matrix->data.data + channel / DNK_PANEL * panels.panel_bytes;
    const size_t lane = channel % DNK_PANEL;
    if (format->bits == 0) {
        for (size_t i = 0; i < count; i++) {
            dnk_floats_load(format->dtype, panel, (first + i) * DNK_PANEL + lane, 1, &out[i]);
        }
        return;
    }
    for (size_t done = 0; done < count;) {
        const uint8_t *block = panel + (first + done) / matrix->group * panels.block_bytes;
        float scale;
        dnk_floats_load(format->dtype, block, lane, 1, &scale);
        const float zero = (float)load_zero(format, block, lane) * format->zero_step;
        for (size_t k = (first + done) % matrix->group; k < matrix->group && done < count; k++) {
            out[done++] = scale * ((float)load_code(format->bits, block + panels.header_bytes, lane, k) - zero);
        }
    }
}

static void read_block(const dnk_matrix *matrix, size_t panel, size_t index, dnk_block *out) {
    const dnk_format *format = matrix->format;
    const dnk_panels panels = dnk_panels_measure(format, matrix->group, matrix->channels, matrix->depth);
    const uint8_t *block = matrix->data.data + panel * panels.panel_bytes + index * panels.block_bytes;
    dnk_floats_load(format->dtype, block, 0, DNK_PANEL, out->scales);
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        out->zeros[lane] = (int8_t)load_zero(format, block, lane);
        for (size_t k = 0; k < matrix->group; k++) {
            out->codes[k][lane] = (int8_t)load_code(format->bits, block + panels.header_bytes, lane, k);
        }
    }
}

const dnk_layout dnk_layout_panels = {.read = read_values, .read_block = read_block};

/* ---- Packing ---- */

static bool all_below(const float *values, size_t count, float limit) {
    int faults = 0;
    for (size_t i = 0; i < count; i++) faults |= !(fabsf(values[i]) < limit);
    return !faults;
}

static bool pack_floats(const dnk_matrix *source, dnk_dtype dtype, size_t panel, uint8_t *out) {
    const float limit = dtype == DNK_F16 ? 65520.0F : INFINITY; /* From here on, a value rounds to infinity. */
    float weights[DNK_MAX_GROUP * DNK_PANEL];
    for (size_t first = 0; first < source->depth; first += DNK_MAX_GROUP) {
        const size_t count = dnk_min(DNK_MAX_GROUP, source->depth - first);
        dnk_matrix_read_panel(source, panel, first, count, weights);
        if (!all_below(weights, count * DNK_PANEL, limit)) return false;
        dnk_floats_store(dtype, out, first * DNK_PANEL, count * DNK_PANEL, weights);
    }
    return true;
}

static bool quantize_block(const dnk_matrix *source, const dnk_packing *packing, size_t panel, size_t index,
                           dnk_block *out) {
    const size_t first = index * packing->group;
    float weights[DNK_MAX_GROUP * DNK_PANEL];
    float importance[DNK_MAX_GROUP];
    dnk_matrix_read_panel(source, panel, first, packing->group, weights);
    if (!all_below(weights, packing->group * DNK_PANEL, 1e7F)) return false; /* No F16 scale reaches further. */
    for (size_t k = 0; k < packing->group; k++) {
        importance[k] = first + k >= source->depth ? 0 : packing->importance ? packing->importance[first + k] : 1;
    }
    packing->format->quantize(weights, importance, packing->group, out);
    return true;
}

bool dnk_panels_pack(const dnk_matrix *source, const dnk_packing *packing, size_t panel, uint8_t *out) {
    const dnk_format *format = packing->format;
    if (format->bits == 0) return pack_floats(source, format->dtype, panel, out);

    const dnk_panels panels = dnk_panels_measure(format, packing->group, source->channels, source->depth);
    const bool keep = dnk_packing_keeps(packing, source);
    for (size_t index = 0; index < panels.groups; index++) {
        dnk_block block;
        if (keep) {
            source->layout->read_block(source, panel, index, &block);
        } else if (!quantize_block(source, packing, panel, index, &block)) {
            return false;
        }
        if (!all_below(block.scales, DNK_PANEL, INFINITY)) return false;
        store_block(format, packing->group, &block, out + index * panels.block_bytes);
    }
    return true;
}
