/* Attributes, items and slices. As in Jinja, v.name tries the attribute first and v[name] the item. */
#include "template/builtin.h"
#include "template/evaluate.h"
#include "template/text.h"

static bool is_listed(dnk_str name, const char *const *names) {
    while (*names && !dnk_str_is(name, *names)) names++;
    return *names != NULL;
}

/* The sandbox hides the methods that would change a list or a dict. */
static bool is_mutator(value v, dnk_str name) {
    static const char *const of_list[] = {"append", "clear",   "extend", "insert", "pop",
                                          "remove", "reverse", "sort",   NULL};
    static const char *const of_dict[] = {"clear", "pop", "popitem", "setdefault", "update", NULL};
    return (v.kind == V_LIST && is_listed(name, of_list)) || (v.kind == V_DICT && is_listed(name, of_dict));
}

/* Attributes that Python has, and that must therefore not pass for undefined. */
static bool is_unsupported(value v, dnk_str name) {
    static const char *const of_number[] = {"real",       "imag",      "numerator", "denominator", "conjugate",
                                            "bit_length", "bit_count", "to_bytes",  "from_bytes",  "as_integer_ratio",
                                            "is_integer", "hex",       "fromhex",   NULL};
    static const char *const of_macro[] = {"name", "arguments", "catch_kwargs", "catch_varargs", "caller", NULL};
    static const char *const of_other[] = {"start",   "stop",  "step", "send", "throw", "close", "isdisjoint",
                                           "mapping", "items", "pos",  "sep",  "used",  NULL};
    if (is_number(v)) return is_listed(name, of_number);
    if (v.kind == V_MACRO) return is_listed(name, of_macro);
    const bool is_other =
        v.kind == V_RANGE || v.kind == V_VIEW || v.kind == V_GENERATOR || v.kind == V_CYCLER || v.kind == V_JOINER;
    return (is_other && is_listed(name, of_other)) ||
           (v.markup && (dnk_str_is(name, "unescape") || dnk_str_is(name, "striptags") || dnk_str_is(name, "escape")));
}

static const builtin *find_method(value v, dnk_str name) {
    switch (v.kind) {
    case V_STRING: return dnk_tpl_find_builtin(dnk_tpl_string_methods, name);
    case V_DICT: return dnk_tpl_find_builtin(dnk_tpl_dict_methods, name);
    case V_LIST: return dnk_tpl_find_builtin(dnk_tpl_list_methods, name);
    case V_TUPLE:
    case V_RANGE: return dnk_str_is(name, "copy") ? NULL : dnk_tpl_find_builtin(dnk_tpl_list_methods, name);
    case V_BUILTIN: /* dict.fromkeys */
        return strcmp(v.builtin->name, "dict") == 0 && dnk_str_is(name, "fromkeys") ? find_method(of_kind(V_DICT), name)
                                                                                    : NULL;
    case V_LOOP: return dnk_tpl_find_builtin(dnk_tpl_loop_methods, name);
    case V_CYCLER: return dnk_tpl_find_builtin(dnk_tpl_cycler_methods, name);
    default: return NULL;
    }
}

static value find_attribute(machine *m, value v, value name) {
    dnk_tpl_need_defined(m, v);
    const builtin *method = find_method(v, name.text);
    if (method) return (value){.kind = V_BUILTIN, .owner = dnk_tpl_array(m, V_TUPLE, &v, 1).owner, .builtin = method};
    if (is_mutator(v, name.text)) {
        const size_t start = m->text.size;
        dnk_tpl_printf(m, "'%.*s' is unsafe: a template cannot change a %s", DNK_STR_ARG(name.text),
                       dnk_tpl_type_name(v));
        value refusal = with_kind(dnk_tpl_take(m, start), V_UNDEFINED);
        refusal.flavor = UNDEFINED_BECAUSE;
        return refusal;
    }
    if (v.kind == V_NAMESPACE) return dnk_tpl_dict_get(m, v.owner->values[0], name);
    if (v.kind == V_LOOP) return dnk_tpl_loop_attribute(m, v, name.text);
    if (v.kind == V_CYCLER && dnk_str_is(name.text, "current")) {
        return v.owner->values[0].items[v.owner->values[1].integer];
    }
    if (v.kind == V_TUPLE && v.flavor == TUPLE_GROUP && v.count == 2) {
        if (dnk_str_is(name.text, "grouper")) return v.items[0];
        if (dnk_str_is(name.text, "list")) return v.items[1];
    }
    if (is_unsupported(v, name.text)) {
        dnk_tpl_fail(m, "the attribute '%.*s' of a %s is not supported", DNK_STR_ARG(name.text), dnk_tpl_type_name(v));
    }
    return of_kind(V_ABSENT);
}

