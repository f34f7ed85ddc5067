/* Finding a builtin, binding its arguments, and running it now or as a generator. */
#include "template/builtin.h"

/* What a generator's object holds. */
enum { SOURCE, POSITION, POSITIONAL, KEYWORDS, FIELDS };

const builtin *dnk_tpl_find_builtin(const builtin *table, dnk_str name) {
    for (; name.size > 0 && table->name; table++) {
        if (table->name[0] == name.data[0] && dnk_str_is(name, table->name)) return table;
    }
    return NULL;
}

const builtin *dnk_tpl_find_filter(dnk_str name) {
    const builtin *const tables[] = {dnk_tpl_value_filters, dnk_tpl_text_filters, dnk_tpl_sequence_filters,
                                     dnk_tpl_json_filters};
    const builtin *found = NULL;
    for (size_t i = 0; !found && i < DNK_COUNT_OF(tables); i++) found = dnk_tpl_find_builtin(tables[i], name);
    return found;
}

static void bind(machine *m, const builtin *function, value positional, value keywords, call *c) {
    size_t count = 0;
    size_t keywords_used = 0;
    bool optional = false;
    for (const char *rest = function->parameters; *rest && count < MAX_PARAMETERS;) {
        const dnk_str name = {rest, strcspn(rest, " ")};
        rest += name.size + (rest[name.size] == ' ');
        if (*name.data == '|') {
            optional = true;
            continue;
        }
        value *bound = &c->arg[count];
        if (count++ < positional.count) {
            *bound = positional.items[count - 1];
        } else if (*name.data != '_') {
            *bound = dnk_tpl_dict_get(m, keywords, dnk_tpl_borrow(name));
            keywords_used += bound->kind != V_ABSENT;
        }
        if (bound->kind == V_ABSENT && !optional) dnk_tpl_fail(m, "too few arguments for '%s'", function->name);
    }
    if (positional.count > count) dnk_tpl_fail(m, "too many arguments for '%s'", function->name);
    if (keywords_used < dict_count(keywords)) {
        dnk_tpl_fail(m, "an unexpected keyword argument for '%s'", function->name);
    }
}

static value run(machine *m, const builtin *function, value self, value positional, value keywords) {
    dnk_tpl_descend(m);
    call c = {.self = self, .variant = function->variant & ~(DEFERRED | ITEMWISE)};
    if (*function->parameters == '*') {
        c.arg[0] = positional;
        c.arg[1] = keywords;
    } else {
        bind(m, function, positional, keywords, &c);
    }
    return function->run(m, &c);
}

value dnk_tpl_apply(machine *m, const builtin *function, value self, value positional, value keywords) {
    if (!function->run) dnk_tpl_fail(m, "'%s' is not supported", function->name);
    if (!(function->variant & (DEFERRED | ITEMWISE))) return run(m, function, self, positional, keywords);
    value generator = dnk_tpl_record(m, V_GENERATOR, FIELDS);
    generator.builtin = function;
    value *state = generator.owner->values;
    state[SOURCE] = self;
    state[POSITIONAL] = positional;
    state[KEYWORDS] = keywords;
    return generator;
}

bool dnk_tpl_resume(machine *m, value generator, value *item) {
    dnk_tpl_descend(m);
    const builtin *function = generator.builtin;
    value *state = generator.owner->values;
    if (state[POSITION].kind == V_ABSENT) {
        if (function->variant & DEFERRED) {
            state[SOURCE] = run(m, function, state[SOURCE], state[POSITIONAL], state[KEYWORDS]);
        }
        if (!dnk_tpl_truth(state[SOURCE])) state[SOURCE] = of_kind(V_LIST);
        state[POSITION] = of_int(0);
    }
    while (dnk_tpl_next(m, state[SOURCE], &state[POSITION].integer, item)) {
        if (function->variant & ITEMWISE) *item = run(m, function, *item, state[POSITIONAL], state[KEYWORDS]);
        if (item->kind != V_ABSENT) return true;
    }
    return false;
}
