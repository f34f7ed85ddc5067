/* Reads weights in the layout of tensor/panels.h, WIDTH channels at a time. No other file knows where a scale, a zero
 * point or a code lies. Places are counted in units.
 *
 * WIDTH     4 for a GPU, or 16 for a CPU
 * TEXELS    Codes come through an image. WIDTH is then 4.
 * ANY_CODES Formats need not be plain.
 * PREFETCH  Weights come from memory, and not from a cache. */
#include "linear.h"

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define WIDE(name) JOIN(name, WIDTH)
#define INLINE static inline __attribute__((always_inline))

typedef WIDE(float) floats;
typedef WIDE(int) ints;
typedef WIDE(uint) words;

/* A CPU can step a pointer through a loop only if the index cannot wrap. */
#if WIDTH == 16
typedef size_t place;
#else
typedef uint place;
#endif

enum { PANEL = 16, LINE = 4 }; /* A line is the units that hold a word for each channel of a panel. */

/* A CPU has no other work-items to run while one waits for memory. OpenCL's own prefetch is a call there. */
#if defined(PREFETCH) && defined(__clang__)
#define READ_AHEAD(address) __builtin_prefetch((const void *)((size_t)(address) + 1024))
#else
#define READ_AHEAD(address)
#endif

/* The parameters through which a function reads a matrix. An image cannot be chosen as a pointer can, so those of all
 * of a node's parts go along, with the number of the one that is meant. */
#ifdef TEXELS
#define IMAGES \
    , __read_only image1d_buffer_t image0, __read_only image1d_buffer_t image1, __read_only image1d_buffer_t image2
#define PASS_IMAGES , image0, image1, image2
#else
#define IMAGES
#define PASS_IMAGES
#endif
#define WEIGHTS __global const uint4 *weights, uint source IMAGES
#define PASS_WEIGHTS weights, source PASS_IMAGES

/* WIDTH channels of one panel. */
typedef struct {
    uint panel; /* Where that starts. */
    uint lane;  /* The first channel's place in it. */
} strip;

INLINE strip strip_at(dnk_cl_matrix m, uint channel) {
    const strip s = {m.start + channel / PANEL * m.panel_units, channel % PANEL};
    return s;
}

INLINE uint lane_of(strip s) {
    return WIDTH == PANEL ? 0 : s.lane;
}

/* A strip's part of a group, from some depth on. A weight is scale * (code - zero) + offset, for a signed code. */
typedef struct {
    floats scale;
    floats zero;
    place codes; /* Where the first words are. Each next ones are a line further. */
#ifdef ANY_CODES
    floats offset;
    uint4 table;
    uint bits; /* 0 if there is a table. */
    uint lane;
#endif
} block;

INLINE floats load_steps(__global const uint4 *unit, strip s) {
    return WIDE(convert_float)(*(__global const WIDE(char) *)((__global const char *)unit + lane_of(s)));
}

INLINE floats load_halves(__global const uint4 *units, strip s) {
    return WIDE(vload_half)(0, (__global const half *)units + lane_of(s));
}

#ifdef ANY_CODES
/* Part 0 of a header is its scales, and part 1 its offsets. */
INLINE floats load_part(__global const uint4 *section, __global const uint4 *header, uint part, strip s) {
    const floats values = load_halves(section + 2 * part, s);
    return section == header ? values : values * load_steps(header + part, s);
}

INLINE void load_any_header(__global const uint4 *weights, dnk_cl_matrix m, strip s, uint depth, uint start, block *b) {
    const uint number = depth / 256;
    const uint section = s.panel + number * (m.section_units + (256 >> m.group_shift) * m.block_units);
    __global const uint4 *header = weights + start;
    __global const uint4 *first = m.section_units ? weights + section : header;
    b->scale = load_part(first, header, 0, s);
    if (!m.has_offsets) return;
    b->offset = load_part(first, header, 1, s);
    b->zero = -(float)(1 << (m.bits - 1));
}
#endif

/* `depth` is a multiple of 16. */
INLINE block block_at(__global const uint4 *weights, dnk_cl_matrix m, strip s, uint depth) {
    const uint group = depth >> m.group_shift;
    uint start = s.panel + group * m.block_units;
    block b;
    b.zero = 0;
#ifdef ANY_CODES
    start += (depth / 256 + 1) * m.section_units;
    b.offset = 0;
    b.table = (uint4)(m.table[0], m.table[1], m.table[2], m.table[3]);
    b.bits = m.has_table ? 0 : m.bits;
    b.lane = lane_of(s);
#endif
    __global const uint4 *header = weights + start;
    READ_AHEAD(header);
    b.codes = start + m.header_units + (depth - (group << m.group_shift)) * m.bits / 8 + lane_of(s) / 4;
#ifdef ANY_CODES
    if (m.section_units || m.has_offsets) {
        load_any_header(weights, m, s, depth, start, &b);
        return b;
    }
#endif
    b.scale = m.scale_units == 2 ? load_halves(header, s) : WIDE(vload)(0, (__global const float *)header + lane_of(s));
    if (m.header_units > m.scale_units) b.zero = load_steps(header + m.scale_units, s) * m.zero_step;
    return b;
}

