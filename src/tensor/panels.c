#include "tensor/panels.h"

#include <math.h>

#include "base/size.h"
#include "tensor/half.h"
#include "tensor/planes.h"

dnk_panels dnk_panels_measure(const dnk_format *format, size_t group, size_t channels, size_t depth) {
    dnk_panels panels = {.count = dnk_divide_up(channels, DNK_PANEL)};
    if (format->bits == 0) {
        panels.panel_bytes = depth * DNK_PANEL * dnk_dtype_size(format->dtype);
        return panels;
    }
    panels.groups = dnk_divide_up(depth, group);
    const size_t parts = DNK_PANEL * (format->has_offsets ? 2U : 1U);
    panels.section_bytes = format->has_sections ? parts * dnk_dtype_size(format->dtype) : 0;
    panels.header_bytes =
        parts * (format->has_sections ? 1 : dnk_dtype_size(format->dtype)) + (format->zero_step != 0 ? DNK_PANEL : 0);
    panels.block_bytes = panels.header_bytes + DNK_PANEL * group * format->bits / 8;
    panels.panel_bytes = panels.groups * panels.block_bytes + dnk_divide_up(depth, DNK_SECTION) * panels.section_bytes;
    return panels;
}

dnk_status dnk_panels_open(const dnk_format *format, size_t group, size_t channels, size_t depth, dnk_bytes data,
                           dnk_matrix *out, dnk_error *err) {
    if (channels == 0 || depth == 0 || channels > DNK_MAX_MATRIX_SIDE || depth > DNK_MAX_MATRIX_SIDE) {
        return dnk_fail(err, DNK_INVALID_MODEL, "a matrix of %zu by %zu; each side must be from 1 to %d", channels,
                        depth, DNK_MAX_MATRIX_SIDE);
    }
    if (!dnk_format_takes_group(format, group)) {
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

/* ---- Codes ---- */

/* Writes `plane_bits` of each of a run's codes, from bit `lowest` of code + bias. Returns the plane's end. */
static inline uint8_t *store_plane(const int8_t (*codes)[DNK_PANEL], int bias, size_t lowest, size_t plane_bits,
                                   uint8_t *plane) {
    const size_t size = DNK_RUN * DNK_PANEL / 8 * plane_bits;
    memset(plane, 0, size);
    for (size_t depth = 0; depth < DNK_RUN; depth++) {
        for (size_t lane = 0; lane < DNK_PANEL; lane++) {
            const dnk_bit_field f = dnk_plane_field(plane_bits, lane, depth);
            plane[f.byte] |=
                (uint8_t)(((uint8_t)(codes[depth][lane] + bias) >> lowest & ((1 << plane_bits) - 1)) << f.shift);
        }
    }
    return plane + size;
}

/* The calls with constants are there for the compiler to specialise. */
static void store_codes(size_t bits, size_t group, const dnk_block *block, uint8_t *out) {
    const int bias = bits == 8 ? 0 : 1 << (bits - 1);
    const size_t low = bits == 8 ? 8 : dnk_low_bits(bits);
    for (size_t first = 0; first < group; first += DNK_RUN) {
        const int8_t(*run)[DNK_PANEL] = block->codes + first;
        out = low == 8   ? store_plane(run, bias, 0, 8, out)
              : low == 4 ? store_plane(run, bias, 0, 4, out)
                         : store_plane(run, bias, 0, 2, out);
        if (bits > low) {
            out = bits - low == 1 ? store_plane(run, bias, low, 1, out) : store_plane(run, bias, low, 2, out);
        }
    }
}

/* ---- Headers ---- */

/* Where a block and its section's header lie in their panel. */
typedef struct place {
    size_t section;
    size_t block;
} place;

static place place_of(const dnk_panels *panels, size_t group, size_t index) {
    const size_t section = index * group / DNK_SECTION;
    return (place){section * (panels->section_bytes + DNK_SECTION / group * panels->block_bytes),
                   (section + 1) * panels->section_bytes + index * panels->block_bytes};
}

/* Part 0 of a header is its scales, and part 1 its offsets. */
static float load_part(const dnk_format *format, const uint8_t *panel, place at, size_t part, size_t lane,
                       dnk_factors *factors) {
    float value = 0;
    dnk_floats_load(format->dtype, panel + (format->has_sections ? at.section : at.block), part * DNK_PANEL + lane, 1,
                    &value);
    if (!format->has_sections) return value;
    factors->section[lane] = value;
    factors->group[lane] = (int8_t)panel[at.block + part * DNK_PANEL + lane];
    return value * (float)factors->group[lane];
}

static void store_part(const dnk_format *format, const float *values, const dnk_factors *factors, place at, size_t part,
                       uint8_t *panel) {
    if (format->has_sections) {
        dnk_floats_store(format->dtype, panel + at.section, part * DNK_PANEL, DNK_PANEL, factors->section);
        memcpy(panel + at.block + part * DNK_PANEL, factors->group, DNK_PANEL);
    } else {
        dnk_floats_store(format->dtype, panel + at.block, part * DNK_PANEL, DNK_PANEL, values);
    }
}

void dnk_panels_store(const dnk_packing *packing, const dnk_panels *panels, size_t index, const dnk_block *block,
                      uint8_t *panel) {
    const dnk_format *format = packing->format;
    const place at = place_of(panels, packing->group, index);
    uint8_t *codes = panel + at.block + panels->header_bytes;
    store_part(format, block->scales, &block->scale_factors, at, 0, panel);
    if (format->has_offsets) store_part(format, block->offsets, &block->offset_factors, at, 1, panel);
    if (format->zero_step != 0) memcpy(codes - DNK_PANEL, block->zeros, DNK_PANEL);
    store_codes(format->bits, packing->group, block, codes);
}

/* ---- Reading ---- */

/* One channel's header of block number `index`, and its codes at depths [first, end) of the group. */
static void load_lane(const dnk_matrix *matrix, const dnk_panels *panels, size_t channel, size_t index, size_t first,
                      size_t end, dnk_block *out) {
    const dnk_format *format = matrix->format;
    const size_t lane = channel % DNK_PANEL;
    const uint8_t *panel = matrix->data.data + channel / DNK_PANEL * panels->panel_bytes;
    const place at = place_of(panels, matrix->group, index);
    const uint8_t *codes = panel + at.block + panels->header_bytes;
    out->scales[lane] = load_part(format, panel, at, 0, lane, &out->scale_factors);
    if (format->has_offsets) out->offsets[lane] = load_part(format, panel, at, 1, lane, &out->offset_factors);
    out->zeros[lane] = (int8_t)(format->zero_step != 0 ? (codes - DNK_PANEL)[lane] : 0);
    const size_t bits = format->bits;
    for (size_t k = first; k < end; k++) {
        out->codes[k][lane] =
            (int8_t)(bits == 4 ? dnk_run_code(4, codes, lane, k) : dnk_run_code(bits, codes, lane, k));
    }
}

static void read_values(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    const dnk_format *format = matrix->format;
    const dnk_panels panels = dnk_panels_measure(format, matrix->group, matrix->channels, matrix->depth);
    const size_t lane = channel % DNK_PANEL;
    if (format->bits == 0) {
        const uint8_t *panel = matrix->data.data + channel / DNK_PANEL * panels.panel_bytes;
        for (size_t i = 0; i < count; i++) {
            dnk_floats_load(format->dtype, panel, (first + i) * DNK_PANEL + lane, 1, &out[i]);
        }
        return;
    }
    for (size_t done = 0; done < count;) {
        const size_t start = (first + done) % matrix->group;
        const size_t taken = dnk_min(count - done, matrix->group - start);
        dnk_block block;
        load_lane(matrix, &panels, channel, (first + done) / matrix->group, start, start + taken, &block);
        dnk_block_read(format, &block, lane, start, taken, out + done);
        done += taken;
    }
}

static void read_block(const dnk_matrix *matrix, size_t panel, size_t index, dnk_block *out) {
    const dnk_panels panels = dnk_panels_measure(matrix->format, matrix->group, matrix->channels, matrix->depth);
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        load_lane(matrix, &panels, panel * DNK_PANEL + lane, index, 0, matrix->group, out);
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
        if (format->has_offsets && !all_below(block.offsets, DNK_PANEL, INFINITY)) return false;
        dnk_panels_store(packing, &panels, index, &block, out);
    }
    return true;
}
