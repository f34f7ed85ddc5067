/* cap * tanh(x / cap). Past 10 a tanh is 1 in F32, and one that a driver makes of exponentials could overflow. */
static inline float capped(float x, float cap) {
    const float ratio = x / cap;
    return fabs(ratio) > 10 ? copysign(cap, x) : cap * tanh(ratio);
}