/* A word for each channel: four signed bytes, or eight codes of 4 bits, each with 8 added. */
INLINE words load_words(WEIGHTS, place at) {
#if defined(TEXELS)
    if (source == 0) return read_imageui(image0, (int)at);
    return source == 1 ? read_imageui(image1, (int)at) : read_imageui(image2, (int)at);
#elif WIDTH == 4
    return weights[at];
#else
    READ_AHEAD(weights + at);
    typedef words __attribute__((aligned(16))) loose;
    return *(__global const loose *)(weights + at);
#endif
}

#ifdef ANY_CODES
INLINE words look_up(uint4 table, words levels) {
    words out = 0;
#pragma unroll
    for (uint shift = 0; shift < 32; shift += 8) {
        const words level = levels >> shift;
        const words low = select((words)table.x, (words)table.y, level << 29);
        const words high = select((words)table.z, (words)table.w, level << 29);
        out |= (select(low, high, level << 28) >> (level & 3) * 8 & 255) << shift;
    }
    return out;
}

/* The lowest bit of each byte is this strip's, for the first four depths of the plane at `at`. */
INLINE words load_bit_plane(WEIGHTS, block b, place at) {
#if WIDTH == 4
    return load_words(PASS_WEIGHTS, at - b.lane / 8 * 2) >> b.lane / 8 * 4;
#else
    const uint8 plane = (uint8)(weights[at], weights[at + 1]);
    return (words)(plane, plane >> 4);
#endif
}
#endif

/* Whether the block's codes are the nibbles that load_words gives. */
INLINE bool has_nibbles(dnk_cl_matrix m) {
#ifdef ANY_CODES
    if (m.has_table) return false;
#endif
    return m.bits == 4;
}

/* Depths 4 * quartet to 4 * quartet + 3 of a block, as signed bytes. */
INLINE words load_bytes(WEIGHTS, block b, place quartet) {
#ifdef ANY_CODES
    if (b.bits != 8) {
        const uint bits = b.bits ? b.bits : 4;
        const uint low = bits < 4 ? 2 : 4;
        const uint q = quartet % 4;
        const place run = b.codes + quartet / 4 * 2 * bits;
        words levels =
            load_words(PASS_WEIGHTS, run + q * low / 8 * LINE) >> q * low % 8 & (low == 2 ? 0x03030303U : 0x0F0F0F0FU);
        if (b.bits == 0) return look_up(b.table, levels);
        if (bits == low + 1) levels |= (load_bit_plane(PASS_WEIGHTS, b, run + 2 * low) >> q & 0x01010101U) << low;
        if (bits == low + 2) levels |= (load_words(PASS_WEIGHTS, run + 2 * low) >> 2 * q & 0x03030303U) << low;
        return (levels + (0x80808080U - (0x01010101U << (bits - 1)))) ^ 0x80808080U;
    }
#endif
    return load_words(PASS_WEIGHTS, b.codes + quartet * LINE);
}

/* The lowest bit of depth k's code in a word of 4-bit codes. */
INLINE uint nibble_shift(uint k) {
    return k % 4 * 8 + k / 4 * 4;
}

/* Depth k of a word, as it is stored. */
INLINE floats nibble_at(words word, uint k) {
    return WIDE(convert_float)(WIDE(as_int)(word >> nibble_shift(k) & 15));
}

INLINE floats byte_at(words word, uint k) {
    return WIDE(convert_float)(WIDE(as_int)(word << (24 - 8 * k)) >> 24);
}

/* The weights at one depth of a matrix of floats. */
INLINE floats load_floats(__global const uint4 *weights, uint bits, strip s, uint depth) {
    const uint at = depth * PANEL + lane_of(s);
    READ_AHEAD((__global const uint *)(weights + s.panel) + at * bits / 32);
    if (bits == 16) return WIDE(vload_half)(0, (__global const half *)(weights + s.panel) + at);
    return WIDE(vload)(0, (__global const float *)(weights + s.panel) + at);
}
