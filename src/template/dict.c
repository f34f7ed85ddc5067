/* Dicts keep their entries in the order of insertion. A large one has a hash index behind them: a power of two of
 * slots, at most half in use, each 0 or an entry's number plus 1. */
#include "base/map.h"
#include "template/value.h"

enum { FIRST_CAPACITY = 8, LARGEST_UNINDEXED = 16 }; /* In values, two for each entry. */

bool dnk_tpl_hashable(machine *m, value key) {
    if (key.kind != V_TUPLE) return key.kind != V_LIST && key.kind != V_DICT && key.kind != V_VIEW;
    dnk_tpl_descend(m);
    spend(m, key.count);
    for (size_t i = 0; i < key.count; i++) {
        if (!dnk_tpl_hashable(m, key.items[i])) return false;
    }
    return true;
}

void dnk_tpl_need_hashable(machine *m, value key) {
    if (!dnk_tpl_hashable(m, key)) dnk_tpl_fail(m, "a %s cannot be a dict's key", dnk_tpl_type_name(key));
}

static uint64_t hash_of(machine *m, value key, uint64_t seed) {
    if (key.kind == V_STRING) {
        spend(m, key.text.size / BYTES_COPIED_PER_STEP);
        return dnk_hash(key.text.data, key.text.size, seed);
    }
    if (is_number(key)) {
        const double real = dnk_tpl_need_real(m, key) + 0.0; /* 1, 1.0 and true are one key; so are 0.0 and -0.0. */
        return dnk_hash(&real, sizeof real, seed);
    }
    dnk_tpl_descend(m);
    for (size_t i = 0; key.kind == V_TUPLE && i < key.count; i++) seed = hash_of(m, key.items[i], seed);
    return seed;
}

static uint32_t *index_of(object *entries) {
    return (uint32_t *)(entries->values + entries->capacity);
}

/* The slot that leads to `key`, or the free one where it belongs. */
static uint32_t *find_slot(machine *m, object *entries, value key) {
    for (size_t at = (size_t)hash_of(m, key, 0);; at++) {
        uint32_t *slot = &index_of(entries)[at & (entries->capacity - 1)];
        if (*slot == 0 || dnk_tpl_equal(m, entries->values[2 * *slot - 2], key)) return slot;
        spend(m, 1);
    }
}

static value *find(machine *m, object *entries, value key) {
    if (key.kind != V_STRING) dnk_tpl_need_hashable(m, key);
    if (!entries) return NULL;
    if (entries->capacity > LARGEST_UNINDEXED) {
        const uint32_t number = *find_slot(m, entries, key);
        return number ? &entries->values[2 * number - 1] : NULL;
    }
    for (size_t i = 0; i < entries->used; i += 2) {
        const value *other = &entries->values[i];
        if (key.kind == V_STRING && (other->kind != V_STRING || other->text.size != key.text.size)) continue;
        if (dnk_tpl_equal(m, *other, key)) return &entries->values[i + 1];
    }
    return NULL;
}

value dnk_tpl_dict_get(machine *m, value dict, value key) {
    const value *found = find(m, dict.owner, key);
    return found ? *found : of_kind(V_ABSENT);
}

static void add_entry(machine *m, object *entries, value key, value item) {
    if (entries->capacity > LARGEST_UNINDEXED) *find_slot(m, entries, key) = entries->used / 2 + 1;
    entries->values[entries->used++] = key;
    entries->values[entries->used++] = item;
}

static object *grow(machine *m, value dict) {
    const size_t capacity = dict.owner ? 2 * (size_t)dict.owner->capacity : FIRST_CAPACITY;
    const size_t index_bytes = capacity > LARGEST_UNINDEXED ? capacity * sizeof(uint32_t) : 0;
    object *entries = dnk_tpl_allocate(m, capacity, index_bytes);
    memset(index_of(entries), 0, index_bytes);
    for (size_t i = 0; i < dict_count(dict); i++) add_entry(m, entries, dict_key(dict, i), dict_value(dict, i));
    return entries;
}

void dnk_tpl_dict_put(machine *m, value *dict, value key, value item) {
    value *found = find(m, dict->owner, key);
    if (found) {
        *found = item;
        return;
    }
    if (!dict->owner || dict->owner->used == dict->owner->capacity) dict->owner = grow(m, *dict);
    add_entry(m, dict->owner, key, item);
}

value dnk_tpl_dict_view(machine *m, value dict, int flavor) {
    value view = of_kind(V_VIEW);
    spend(m, dict_count(dict));
    for (size_t i = 0; i < dict_count(dict); i++) {
        const value *entry = &dict.owner->values[2 * i];
        dnk_tpl_append(m, &view, flavor == VIEW_ITEMS ? dnk_tpl_array(m, V_TUPLE, entry, 2) : entry[flavor]);
    }
    view.flavor = (uint8_t)flavor;
    return view;
}
