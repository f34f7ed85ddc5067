/* Going through the items of a value. */
#include "template/builtin.h"
#include "template/evaluate.h"
#include "template/text.h"

bool dnk_tpl_iterable(value v) {
    return has_items(v) || v.kind == V_STRING || v.kind == V_DICT || v.kind == V_UNDEFINED || v.kind == V_GENERATOR ||
           v.kind == V_LOOP;
}

size_t dnk_tpl_length(machine *m, value v) {
    if (has_items(v)) return v.count;
    switch (v.kind) {
    case V_UNDEFINED: return 0;
    case V_STRING: return dnk_tpl_count_characters(m, v);
    case V_DICT: return dict_count(v);
    case V_LOOP: return (size_t)dnk_tpl_loop_attribute(m, v, dnk_str_of("length")).integer;
    default: dnk_tpl_fail(m, "a %s has no length", dnk_tpl_type_name(v));
    }
}

bool dnk_tpl_next(machine *m, value source, int64_t *position, value *item) {
    spend(m, STEPS_PER_ITEM);
    if (source.kind == V_GENERATOR) return dnk_tpl_resume(m, source, item);
    if (source.kind == V_LOOP) dnk_tpl_fail(m, "iterating over 'loop' is not supported");
    if (!dnk_tpl_iterable(source)) dnk_tpl_fail(m, "cannot iterate over a %s", dnk_tpl_type_name(source));
    const size_t at = (size_t)*position;
    size_t next = at + 1;
    if (source.kind == V_STRING) {
        if (at >= source.text.size) return false;
        next = at;
        dnk_tpl_decode(source.text, &next);
        *item = with_markup(substring(source, at, next), false);
    } else {
        if (at >= dnk_tpl_length(m, source)) return false;
        *item = source.kind == V_DICT ? dict_key(source, at) : item_at(source, at);
    }
    *position = (int64_t)next;
    return true;
}

value dnk_tpl_list(machine *m, value source) {
    if (is_array(source) || source.kind == V_VIEW) {
        source.flavor = 0;
        return with_kind(source, V_LIST);
    }
    value list = of_kind(V_LIST);
    value item;
    for (int64_t at = 0; dnk_tpl_next(m, source, &at, &item);) dnk_tpl_append(m, &list, item);
    return list;
}

value dnk_tpl_unpack(machine *m, value source, size_t count) {
    const value list = dnk_tpl_list(m, source);
    if (list.count != count) dnk_tpl_fail(m, "expected %zu values to unpack, not %zu", count, list.count);
    return list;
}
