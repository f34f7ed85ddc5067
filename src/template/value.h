/* Python's values as a template sees them, and the operations on them. */
#ifndef DNK_TEMPLATE_VALUE_H
#define DNK_TEMPLATE_VALUE_H

#include <jansson.h>

#include "template/machine.h"

typedef enum value_kind {
    V_ABSENT,    /* No value at all, such as an argument that was left out. Templates never hold one. */
    V_UNDEFINED, /* text: the name looked for. flavor: the kind that lacked it, or UNDEFINED_BECAUSE. */
    V_NONE,
    V_BOOL, /* integer */
    V_INT,
    V_FLOAT,
    V_STRING,
    V_LIST, /* items, count */
    V_TUPLE,
    V_VIEW,      /* The same, from dict.keys() and its like. flavor: which. */
    V_RANGE,     /* count. The owner holds start, stop and step. */
    V_DICT,      /* The owner holds keys and values in turn, and is NULL when there are none. */
    V_NAMESPACE, /* The owner holds a dict. */
    V_GENERATOR, /* builtin: the filter that made it. */
    V_LOOP,      /* node: the for statement. */
    V_MACRO,     /* node. The owner is the scope that defined it. */
    V_BUILTIN,   /* builtin. For a method, the owner holds its object. */
    V_CYCLER,    /* The owner holds the items and a position. */
    V_JOINER,    /* The owner holds the separator and whether it has been called. */
    V_SCOPE,
} value_kind;

enum { VIEW_KEYS, VIEW_VALUES, VIEW_ITEMS };
enum { TUPLE_GROUP = 1 };         /* From groupby: its items also have names. */
enum { UNDEFINED_BECAUSE = 255 }; /* The text is the whole message. */

typedef struct value {
    uint8_t kind;
    uint8_t flavor;
    bool markup;   /* A string that escapes what is added to it, from `safe` or `escape`. */
    bool ascii;    /* A string known to have one byte for each character. */
    object *owner; /* What keeps the contents alive. NULL where they lie in the template or the caller's JSON. */
    union {
        int64_t integer;
        double real;
        dnk_str text;
        struct {
            const struct value *items;
            size_t count;
        };
        const struct node *node;
        const struct builtin *builtin;
    };
} value;

/* A block of values or of text. Strings and lists are ranges within one, so a slice copies nothing. */
struct object {
    object *older;
    object *next_to_scan;
    size_t bytes;
    uint32_t used; /* In values, or in bytes of text. */
    uint32_t capacity;
    bool holds_text;
    bool unreached;
    value values[];
};

typedef enum operator_kind {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_IN,
    OP_NOT_IN,
} operator_kind;

static inline value of_kind(value_kind kind) {
    return (value){.kind = kind};
}
static inline value of_bool(bool truth) {
    return (value){.kind = V_BOOL, .integer = truth};
}
static inline value of_int(int64_t integer) {
    return (value){.kind = V_INT, .integer = integer};
}
static inline value of_float(double real) {
    return (value){.kind = V_FLOAT, .real = real};
}

static inline value undefined_because(const char *reason) {
    return (value){.kind = V_UNDEFINED, .flavor = UNDEFINED_BECAUSE, .text = dnk_str_of(reason)};
}

static inline value with_kind(value v, value_kind kind) {
    v.kind = kind;
    return v;
}

static inline bool is_integer(value v) {
    return v.kind == V_INT || v.kind == V_BOOL;
}
static inline bool is_number(value v) {
    return is_integer(v) || v.kind == V_FLOAT;
}
static inline bool is_array(value v) {
    return v.kind == V_LIST || v.kind == V_TUPLE;
}
static inline bool has_items(value v) {
    return is_array(v) || v.kind == V_VIEW || v.kind == V_RANGE;
}

/* For an optional argument whose default is None. */
static inline bool is_given(value v) {
    return v.kind != V_ABSENT && v.kind != V_NONE;
}

static inline value or_else(value v, value fallback) {
    return v.kind == V_ABSENT ? fallback : v;
}

static inline value item_at(value v, size_t index) {
    if (v.kind != V_RANGE) return v.items[index];
    return of_int(v.owner->values[0].integer + (int64_t)index * v.owner->values[2].integer);
}

