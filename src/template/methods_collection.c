/* The methods of dicts and lists that the sandbox allows: those that change nothing. */
#include "template/builtin.h"

static value dict_get(machine *m, const call *c) {
    return or_else(dnk_tpl_dict_get(m, c->self, c->arg[0]), or_else(c->arg[1], of_kind(V_NONE)));
}

static value dict_view(machine *m, const call *c) {
    return dnk_tpl_dict_view(m, c->self, c->variant);
}

static value dict_from_keys(machine *m, const call *c) {
    value dict = of_kind(V_DICT);
    value key;
    for (int64_t at = 0; dnk_tpl_next(m, c->arg[0], &at, &key);) {
        dnk_tpl_dict_put(m, &dict, key, or_else(c->arg[1], of_kind(V_NONE)));
    }
    return dict;
}

static value copy(machine *m, const call *c) {
    (void)m;
    return c->self;
}

static value list_count(machine *m, const call *c) {
    spend(m, STEPS_PER_ITEM * c->self.count);
    int64_t count = 0;
    for (size_t i = 0; i < c->self.count; i++) count += dnk_tpl_equal(m, item_at(c->self, i), c->arg[0]);
    return of_int(count);
}

static value list_index(machine *m, const call *c) {
    const value none = of_kind(V_NONE);
    const size_t from = dnk_tpl_slice(m, c->self, none, of_int(int_or(m, c->arg[1], 0)), none).count;
    const size_t to = dnk_tpl_slice(m, c->self, none, c->arg[2], none).count;
    for (size_t i = from; i < to; i++) {
        spend(m, STEPS_PER_ITEM);
        if (dnk_tpl_equal(m, item_at(c->self, i), c->arg[0])) return of_int((int64_t)i);
    }
    dnk_tpl_fail(m, "the item is not in the %s", dnk_tpl_type_name(c->self));
}

const builtin dnk_tpl_dict_methods[] = {
    {"get", "_ | _", dict_get, 0},
    {"keys", "", dict_view, VIEW_KEYS},
    {"values", "", dict_view, VIEW_VALUES},
    {"items", "", dict_view, VIEW_ITEMS},
    {"copy", "", copy, 0},
    {"fromkeys", "_ | _", dict_from_keys, 0},
    {0},
};

const builtin dnk_tpl_list_methods[] = {
    {"count", "_", list_count, 0},
    {"index", "_ | _ _", list_index, 0},
    {"copy", "", copy, 0},
    {0},
};
