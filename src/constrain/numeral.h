/* JSON numbers within bounds, read a byte at a time.
 *
 * A numeral is its digits, as an integer, and how many of them follow the point. A whole number fits an int64_t. The
 * digits of any other are at most 2^53, so that one division gives the double that a parser will read. */
#ifndef DNK_CONSTRAIN_NUMERAL_H
#define DNK_CONSTRAIN_NUMERAL_H

#include "formats/json.h"

enum { DNK_MAX_PLACES = 18 };

typedef struct dnk_bound {
    const json_t *value; /* NULL: there is none. */
    bool exclusive;
} dnk_bound;

typedef struct dnk_bounds {
    dnk_bound low, high;
    int64_t step; /* The number is a multiple of it. 0: it need not be whole. */
} dnk_bounds;

/* The sign of a - b, exactly. */
int dnk_number_compare(const json_t *a, const json_t *b);
bool dnk_number_is_whole(const json_t *number);

/* `side` is -1 for the low bound and 1 for the high one. */
void dnk_bounds_tighten(dnk_bounds *bounds, int side, dnk_bound bound);
bool dnk_bounds_hold(const dnk_bounds *bounds, const json_t *number);
bool dnk_bounds_cross(const dnk_bounds *bounds);

typedef struct dnk_numerals {
    int64_t low[DNK_MAX_PLACES + 1]; /* The digits that are in bounds, by the count of places. */
    int64_t high[DNK_MAX_PLACES + 1];
    uint64_t step;
    uint8_t places; /* The most. */
    bool exponent;  /* Whether one may follow. */
} dnk_numerals;

/* False if no numeral is in bounds. */
bool dnk_numerals_init(dnk_numerals *numerals, const dnk_bounds *bounds);

/* Starts zeroed. */
typedef struct dnk_numeral_cursor {
    uint64_t digits;
    uint8_t phase;
    uint8_t places;
    bool negative;
} dnk_numeral_cursor;

/* False, and the cursor is spoilt, unless one of the numerals goes on with this byte. */
bool dnk_numeral_step(const dnk_numerals *numerals, dnk_numeral_cursor *cursor, uint8_t byte);
bool dnk_numeral_may_end(const dnk_numerals *numerals, const dnk_numeral_cursor *cursor);

#endif
