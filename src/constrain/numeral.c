#include "constrain/numeral.h"

#include <math.h>

enum { START, SIGN, WHOLE, POINT, FRACTION, MARK, MARK_SIGN, EXPONENT, EXPONENT_END };

typedef struct number {
    bool is_integer;
    int64_t integer;
    double real;
} number;

static number number_of(const json_t *value) {
    return (number){json_is_integer(value), json_integer_value(value), json_real_value(value)};
}

static int compare(number a, number b) {
    if (a.is_integer && b.is_integer) return (a.integer > b.integer) - (a.integer < b.integer);
    if (b.is_integer) return -compare(b, a);
    if (!a.is_integer) return (a.real > b.real) - (a.real < b.real);
    if (b.real >= 0x1p63 || b.real < -0x1p63) return b.real > 0 ? -1 : 1;
    const int64_t below = (int64_t)floor(b.real);
    return a.integer == below ? -(b.real > floor(b.real)) : (a.integer > below) - (a.integer < below);
}

int dnk_number_compare(const json_t *a, const json_t *b) {
    return compare(number_of(a), number_of(b));
}

bool dnk_number_is_whole(const json_t *value) {
    return json_is_integer(value) || (json_is_real(value) && json_real_value(value) == floor(json_real_value(value)));
}

static bool is_within(dnk_bound bound, int side, number value) {
    return !bound.value || side * compare(number_of(bound.value), value) >= (int)bound.exclusive;
}

void dnk_bounds_tighten(dnk_bounds *bounds, int side, dnk_bound bound) {
    dnk_bound *old = side < 0 ? &bounds->low : &bounds->high;
    if (bound.value && is_within(*old, side, number_of(bound.value))) *old = bound;
}

bool dnk_bounds_hold(const dnk_bounds *bounds, const json_t *value) {
    const number it = number_of(value);
    if (!is_within(bounds->low, -1, it) || !is_within(bounds->high, 1, it)) return false;
    if (bounds->step == 0) return true;
    return it.is_integer ? it.integer % bounds->step == 0 : fmod(it.real, (double)bounds->step) == 0;
}

bool dnk_bounds_cross(const dnk_bounds *bounds) {
    if (!bounds->low.value || !bounds->high.value) return false;
    return dnk_number_compare(bounds->high.value, bounds->low.value) <
           (bounds->low.exclusive || bounds->high.exclusive);
}

/* The largest x from -most to most for which side * x / scale is within the bound, or -most - 1. */
static int64_t find_edge(dnk_bound bound, int side, int64_t most, double scale) {
    if (!bound.value) return most;
    int64_t inside = -most - 1;
    for (int64_t last = most; inside < last;) {
        const int64_t middle = last - (int64_t)(((uint64_t)last - (uint64_t)inside) / 2);
        if (is_within(bound, side, (number){scale == 1, side * middle, (double)(side * middle) / scale})) {
            inside = middle;
        } else {
            last = middle - 1;
        }
    }
    return inside;
}

/* Whether a numeral with this sign and count of places has digits from `least` to `most`. */
static bool has_any(const dnk_numerals *numerals, bool negative, size_t places, int64_t least, int64_t most) {
    const int64_t low = negative ? -numerals->high[places] : numerals->low[places];
    const int64_t high = negative ? -numerals->low[places] : numerals->high[places];
    if (negative && least == 0) least = 1;
    if (least < low) least = low;
    if (most > high) most = high;
    return least <= most && (numerals->step <= 1 || (uint64_t)most % numerals->step <= (uint64_t)(most - least));
}

static bool add_digit(int64_t *least, int64_t *most) {
    if (*least > INT64_MAX / 10) return false;
    *least *= 10;
    *most = *most >= INT64_MAX / 10 ? INT64_MAX : *most * 10 + 9;
    return true;
}

static bool can_finish(const dnk_numerals *numerals, const dnk_numeral_cursor *cursor) {
    int64_t least = (int64_t)cursor->digits;
    int64_t most = cursor->phase == SIGN ? INT64_MAX : least;
    const bool may_grow = cursor->phase == WHOLE && least > 0;
    for (size_t places = cursor->places; places <= numerals->places; places++) {
        int64_t from = least;
        int64_t to = most;
        for (bool more = places > 0 || cursor->phase != POINT; more; more = may_grow && add_digit(&from, &to)) {
            if (has_any(numerals, cursor->negative, places, from, to)) return true;
        }
        if (!add_digit(&least, &most)) break;
    }
    return false;
}

bool dnk_numerals_init(dnk_numerals *numerals, const dnk_bounds *bounds) {
    *numerals = (dnk_numerals){.step = (uint64_t)bounds->step,
                               .places = bounds->step ? 0 : DNK_MAX_PLACES,
                               .exponent = !bounds->step && !bounds->low.value && !bounds->high.value};
    double scale = 1;
    for (size_t places = 0; places <= numerals->places; places++) {
        const int64_t most = places ? (int64_t)1 << 53 : INT64_MAX;
        const int64_t low = find_edge(bounds->low, -1, most, scale);
        const int64_t high = find_edge(bounds->high, 1, most, scale);
        const bool empty = low < -most || high < -most;
        numerals->low[places] = empty ? 1 : -low;
        numerals->high[places] = empty ? 0 : high;
        scale *= 10;
    }
    return can_finish(numerals, &(dnk_numeral_cursor){.phase = SIGN}) ||
           can_finish(numerals, &(dnk_numeral_cursor){.phase = SIGN, .negative = true});
}

bool dnk_numeral_may_end(const dnk_numerals *numerals, const dnk_numeral_cursor *cursor) {
    if (cursor->phase != WHOLE && cursor->phase != FRACTION) return cursor->phase >= EXPONENT;
    return has_any(numerals, cursor->negative, cursor->places, (int64_t)cursor->digits, (int64_t)cursor->digits);
}

/* Two digits keep any numeral far from overflow. */
static bool step_exponent(dnk_numeral_cursor *cursor, uint8_t byte) {
    if (cursor->phase == MARK && (byte == '+' || byte == '-')) {
        cursor->phase = MARK_SIGN;
        return true;
    }
    if (byte < '0' || byte > '9' || cursor->phase == EXPONENT_END) return false;
    cursor->phase = cursor->phase == EXPONENT ? EXPONENT_END : EXPONENT;
    return true;
}

bool dnk_numeral_step(const dnk_numerals *numerals, dnk_numeral_cursor *cursor, uint8_t byte) {
    if (cursor->phase >= MARK) return step_exponent(cursor, byte);
    if (byte == 'e' || byte == 'E') {
        if (!numerals->exponent || !dnk_numeral_may_end(numerals, cursor)) return false;
        cursor->phase = MARK;
        return true;
    }
    if (byte == '-' && cursor->phase == START) {
        *cursor = (dnk_numeral_cursor){.phase = SIGN, .negative = true};
    } else if (byte == '.' && cursor->phase == WHOLE) {
        cursor->phase = POINT;
    } else if (byte >= '0' && byte <= '9') {
        const uint64_t digit = (uint64_t)byte - '0';
        if ((cursor->phase == WHOLE && cursor->digits == 0) || cursor->digits > (INT64_MAX - digit) / 10) return false;
        cursor->digits = cursor->digits * 10 + digit;
        cursor->places += cursor->phase >= POINT;
        cursor->phase = cursor->phase >= POINT ? FRACTION : WHOLE;
    } else {
        return false;
    }
    return can_finish(numerals, cursor);
}
