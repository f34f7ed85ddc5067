/* Jinja's tests: what may follow `is`. */
#include "template/builtin.h"
#include "template/text.h"

/* Sets of kinds, as variants. The bits are shifted past those that mark generators. */
#define KIND(kind) (1 << 10 << (kind))
enum { ANY_KIND = KIND(V_SCOPE) - KIND(V_ABSENT) };

static value has_kind(machine *m, const call *c) {
    (void)m;
    return of_bool(c->variant & KIND(c->self.kind));
}

static value is_boolean(machine *m, const call *c) {
    (void)m;
    return of_bool(c->self.kind == V_BOOL && c->self.integer == c->variant);
}

static value has_remainder(machine *m, const call *c) {
    const value remainder = dnk_tpl_arithmetic(m, OP_MODULO, c->self, or_else(c->arg[0], of_int(2)));
    return of_bool(dnk_tpl_equal(m, remainder, of_int(c->variant)));
}

static value compares(machine *m, const call *c) {
    return of_bool(dnk_tpl_compare(m, (operator_kind)c->variant, c->self, c->arg[0]));
}

static value has_case(machine *m, const call *c) {
    return of_bool(dnk_tpl_has_case(m, dnk_tpl_str(m, c->self).text, (letter_case)c->variant));
}

static value is_iterable(machine *m, const call *c) {
    (void)m;
    return of_bool(dnk_tpl_iterable(c->self));
}

static value is_escaped(machine *m, const call *c) {
    (void)m;
    return of_bool(c->self.kind == V_STRING && c->self.markup);
}

static value names_builtin(machine *m, const call *c) {
    (void)m;
    if (c->self.kind != V_STRING) return of_bool(false);
    return of_bool((c->variant ? dnk_tpl_find_test(c->self.text) : dnk_tpl_find_filter(c->self.text)) != NULL);
}

/* Whether two equal strings or large numbers are one object is an accident of CPython, so that case is refused. */
static value is_same(machine *m, const call *c) {
    const value a = c->self;
    const value b = c->arg[0];
    if (a.kind != b.kind || a.kind == V_UNDEFINED || !dnk_tpl_equal(m, a, b)) return of_bool(false);
    if (a.kind == V_DICT && a.owner) return of_bool(a.owner == b.owner);
    if (has_items(a) && a.count > 0) return of_bool(a.items == b.items);
    const bool known = a.kind == V_STRING ? a.text.data == b.text.data
                       : a.kind == V_INT  ? a.integer >= -5 && a.integer <= 256
                                          : a.kind != V_FLOAT && a.kind != V_DICT && !has_items(a);
    if (!known) {
        dnk_tpl_fail(m, "'sameas' is not supported between these equal values of type %s", dnk_tpl_type_name(a));
    }
    return of_bool(true);
}

const builtin dnk_tpl_tests[] = {
    {"defined", "", has_kind, ANY_KIND - KIND(V_UNDEFINED)},
    {"undefined", "", has_kind, KIND(V_UNDEFINED)},
    {"none", "", has_kind, KIND(V_NONE)},
    {"boolean", "", has_kind, KIND(V_BOOL)},
    {"integer", "", has_kind, KIND(V_INT)},
    {"float", "", has_kind, KIND(V_FLOAT)},
    {"number", "", has_kind, KIND(V_BOOL) | KIND(V_INT) | KIND(V_FLOAT)},
    {"string", "", has_kind, KIND(V_STRING)},
    {"mapping", "", has_kind, KIND(V_DICT)},
    {"sequence", "", has_kind,
     KIND(V_UNDEFINED) | KIND(V_STRING) | KIND(V_LIST) | KIND(V_TUPLE) | KIND(V_RANGE) | KIND(V_DICT)},
    {"callable", "", has_kind, KIND(V_UNDEFINED) | KIND(V_LOOP) | KIND(V_MACRO) | KIND(V_BUILTIN) | KIND(V_JOINER)},
    {"iterable", "", is_iterable, 0},
    {"escaped", "", is_escaped, 0},
    {"true", "", is_boolean, true},
    {"false", "", is_boolean, false},
    {"odd", "", has_remainder, 1},
    {"even", "", has_remainder, 0},
    {"divisibleby", "num", has_remainder, 0},
    {"lower", "", has_case, CASE_LOWER},
    {"upper", "", has_case, CASE_UPPER},
    {"filter", "", names_builtin, 0},
    {"test", "", names_builtin, 1},
    {"sameas", "other", is_same, 0},
    {"in", "seq", compares, OP_IN},
    {"==", "_", compares, OP_EQUAL},
    {"eq", "_", compares, OP_EQUAL},
    {"equalto", "_", compares, OP_EQUAL},
    {"!=", "_", compares, OP_NOT_EQUAL},
    {"ne", "_", compares, OP_NOT_EQUAL},
    {"<", "_", compares, OP_LESS},
    {"lt", "_", compares, OP_LESS},
    {"lessthan", "_", compares, OP_LESS},
    {"<=", "_", compares, OP_LESS_EQUAL},
    {"le", "_", compares, OP_LESS_EQUAL},
    {">", "_", compares, OP_GREATER},
    {"gt", "_", compares, OP_GREATER},
    {"greaterthan", "_", compares, OP_GREATER},
    {">=", "_", compares, OP_GREATER_EQUAL},
    {"ge", "_", compares, OP_GREATER_EQUAL},
    {0},
};
