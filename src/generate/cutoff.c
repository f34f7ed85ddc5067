#include "generate/cutoff.h"

#include <stdint.h>
#include <string.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
static const uint32_t SIGN = 0x80000000U;

/* An integer that orders as the float does. */
static uint32_t key_of(float value) {
    value += 0.0F; /* -0 becomes +0. */
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ (SIGN | (0U - (bits >> 31)));
}

static float value_of(uint32_t key) {
    const uint32_t bits = key & SIGN ? key ^ SIGN : ~key;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A radix selection: each pass settles the next digit of the answer's key. */
float dnk_cutoff_find(const float *values, const float *weights, size_t count, double goal) {
    uint32_t answer = 0;
    uint32_t settled = 0;
    double above = 0; /* The weight of keys greater than any that starts as `answer` does. */
    for (int shift = 32 - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        double bins[DIGITS] = {0};
        for (size_t i = 0; i < count; i++) {
            const uint32_t key = key_of(values[i]);
            if ((key & settled) == answer) bins[(key >> shift) % DIGITS] += weights ? weights[i] : 1;
        }
        uint32_t lowest = 0;
        while (lowest < DIGITS - 1 && bins[lowest] == 0) lowest++;
        uint32_t digit = DIGITS - 1;
        while (digit > lowest && above + bins[digit] < goal) above += bins[digit--];
        answer |= digit << shift;
        settled |= (uint32_t)(DIGITS - 1) << shift;
    }
    return value_of(answer);
}
