/* An element of the KV cache: a half under HALF_CACHE, or else a float. Vectors are aligned to their size. */
#include "attention.h"

#if HALF_CACHE
typedef half cached;

static inline float4 load_cached(const __global cached *address) {
    return vloada_half4(0, address);
}

static inline void store_cached(float value, __global cached *address) {
    vstore_half_rte(value, 0, address);
}
#else
typedef float cached;

static inline float4 load_cached(const __global cached *address) {
    return *(const __global float4 *)address;
}

static inline void store_cached(float value, __global cached *address) {
    *address = value;
}
#endif