static inline size_t dict_count(value dict) {
    return dict.owner ? dict.owner->used / 2 : 0;
}
static inline value dict_key(value dict, size_t index) {
    return dict.owner->values[2 * index];
}
static inline value dict_value(value dict, size_t index) {
    return dict.owner->values[2 * index + 1];
}

/* heap.c */

/* Room for `capacity` values, followed by `extra_bytes`. Nothing is initialised, and none is in use. */
object *dnk_tpl_allocate(machine *m, size_t capacity, size_t extra_bytes);

/* A value whose owner holds `count` values, all absent. */
value dnk_tpl_record(machine *m, value_kind kind, size_t count);

/* Frees the objects newer than `kept` that cannot be reached from it or from an older one. */
void dnk_tpl_collect(machine *m, object *kept);
void dnk_tpl_free_heap(machine *m);

/* value.c */

value dnk_tpl_borrow(dnk_str text);           /* A string whose text outlives the machine. */
value dnk_tpl_take(machine *m, size_t start); /* Removes m->text from `start` on, and returns it as a string. */
value dnk_tpl_concat(machine *m, value left, value right); /* Two strings. The result is not markup. */

static inline value of_literal(const char *text) {
    return dnk_tpl_borrow(dnk_str_of(text));
}

value dnk_tpl_array(machine *m, value_kind kind, const value *items, size_t count);
void dnk_tpl_append(machine *m, value *list, value item); /* Other values that share the items do not change. */
value dnk_tpl_range(machine *m, int64_t start, int64_t stop, int64_t step);

const char *dnk_tpl_type_name(value v);
bool dnk_tpl_truth(value v);

/* These fail on a value of another type. */
void dnk_tpl_need_defined(machine *m, value v);
_Noreturn void dnk_tpl_fail_type(machine *m, const char *expected, value v);
dnk_str dnk_tpl_need_text(machine *m, value v);
int64_t dnk_tpl_need_int(machine *m, value v);
double dnk_tpl_need_real(machine *m, value v);

/* dict.c */

bool dnk_tpl_hashable(machine *m, value key);
void dnk_tpl_need_hashable(machine *m, value key);
value dnk_tpl_dict_get(machine *m, value dict, value key);             /* Absent if the key is. */
void dnk_tpl_dict_put(machine *m, value *dict, value key, value item); /* For a dict that nothing else holds. */
value dnk_tpl_dict_view(machine *m, value dict, int flavor);

/* compare.c and arithmetic.c */

bool dnk_tpl_equal(machine *m, value a, value b);
bool dnk_tpl_compare(machine *m, operator_kind op, value a, value b);
value dnk_tpl_arithmetic(machine *m, operator_kind op, value a, value b);
value dnk_tpl_negate(machine *m, value v);
int64_t dnk_tpl_truncate(machine *m, double real);
_Noreturn void dnk_tpl_fail_overflow(machine *m);

/* access.c */

value dnk_tpl_get_attribute(machine *m, value v, value name); /* v.name */
value dnk_tpl_get_item(machine *m, value v, value key);       /* v[key] */
value dnk_tpl_own_attribute(machine *m, value v, value name); /* Never an item. Undefined if there is none. */
value dnk_tpl_slice(machine *m, value v, value start, value stop, value stride);

/* iterate.c */

bool dnk_tpl_iterable(value v);
size_t dnk_tpl_length(machine *m, value v);

/* *position starts at 0. False at the end. */
bool dnk_tpl_next(machine *m, value source, int64_t *position, value *item);
value dnk_tpl_list(machine *m, value source);
value dnk_tpl_unpack(machine *m, value source, size_t count); /* A list of exactly `count` items. */

/* print.c */

void dnk_tpl_write_str(machine *m, value v);
void dnk_tpl_write_repr(machine *m, value v);
void dnk_tpl_write_float(machine *m, double real);
void dnk_tpl_write_code_escape(machine *m, int32_t code);
value dnk_tpl_str(machine *m, value v); /* Markup stays markup. */
value dnk_tpl_repr(machine *m, value v, bool ascii_only);
value dnk_tpl_escape(machine *m, value v);

/* format.c */

value dnk_tpl_percent_format(machine *m, value pattern, value operands);
value dnk_tpl_brace_format(machine *m, value pattern, value positional, value keywords);

/* json.c */

value dnk_tpl_from_json(machine *m, const json_t *json);

#endif
