/* Making strings, lists and ranges, and checking types. */
#include "template/value.h"

value dnk_tpl_borrow(dnk_str text) {
    unsigned char bits = 0;
    for (size_t i = 0; i < text.size; i++) bits |= (unsigned char)text.data[i];
    return (value){.kind = V_STRING, .ascii = bits < 0x80, .text = text};
}

/* Copies a string into an object of its own, with `spare` bytes to grow into. */
static value copy_string(machine *m, value string, size_t spare) {
    object *owner = dnk_tpl_allocate(m, 0, string.text.size + spare);
    owner->holds_text = true;
    owner->used = (uint32_t)string.text.size;
    owner->capacity = (uint32_t)(string.text.size + spare);
    string.text.data = memcpy(owner->values, string.text.data, string.text.size);
    string.owner = owner;
    return string;
}

value dnk_tpl_take(machine *m, size_t start) {
    if (start == m->text.size) return of_literal("");
    const value string = dnk_tpl_borrow((dnk_str){m->text.data + start, m->text.size - start});
    m->text.size = start;
    return copy_string(m, string, 0);
}

/* A string that ends where its object's text does grows in place, so `text = text + more` costs only `more`. */
value dnk_tpl_concat(machine *m, value left, value right) {
    const size_t size = left.text.size + right.text.size;
    if (size > MAX_OUTPUT_BYTES) dnk_tpl_exceed(m, "a string", MAX_OUTPUT_BYTES >> 20, " MiB");
    const object *old = left.owner;
    if (!old || left.text.data + left.text.size != (const char *)old->values + old->used ||
        old->capacity - old->used < right.text.size) {
        left = copy_string(m, left, right.text.size + left.text.size / 2 + 16);
    }
    spend(m, right.text.size / BYTES_COPIED_PER_STEP);
    memcpy((char *)left.owner->values + left.owner->used, right.text.data, right.text.size);
    left.owner->used += (uint32_t)right.text.size;
    left.text.size = size;
    left.ascii = left.ascii && right.ascii;
    left.markup = false;
    return left;
}

static object *copy_items(machine *m, const value *items, size_t count, size_t spare) {
    object *owner = dnk_tpl_allocate(m, count + spare, 0);
    for (; owner->used < count; owner->used++) owner->values[owner->used] = items[owner->used];
    return owner;
}

value dnk_tpl_array(machine *m, value_kind kind, const value *items, size_t count) {
    object *owner = copy_items(m, items, count, 0);
    return (value){.kind = kind, .owner = owner, .items = owner->values, .count = count};
}

void dnk_tpl_append(machine *m, value *list, value item) {
    object *owner = list->owner;
    if (!owner || list->items + list->count != owner->values + owner->used || owner->used == owner->capacity) {
        list->owner = owner = copy_items(m, list->items, list->count, list->count / 2 + 2);
        list->items = owner->values;
    }
    owner->values[owner->used++] = item;
    list->count++;
    list->flavor = 0;
}

value dnk_tpl_range(machine *m, int64_t start, int64_t stop, int64_t step) {
    if (step == 0) dnk_tpl_fail(m, "the step of a range cannot be zero");
    int64_t span = 0;
    if (__builtin_sub_overflow(stop, start, &span) || span == INT64_MIN) dnk_tpl_fail_overflow(m);
    const int64_t count = span != 0 && (span > 0) == (step > 0) ? span / step + (span % step != 0) : 0;
    if (count > MAX_RANGE) dnk_tpl_exceed(m, "a range", MAX_RANGE, " items");
    value range = dnk_tpl_array(m, V_RANGE, (value[]){of_int(start), of_int(stop), of_int(step)}, 3);
    range.count = (size_t)count;
    return range;
}

const char *dnk_tpl_type_name(value v) {
    static const char *const names[] = {
        [V_ABSENT] = "nothing",
        [V_UNDEFINED] = "Undefined",
        [V_NONE] = "NoneType",
        [V_BOOL] = "bool",
        [V_INT] = "int",
        [V_FLOAT] = "float",
        [V_STRING] = "str",
        [V_LIST] = "list",
        [V_TUPLE] = "tuple",
        [V_RANGE] = "range",
        [V_DICT] = "dict",
        [V_NAMESPACE] = "Namespace",
        [V_GENERATOR] = "generator",
        [V_LOOP] = "LoopContext",
        [V_MACRO] = "Macro",
        [V_BUILTIN] = "function",
        [V_CYCLER] = "Cycler",
        [V_JOINER] = "Joiner",
        [V_SCOPE] = "scope",
    };
    static const char *const views[] = {"dict_keys", "dict_values", "dict_items"};
    return v.kind == V_VIEW ? views[v.flavor] : names[v.kind];
}

bool dnk_tpl_truth(value v) {
    if (is_integer(v)) return v.integer != 0;
    if (has_items(v)) return v.count > 0;
    switch (v.kind) {
    case V_ABSENT:
    case V_UNDEFINED:
    case V_NONE: return false;
    case V_FLOAT: return v.real != 0;
    case V_STRING: return v.text.size > 0;
    case V_DICT: return dict_count(v) > 0;
    default: return true;
    }
}

void dnk_tpl_need_defined(machine *m, value v) {
    if (v.kind != V_UNDEFINED) return;
    if (v.flavor == UNDEFINED_BECAUSE) dnk_tpl_fail(m, "%.*s", DNK_STR_ARG(v.text));
    if (v.flavor == V_ABSENT) dnk_tpl_fail(m, "'%.*s' is undefined", DNK_STR_ARG(v.text));
    dnk_tpl_fail(m, "'%s object' has no attribute '%.*s'", dnk_tpl_type_name(of_kind(v.flavor)), DNK_STR_ARG(v.text));
}

void dnk_tpl_fail_type(machine *m, const char *expected, value v) {
    dnk_tpl_need_defined(m, v);
    dnk_tpl_fail(m, "expected %s, not %s", expected, dnk_tpl_type_name(v));
}

dnk_str dnk_tpl_need_text(machine *m, value v) {
    if (v.kind != V_STRING) dnk_tpl_fail_type(m, "a string", v);
    return v.text;
}

int64_t dnk_tpl_need_int(machine *m, value v) {
    if (!is_integer(v)) dnk_tpl_fail_type(m, "an integer", v);
    return v.integer;
}

double dnk_tpl_need_real(machine *m, value v) {
    if (!is_number(v)) dnk_tpl_fail_type(m, "a number", v);
    return v.kind == V_FLOAT ? v.real : (double)v.integer;
}
