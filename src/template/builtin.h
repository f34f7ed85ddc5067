/* Filters, tests, methods and global functions. Each is a row in a table that ends with a row of zeros. */
#ifndef DNK_TEMPLATE_BUILTIN_H
#define DNK_TEMPLATE_BUILTIN_H

#include "template/value.h"

enum { MAX_PARAMETERS = 4 };

typedef struct call {
    value self;                /* What is filtered or tested, or whose method this is. */
    value arg[MAX_PARAMETERS]; /* Absent where left out. */
    int variant;
} call;

/* Bits of a variant, for filters that return a generator. */
enum {
    DEFERRED = 1 << 8, /* Runs at the generator's first use, and returns a list of all it yields. */
    ITEMWISE = 1 << 9, /* Runs as each item is needed, with that item as self. An absent result yields nothing. */
};

typedef struct builtin {
    const char *name;
    /* Names, with spaces between. Those behind a "|" are optional, and "_" has no keyword.
     * "*" alone takes anything: arg[0] is the tuple of positional arguments, and arg[1] the dict of keywords. */
    const char *parameters;
    value (*run)(machine *m, const call *c); /* NULL if Jinja has it and we do not. */
    int variant;                             /* Lets rows share a function. */
} builtin;

extern const builtin dnk_tpl_value_filters[], dnk_tpl_text_filters[], dnk_tpl_sequence_filters[],
    dnk_tpl_json_filters[];
extern const builtin dnk_tpl_tests[], dnk_tpl_globals[], dnk_tpl_joiner_call;
extern const builtin dnk_tpl_string_methods[], dnk_tpl_dict_methods[], dnk_tpl_list_methods[];
extern const builtin dnk_tpl_loop_methods[], dnk_tpl_cycler_methods[];

/* NULL for an unknown name. */
const builtin *dnk_tpl_find_builtin(const builtin *table, dnk_str name);
const builtin *dnk_tpl_find_filter(dnk_str name);

static inline const builtin *dnk_tpl_find_test(dnk_str name) {
    return dnk_tpl_find_builtin(dnk_tpl_tests, name);
}
static inline const builtin *dnk_tpl_find_global(dnk_str name) {
    return dnk_tpl_find_builtin(dnk_tpl_globals, name);
}

/* `positional` is a tuple and `keywords` a dict. */
value dnk_tpl_apply(machine *m, const builtin *function, value self, value positional, value keywords);

/* The next item of a generator. False at the end. */
bool dnk_tpl_resume(machine *m, value generator, value *item);

/* Sorts `items` by the matching `keys`, keeping the order of equal ones. Both are lists. */
value dnk_tpl_sort(machine *m, value items, value keys, bool reverse);

static inline int64_t int_or(machine *m, value v, int64_t fallback) {
    return v.kind == V_ABSENT ? fallback : dnk_tpl_need_int(m, v);
}

#endif
