/* Filters over lists, dicts and whatever else has items. */
#include "template/builtin.h"
#include "template/text.h"

/* How a filter's `attribute`, `default` and `case_sensitive` turn an item into its key. */
typedef struct key_rule {
    value path; /* An index, or names and indexes joined by dots. Not given: the item itself. */
    value fallback;
    bool ignore_case;
} key_rule;

static value path_step(machine *m, value part) {
    int64_t index = 0;
    const bool is_index = is_ascii_digit(byte_at(part.text, 0)) && dnk_tpl_parse_int(m, part.text, 10, &index);
    return is_index ? of_int(index) : part;
}

/* Cuts the text before the first `separator` from *rest, which becomes absent if there is none. */
static value cut_part(machine *m, value *rest, const char *separator) {
    const value whole = *rest;
    const size_t at = whole.kind == V_STRING ? dnk_tpl_find(m, whole.text, dnk_str_of(separator), 0) : NOT_FOUND;
    *rest = at == NOT_FOUND ? of_kind(V_ABSENT) : substring(whole, at + 1, whole.text.size);
    return at == NOT_FOUND ? whole : substring(whole, 0, at);
}

static value key_of(machine *m, key_rule rule, value item) {
    spend(m, 1);
    while (is_given(rule.path)) {
        const value part = cut_part(m, &rule.path, ".");
        item = dnk_tpl_get_item(m, item, part.kind == V_STRING ? path_step(m, part) : part);
        if (item.kind == V_UNDEFINED && is_given(rule.fallback)) item = rule.fallback;
    }
    return rule.ignore_case && item.kind == V_STRING ? dnk_tpl_change_case(m, item, CASE_LOWER) : item;
}

static value keys_of(machine *m, key_rule rule, value items) {
    value keys = of_kind(V_LIST);
    for (size_t i = 0; i < items.count; i++) dnk_tpl_append(m, &keys, key_of(m, rule, items.items[i]));
    return keys;
}

static key_rule rule_of(value attribute, value case_sensitive) {
    return (key_rule){.path = attribute, .ignore_case = !dnk_tpl_truth(case_sensitive)};
}

static value backwards(machine *m, value v) {
    return dnk_tpl_slice(m, v, of_kind(V_NONE), of_kind(V_NONE), of_int(-1));
}

/* Taking */

static value filter_length(machine *m, const call *c) {
    return of_int((int64_t)dnk_tpl_length(m, c->self));
}

static value filter_list(machine *m, const call *c) {
    return dnk_tpl_list(m, c->self);
}

static value filter_first(machine *m, const call *c) {
    value item;
    return dnk_tpl_next(m, c->self, &(int64_t){0}, &item) ? item : undefined_because("there is no first item");
}

static value filter_last(machine *m, const call *c) {
    if (c->self.kind == V_GENERATOR) dnk_tpl_fail(m, "'last' cannot reverse a generator; apply 'list' first");
    return dnk_tpl_get_item(m, c->self.kind == V_STRING ? c->self : dnk_tpl_list(m, c->self), of_int(-1));
}

static value reversed_items(machine *m, const call *c) {
    return backwards(m, c->self);
}

/* Python's reversed() gives an iterator, but cannot take a generator. For that, Jinja makes a list. */
static value filter_reverse(machine *m, const call *c) {
    static const builtin reversed = {"reverse", "", reversed_items, DEFERRED};
    if (c->self.kind == V_STRING) return backwards(m, c->self);
    const value items = dnk_tpl_list(m, c->self);
    if (c->self.kind == V_GENERATOR) return backwards(m, items);
    return dnk_tpl_apply(m, &reversed, items, of_kind(V_TUPLE), of_kind(V_DICT));
}

static value filter_items(machine *m, const call *c) {
    if (c->self.kind == V_UNDEFINED) return of_kind(V_LIST);
    if (c->self.kind != V_DICT) dnk_tpl_fail_type(m, "a dict for 'items'", c->self);
    return dnk_tpl_dict_view(m, c->self, VIEW_ITEMS);
}

/* Combining */

static value filter_join(machine *m, const call *c) {
    const dnk_str separator = dnk_tpl_str(m, or_else(c->arg[0], of_literal(""))).text;
    const size_t start = m->text.size;
    value item;
    for (int64_t at = 0, count = 0; dnk_tpl_next(m, c->self, &at, &item); count++) {
        if (count > 0) dnk_tpl_write(m, separator);
        dnk_tpl_write_str(m, key_of(m, (key_rule){.path = c->arg[1]}, item));
    }
    return dnk_tpl_take(m, start);
}

