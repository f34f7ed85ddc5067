/* One way to read the reply so far, and where each byte takes it.
 *
 * A reading is kept only if it can still reach the end of a form. So any of them may be dropped when there is no room:
 * that costs some replies, but never lets in a wrong one, nor leads to a dead end. */
#ifndef DNK_CONSTRAIN_READING_H
#define DNK_CONSTRAIN_READING_H

#include "constrain/grammar.h"

enum { DNK_MAX_READINGS = 1024, DNK_MAX_CELLS = 1 << 15, DNK_MAX_FREE_KEYS = 4096 };

typedef enum dnk_reading_phase {
    /* Outside the value: */
    DNK_AT_START,
    DNK_IN_ASIDE_OPEN,
    DNK_IN_ASIDE,       /* `offset` bytes of the closing marker may have come. */
    DNK_IN_ASIDE_CLOSE, /* They have for certain. */
    DNK_AFTER_ASIDE,
    DNK_IN_BEFORE,
    DNK_IN_AFTER,
    /* In a scalar: */
    DNK_IN_LITERAL,
    DNK_IN_NUMBER,
    DNK_IN_STRING,
    /* In an array or an object: */
    DNK_AFTER_BRACKET,
    DNK_AFTER_COMMA,
    DNK_IN_KEY,
    DNK_IN_FREE_KEY, /* One that the schema does not name. */
    DNK_AFTER_KEY,
    DNK_AFTER_COLON,
    DNK_AFTER_MEMBER,
    DNK_AFTER_VALUE /* The shape is complete. */
} dnk_reading_phase;

/* Where a reading stands in one shape. Lists of cells end in 0, and link only to earlier cells. */
typedef struct dnk_level {
    const dnk_shape *shape;
    uint32_t index;     /* The next member; or the first literal or key that starts with what has come. */
    uint16_t up;        /* The cell of the enclosing level. */
    uint16_t keys;      /* The cell of this object's last free key. */
    uint16_t key_count; /* Free keys, in this object and those around it. */
    uint16_t depth;     /* Arrays and objects, this one included. */
} dnk_level;

/* A level that waits for a member to end; or a free key, with the one before it in `level.keys`. */
typedef struct dnk_cell {
    dnk_level level;
    uint64_t hash;
} dnk_cell;

typedef struct dnk_reading {
    dnk_level level;
    dnk_reading_phase phase;
    uint32_t offset; /* In fixed text, a literal, a key or white space. */
    union {
        dnk_numeral_cursor numeral;
        dnk_quoted_cursor quoted;
    };
    uint64_t hash; /* Of a free key. */
} dnk_reading;

/* One byte's step, for any number of readings. */
typedef struct dnk_stride {
    const dnk_grammar *grammar;
    dnk_cell *cells; /* [DNK_MAX_CELLS] */
    size_t cell_count;
    dnk_reading *out; /* [DNK_MAX_READINGS] */
    size_t count;
    uint8_t byte;
    bool fixed_only; /* The byte is a special token's. */
} dnk_stride;

/* Adds to `out` the readings that follow from this one. */
void dnk_reading_step(dnk_stride *stride, const dnk_reading *reading);
bool dnk_reading_is_complete(const dnk_cell *cells, const dnk_reading *reading);

/* Between reading.c, for the outline, and reading_value.c. The second opens a value inside `parent`. */
void dnk_reading_keep(dnk_stride *stride, const dnk_reading *reading);
void dnk_reading_open(dnk_stride *stride, dnk_level parent, const dnk_choice *choice);
void dnk_reading_step_value(dnk_stride *stride, dnk_reading reading);
bool dnk_reading_ends_value(const dnk_reading *reading);

#endif
