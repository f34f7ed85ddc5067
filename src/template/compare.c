/* Equality, order and membership. */
#include "template/text.h"

static bool contains(machine *m, value whole, value part) {
    if (whole.kind == V_STRING) return dnk_tpl_find(m, whole.text, dnk_tpl_need_text(m, part), 0) != NOT_FOUND;
    if (whole.kind == V_DICT) return dnk_tpl_dict_get(m, whole, part).kind != V_ABSENT;
    if (whole.kind == V_VIEW && whole.flavor == VIEW_KEYS) dnk_tpl_need_hashable(m, part);
    value item;
    for (int64_t at = 0; dnk_tpl_next(m, whole, &at, &item);) {
        if (dnk_tpl_equal(m, item, part)) return true;
    }
    return false;
}

/* Wide enough, on 64-bit targets, to hold any integer exactly. */
static long double exact(value number) {
    return number.kind == V_FLOAT ? (long double)number.real : (long double)number.integer;
}

static size_t equal_prefix(machine *m, value a, value b) {
    size_t count = 0;
    for (; count < a.count && count < b.count; count++) {
        dnk_tpl_descend(m);
        if (!dnk_tpl_equal(m, item_at(a, count), item_at(b, count))) break;
    }
    return count;
}

static bool equal_dicts(machine *m, value a, value b) {
    if (dict_count(a) != dict_count(b)) return false;
    for (size_t i = 0; a.owner != b.owner && i < dict_count(a); i++) {
        dnk_tpl_descend(m);
        if (!dnk_tpl_equal(m, dict_value(a, i), dnk_tpl_dict_get(m, b, dict_key(a, i)))) return false;
    }
    return true;
}

/* Keys and items compare as sets, and values only by identity. */
static bool equal_views(machine *m, value a, value b) {
    if (a.flavor == VIEW_VALUES || b.flavor == VIEW_VALUES) return a.owner && a.owner == b.owner;
    dnk_tpl_descend(m);
    size_t shared = 0;
    while (shared < a.count && contains(m, b, a.items[shared])) shared++;
    return shared == a.count && shared == b.count;
}

bool dnk_tpl_equal(machine *m, value a, value b) {
    if (is_number(a) && is_number(b)) return exact(a) == exact(b);
    if (a.kind != b.kind) return false;
    switch (a.kind) {
    case V_UNDEFINED:
    case V_NONE: return true;
    case V_STRING:
        if (a.text.size == b.text.size) spend(m, a.text.size / BYTES_COPIED_PER_STEP);
        return dnk_str_equal(a.text, b.text);
    case V_LIST:
    case V_TUPLE:
    case V_RANGE: return a.count == b.count && equal_prefix(m, a, b) == a.count;
    case V_VIEW: return equal_views(m, a, b);
    case V_DICT: return equal_dicts(m, a, b);
    case V_MACRO: return a.owner == b.owner && a.node == b.node;
    case V_BUILTIN: return a.owner == b.owner && a.builtin == b.builtin;
    default: return a.owner == b.owner;
    }
}

static bool holds(operator_kind op, long double a, long double b) {
    switch (op) {
    case OP_LESS: return a < b;
    case OP_LESS_EQUAL: return a <= b;
    case OP_GREATER: return a > b;
    default: return a >= b;
    }
}

static bool ordered(machine *m, operator_kind op, value a, value b) {
    dnk_tpl_descend(m);
    if (is_number(a) && is_number(b)) return holds(op, exact(a), exact(b));
    if (a.kind == V_STRING && b.kind == V_STRING) {
        /* UTF-8 sorts as its code points do. */
        const size_t shared = dnk_min(a.text.size, b.text.size);
        spend(m, shared / BYTES_COPIED_PER_STEP);
        const int sign = memcmp(a.text.data, b.text.data, shared);
        return sign != 0 ? holds(op, sign, 0) : holds(op, a.text.size, b.text.size);
    }
    if (is_array(a) && a.kind == b.kind) {
        const size_t at = equal_prefix(m, a, b);
        return at < a.count && at < b.count ? ordered(m, op, a.items[at], b.items[at]) : holds(op, a.count, b.count);
    }
    if (a.kind == V_VIEW && b.kind == V_VIEW) dnk_tpl_fail(m, "sets are not supported");
    dnk_tpl_need_defined(m, a);
    dnk_tpl_need_defined(m, b);
    dnk_tpl_fail(m, "cannot order %s and %s", dnk_tpl_type_name(a), dnk_tpl_type_name(b));
}

bool dnk_tpl_compare(machine *m, operator_kind op, value a, value b) {
    switch (op) {
    case OP_EQUAL: return dnk_tpl_equal(m, a, b);
    case OP_NOT_EQUAL: return !dnk_tpl_equal(m, a, b);
    case OP_IN: return contains(m, b, a);
    case OP_NOT_IN: return !contains(m, b, a);
    default: return ordered(m, op, a, b);
    }
}
