/* Reads weights in the layout of tensor/panels.h, WIDTH channels at a time. No other file knows where a scale, a zero
 * point or a code lies. Places are counted in units.
 *
 * WIDTH     4 for a GPU, or 16 for a CPU
 * TEXELS    Codes come through an image. WIDTH is then 4.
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

/* A strip's part of a group, from some depth on. A weight is scale * (code - zero), for a signed code. */
typedef struct {
    floats scale;
    floats zero;
    place codes; /* Where the first words are. Each next ones are a line further. */
} block;

/* `depth` is a multiple of 8. */
INLINE block block_at(__global const uint4 *weights, dnk_cl_matrix m, strip s, uint depth) {
    const uint group = depth >> m.group_shift;
    const uint start = s.panel + group * m.block_units;
    __global const uint4 *header = weights + start;
    READ_AHEAD(header);
    block b;
    if (m.scale_units == 2) {
        b.scale = WIDE(vload_half)(0, (__global const half *)header + lane_of(s));
    } else {
        b.scale = WIDE(vload)(0, (__global const float *)header + lane_of(s));
    }
    b.zero = 0;
    if (m.header_units > m.scale_units) {
        const WIDE(char) steps =
            *(__global const WIDE(char) *)((__global const char *)(header + m.scale_units) + lane_of(s));
        b.zero = WIDE(convert_float)(steps) * m.zero_step;
    }
    b.codes = start + m.header_units + (depth - (group << m.group_shift)) * m.bits / 8 + lane_of(s) / 4;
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
