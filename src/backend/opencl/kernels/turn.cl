/* Element `index` of a head after RoPE. `cosines` and `sines` are its token's, and are not read if `pairs` is 0. */
static inline float turned(const __global float *head, uint index, const __global float *cosines,
                           const __global float *sines, uint pairs, uint interleaved) {
    if (index >= 2 * pairs) return head[index];
    const bool second = interleaved ? index % 2 : index >= pairs;
    const uint apart = interleaved ? 1 : pairs;
    const uint pair = interleaved ? index / 2 : second ? index - pairs : index;
    const float other = second ? head[index - apart] : -head[index + apart];
    return head[index] * cosines[pair] + other * sines[pair];
}
