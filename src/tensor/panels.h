/* The packed layout, which is the same for every CPU, so that a file is used as it lies.
 *
 * A matrix is a run of panels of 16 channels. Missing channels and depths hold zeros.
 *
 *     float panel       [depth][16 channels], F16 or F32
 *     quantized panel   one block for each group:
 *         scales        [16 channels], F16 or F32
 *         zero points   [16 channels], int8, if the format has them; or offsets, F16
 *         8-bit codes   [group / 4][16 channels][4 depths], int8
 *         4-bit codes   [group / 8][16 channels][4 bytes]. Byte j holds code + 8 for depth j in its low half, and for
 *                       depth j + 4 in its high half.
 *
 * So 64 bytes of codes are what one 512-bit dot-product instruction takes, or two of 256 bits, or four of 128.
 *
 * Other widths store levels in runs of 16 depths. A run is a plane of the low 4 or 2 bits and then, for 3, 5 or 6 bits,
 * a plane of the rest:
 *
 *         4-bit plane   as 4-bit codes
 *         2-bit plane   [16 channels][4 bytes]. Bits 2q and 2q + 1 of byte j are for depth 4q + j.
 *         1-bit plane   [8 channels][4 bytes]. Bit q of byte j is for depth 4q + j, and bit 4 + q for channel + 8.
 *
 * If the format has sections, the blocks of each follow its scales and offsets, F16, and a block's own are int8. */
#ifndef DNK_TENSOR_PANELS_H
#define DNK_TENSOR_PANELS_H

#include "base/status.h"
#include "tensor/matrix.h"

enum { DNK_PANELS_ALIGNMENT = 64 };

extern const dnk_layout dnk_layout_panels;

typedef struct dnk_panels {
    size_t count;
    size_t panel_bytes;
    size_t groups; /* This and the rest are 0 for a float format. */
    size_t block_bytes;
    size_t header_bytes;  /* Of a block. */
    size_t section_bytes; /* Of a section's header. */
} dnk_panels;

enum { DNK_RUN = 16 };

/* Of the first of a run's planes. */
static inline size_t dnk_low_bits(size_t bits) {
    return bits < 4 ? 2 : 4;
}

/* `channels` and `depth` are at most DNK_MAX_MATRIX_SIDE, and the format takes `group`. */
dnk_panels dnk_panels_measure(const dnk_format *format, size_t group, size_t channels, size_t depth);

/* Makes a matrix of packed bytes from a file, after checking the sides, the group, the size and the alignment. */
dnk_status dnk_panels_open(const dnk_format *format, size_t group, size_t channels, size_t depth, dnk_bytes data,
                           dnk_matrix *out, dnk_error *err);

/* What a matrix is to become. */
typedef struct dnk_packing {
    const dnk_format *format;
    size_t group;
    const float *importance; /* [depth], positive: how much an error at each depth matters. NULL: all alike. */
} dnk_packing;

/* Whether `source` has that format and group already, so that packing keeps its values. */
static inline bool dnk_packing_keeps(const dnk_packing *packing, const dnk_matrix *source) {
    return source->format == packing->format && source->group == packing->group;
}

/* Writes block number `index` into its panel. */
void dnk_panels_store(const dnk_packing *packing, const dnk_panels *panels, size_t index, const dnk_block *block,
                      uint8_t *panel);

/* Writes one panel of `source`, which is quantized unless the packing keeps it.
 * False if a weight is not finite or is too large for the format. Threads may pack different panels at once. */
bool dnk_panels_pack(const dnk_matrix *source, const dnk_packing *packing, size_t panel, uint8_t *out);

#endif