static value filter_sum(machine *m, const call *c) {
    value total = or_else(c->arg[1], of_int(0));
    if (total.kind == V_STRING) dnk_tpl_fail(m, "'sum' cannot add strings; use 'join'");
    value item;
    for (int64_t at = 0; dnk_tpl_next(m, c->self, &at, &item);) {
        total = dnk_tpl_arithmetic(m, OP_ADD, total, key_of(m, (key_rule){.path = c->arg[0]}, item));
    }
    return total;
}

static value filter_extreme(machine *m, const call *c) {
    const value items = dnk_tpl_list(m, c->self);
    if (items.count == 0) return undefined_because("there are no items to compare");
    const value keys = keys_of(m, rule_of(c->arg[1], c->arg[0]), items);
    size_t best = 0;
    for (size_t i = 1; i < keys.count; i++) {
        if (dnk_tpl_compare(m, (operator_kind)c->variant, keys.items[i], keys.items[best])) best = i;
    }
    return items.items[best];
}

/* Ordering and grouping */

static value filter_sort(machine *m, const call *c) {
    const value items = dnk_tpl_list(m, c->self);
    value keys = of_kind(V_LIST);
    for (size_t i = 0; i < items.count; i++) {
        value key = of_kind(V_LIST);
        value paths = c->arg[2];
        do {
            dnk_tpl_append(m, &key, key_of(m, rule_of(cut_part(m, &paths, ","), c->arg[1]), items.items[i]));
        } while (paths.kind != V_ABSENT);
        dnk_tpl_append(m, &keys, key);
    }
    return dnk_tpl_sort(m, items, keys, int_or(m, c->arg[0], 0) != 0);
}

static value filter_dictsort(machine *m, const call *c) {
    if (c->self.kind != V_DICT) dnk_tpl_fail_type(m, "a dict for 'dictsort'", c->self);
    const dnk_str by = dnk_tpl_need_text(m, or_else(c->arg[1], of_literal("key")));
    if (!dnk_str_is(by, "key") && !dnk_str_is(by, "value")) dnk_tpl_fail(m, "'dictsort' sorts by 'key' or by 'value'");
    const value pairs = dnk_tpl_dict_view(m, c->self, VIEW_ITEMS);
    const value keys = keys_of(m, rule_of(of_int(dnk_str_is(by, "value")), c->arg[0]), pairs);
    return dnk_tpl_sort(m, pairs, keys, int_or(m, c->arg[2], 0) != 0);
}

static value filter_unique(machine *m, const call *c) {
    value seen = of_kind(V_DICT);
    value item;
    for (int64_t at = 0; dnk_tpl_next(m, c->self, &at, &item);) {
        const value key = key_of(m, rule_of(c->arg[1], c->arg[0]), item);
        if (dnk_tpl_dict_get(m, seen, key).kind == V_ABSENT) dnk_tpl_dict_put(m, &seen, key, item);
    }
    return dnk_tpl_dict_view(m, seen, VIEW_VALUES);
}

static value between(machine *m, value list, size_t from, size_t to) {
    return dnk_tpl_slice(m, list, of_int((int64_t)from), of_int((int64_t)to), of_kind(V_NONE));
}

static value filter_groupby(machine *m, const call *c) {
    const key_rule label = {c->arg[0], c->arg[1], false};
    const key_rule rule = {c->arg[0], c->arg[1], !dnk_tpl_truth(c->arg[2])};
    const value unsorted = dnk_tpl_list(m, c->self);
    const value items = dnk_tpl_sort(m, unsorted, keys_of(m, rule, unsorted), false);
    const value keys = keys_of(m, rule, items);
    value groups = of_kind(V_LIST);
    for (size_t first = 0, end = 1; first < items.count; first = end++) {
        while (end < items.count && dnk_tpl_equal(m, keys.items[first], keys.items[end])) end++;
        value group = dnk_tpl_array(m, V_TUPLE,
                                    (value[]){key_of(m, label, items.items[first]), between(m, items, first, end)}, 2);
        group.flavor = TUPLE_GROUP;
        dnk_tpl_append(m, &groups, group);
    }
    return groups;
}

static size_t need_positive(machine *m, value count) {
    if (!is_integer(count) || count.integer <= 0) dnk_tpl_fail(m, "a count other than 1 or more is not supported");
    return (size_t)(count.integer < MAX_STEPS ? count.integer : MAX_STEPS);
}