static value find_item(machine *m, value v, value key) {
    if (v.kind == V_DICT && dnk_tpl_hashable(m, key)) return dnk_tpl_dict_get(m, v, key);
    if (v.kind == V_STRING && is_integer(key)) {
        const size_t from = dnk_tpl_offset_of(m, v, key.integer);
        if (from >= v.text.size) return of_kind(V_ABSENT);
        size_t to = from;
        dnk_tpl_decode(v.text, &to);
        return substring(v, from, to);
    }
    if ((is_array(v) || v.kind == V_RANGE) && is_integer(key)) {
        const int64_t index = key.integer < 0 ? key.integer + (int64_t)v.count : key.integer;
        if (index >= 0 && index < (int64_t)v.count) return item_at(v, (size_t)index);
    }
    return of_kind(V_ABSENT);
}

static value or_undefined(value found, value holder, value key) {
    if (found.kind != V_ABSENT) return found;
    if (key.kind != V_STRING) return undefined_because("there is no item with that index or key");
    return (value){.kind = V_UNDEFINED,
                   .flavor = holder.kind == V_VIEW ? V_LIST : holder.kind,
                   .owner = key.owner,
                   .text = key.text};
}

value dnk_tpl_own_attribute(machine *m, value v, value name) {
    return or_undefined(find_attribute(m, v, name), v, name);
}

value dnk_tpl_get_attribute(machine *m, value v, value name) {
    const value found = find_attribute(m, v, name);
    return or_undefined(found.kind == V_ABSENT ? find_item(m, v, name) : found, v, name);
}

value dnk_tpl_get_item(machine *m, value v, value key) {
    dnk_tpl_need_defined(m, v);
    const value found = find_item(m, v, key);
    return or_undefined(found.kind == V_ABSENT && key.kind == V_STRING ? find_attribute(m, v, key) : found, v, key);
}

/* Slices */

static int64_t clamp_bound(machine *m, value bound, int64_t length, int64_t step, bool is_start) {
    const int64_t lowest = step < 0 ? -1 : 0;
    const int64_t highest = length + lowest;
    if (!is_given(bound)) return is_start == (step > 0) ? lowest : highest;
    int64_t index = dnk_tpl_need_int(m, bound);
    if (index < 0) index += length;
    return index < lowest ? lowest : index > highest ? highest : index;
}

static size_t bound_offset(machine *m, value string, value bound, size_t fallback) {
    if (!is_given(bound)) return fallback;
    const size_t offset = dnk_tpl_offset_of(m, string, dnk_tpl_need_int(m, bound));
    return offset != NOT_FOUND ? offset : bound.integer < 0 ? 0 : string.text.size;
}

static value stride_string(machine *m, value string, int64_t first, int64_t end, int64_t step) {
    spend(m, string.text.size / BYTES_DECODED_PER_STEP);
    const size_t start = m->text.size;
    const int direction = step > 0 ? 1 : -1;
    size_t at = first == end ? 0 : dnk_tpl_offset_of(m, string, first + (step < 0));
    for (int64_t index = first; (end - index) * direction > 0; index += direction) {
        if (step > 0 ? at >= string.text.size : at == 0) break;
        const int32_t code = step > 0 ? dnk_tpl_decode(string.text, &at) : dnk_tpl_decode_back(string.text, &at);
        if ((index - first) % step == 0) dnk_tpl_write_code(m, code);
    }
    return take_like(m, start, string);
}

static value scale(machine *m, value range, int64_t index, value origin) {
    return dnk_tpl_arithmetic(m, OP_ADD, origin, dnk_tpl_arithmetic(m, OP_MULTIPLY, of_int(index), range.items[2]));
}

value dnk_tpl_slice(machine *m, value v, value start, value stop, value stride) {
    if (!is_array(v) && v.kind != V_STRING && v.kind != V_RANGE) dnk_tpl_fail_type(m, "a string or a list to slice", v);
    const int64_t step = is_given(stride) ? dnk_tpl_need_int(m, stride) : 1;
    if (step == 0) dnk_tpl_fail(m, "the step of a slice cannot be zero");
    if (v.kind == V_STRING && step == 1) {
        const size_t from = bound_offset(m, v, start, 0);
        return substring(v, from, dnk_max(from, bound_offset(m, v, stop, v.text.size)));
    }
    const int64_t length = (int64_t)dnk_tpl_length(m, v);
    const int64_t first = clamp_bound(m, start, length, step, true);
    const int64_t end = clamp_bound(m, stop, length, step, false);
    if (v.kind == V_STRING) return stride_string(m, v, first, end, step);
    if (v.kind == V_RANGE) {
        return dnk_tpl_range(m, scale(m, v, first, v.items[0]).integer, scale(m, v, end, v.items[0]).integer,
                             scale(m, v, step, of_int(0)).integer);
    }
    value result = of_kind(v.kind);
    if (step > 0 ? first >= end : first <= end) return result;
    const int64_t count = (end - first - (step > 0 ? 1 : -1)) / step + 1;
    if (step == 1) return (value){.kind = v.kind, .owner = v.owner, .items = v.items + first, .count = (size_t)count};
    spend(m, (size_t)count * sizeof(value) / BYTES_SEARCHED_PER_STEP);
    for (int64_t i = 0; i < count; i++) dnk_tpl_append(m, &result, v.items[first + i * step]);
    return result;
}
