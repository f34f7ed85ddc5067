/* One field of a format string, as both of Python's notations describe it. */
#ifndef DNK_TEMPLATE_FIELD_H
#define DNK_TEMPLATE_FIELD_H

#include "template/value.h"

typedef struct field {
    dnk_str fill;
    char align;    /* One of <>^=, or 0 for the type's own. */
    char sign;     /* + or a space, for numbers that are not negative; otherwise 0. */
    char grouping; /* A comma, an underscore or 0. */
    char type;     /* 0 if none is given. */
    bool alternate;
    int64_t width;
    int64_t precision; /* Negative if none is given. For an integer, the fewest digits. */
} field;

/* Writes a string or a number. */
void dnk_tpl_write_field(machine *m, const field *f, value v);

#endif