static value filter_batch(machine *m, const call *c) {
    const value items = dnk_tpl_list(m, c->self);
    const size_t size = need_positive(m, c->arg[0]);
    value batches = of_kind(V_LIST);
    for (size_t first = 0; first < items.count; first += size) {
        value batch = between(m, items, first, first + size);
        while (is_given(c->arg[1]) && batch.count < size) dnk_tpl_append(m, &batch, c->arg[1]);
        dnk_tpl_append(m, &batches, batch);
    }
    return batches;
}

static value filter_slice(machine *m, const call *c) {
    const value items = dnk_tpl_list(m, c->self);
    const size_t count = need_positive(m, c->arg[0]);
    spend(m, count);
    value columns = of_kind(V_LIST);
    for (size_t i = 0, first = 0; i < count; i++) {
        const bool longer = i < items.count % count;
        value column = between(m, items, first, first + items.count / count + longer);
        first += column.count;
        if (is_given(c->arg[1]) && !longer) dnk_tpl_append(m, &column, c->arg[1]);
        dnk_tpl_append(m, &columns, column);
    }
    return columns;
}

/* Item by item */

/* Applies the filter or test that the first of `arguments` names, with the rest of them. */
static value apply_named(machine *m, bool is_test, value subject, value arguments, value keywords) {
    if (arguments.count == 0) dnk_tpl_fail(m, "'map' needs the name of a filter, or attribute=");
    const dnk_str name = dnk_tpl_need_text(m, arguments.items[0]);
    const builtin *function = is_test ? dnk_tpl_find_test(name) : dnk_tpl_find_filter(name);
    if (!function) dnk_tpl_fail(m, "no %s named '%.*s'", is_test ? "test" : "filter", DNK_STR_ARG(name));
    return dnk_tpl_apply(m, function, subject, between(m, arguments, 1, arguments.count), keywords);
}

static value map_item(machine *m, const call *c) {
    const value keywords = c->arg[1];
    const key_rule rule = {
        .path = dnk_tpl_dict_get(m, keywords, of_literal("attribute")),
        .fallback = dnk_tpl_dict_get(m, keywords, of_literal("default")),
    };
    if (c->arg[0].count > 0 || rule.path.kind == V_ABSENT) return apply_named(m, false, c->self, c->arg[0], keywords);
    if (dict_count(keywords) > (rule.fallback.kind == V_ABSENT ? 1 : 2)) {
        dnk_tpl_fail(m, "an unexpected keyword argument for 'map'");
    }
    return key_of(m, rule, c->self);
}

enum { SELECT = 0, REJECT = 1, BY_ATTRIBUTE = 2 };

static value select_item(machine *m, const call *c) {
    value arguments = c->arg[0];
    value subject = c->self;
    if (c->variant & BY_ATTRIBUTE) {
        if (arguments.count == 0) dnk_tpl_fail(m, "the name of the attribute is missing");
        subject = key_of(m, (key_rule){.path = arguments.items[0]}, subject);
        arguments = between(m, arguments, 1, arguments.count);
    }
    if (arguments.count > 0) subject = apply_named(m, true, subject, arguments, c->arg[1]);
    return dnk_tpl_truth(subject) != (bool)(c->variant & REJECT) ? c->self : of_kind(V_ABSENT);
}

const builtin dnk_tpl_sequence_filters[] = {
    {"length", "", filter_length, 0},
    {"count", "", filter_length, 0},
    {"list", "", filter_list, 0},
    {"first", "", filter_first, 0},
    {"last", "", filter_last, 0},
    {"reverse", "", filter_reverse, 0},
    {"items", "", filter_items, DEFERRED},
    {"join", "| d attribute", filter_join, 0},
    {"sum", "| attribute start", filter_sum, 0},
    {"min", "| case_sensitive attribute", filter_extreme, OP_LESS},
    {"max", "| case_sensitive attribute", filter_extreme, OP_GREATER},
    {"sort", "| reverse case_sensitive attribute", filter_sort, 0},
    {"dictsort", "| case_sensitive by reverse", filter_dictsort, 0},
    {"unique", "| case_sensitive attribute", filter_unique, DEFERRED},
    {"groupby", "attribute | default case_sensitive", filter_groupby, 0},
    {"batch", "linecount | fill_with", filter_batch, DEFERRED},
    {"slice", "slices | fill_with", filter_slice, DEFERRED},
    {"map", "*", map_item, ITEMWISE},
    {"select", "*", select_item, ITEMWISE | SELECT},
    {"reject", "*", select_item, ITEMWISE | REJECT},
    {"selectattr", "*", select_item, ITEMWISE | SELECT | BY_ATTRIBUTE},
    {"rejectattr", "*", select_item, ITEMWISE | REJECT | BY_ATTRIBUTE},
    {"random", "*", NULL, 0},
    {0},
};
