#include "formats/json.h"
#include "fuzz/mutate.h"

/* Member `key` of an object, or item `index` of a list. */
typedef struct place {
    json_t *parent;
    const char *key;
    size_t index;
    json_t *value;
} place;

/* Goes down from the root at random, so that a few settings get as much attention as a long vocabulary. */
static place pick(json_t *parent, dnk_random *random) {
    const size_t count = json_array_size(parent) + json_object_size(parent);
    if (count == 0) return (place){.parent = parent};
    const size_t index = fuzz_below(random, count);
    void *member = json_object_iter(parent);
    for (size_t i = 0; member && i < index; i++) member = json_object_iter_next(parent, member);
    json_t *value = member ? json_object_iter_value(member) : json_array_get(parent, index);
    if ((json_is_object(value) || json_is_array(value)) && fuzz_below(random, 6)) return pick(value, random);
    return (place){parent, json_object_iter_key(member), index, value};
}

static json_t *changed_string(const json_t *value) {
    dnk_buffer text = {0};
    fuzz_mutate_bytes((dnk_bytes){(const uint8_t *)json_string_value(value), json_string_length(value)}, &text);
    json_t *changed = json_stringn(text.data, text.size);
    dnk_buffer_free(&text);
    return changed;
}

/* May be NULL, which changes nothing. */
static json_t *replacement(json_t *root, json_t *old, dnk_random *random) {
    static const char *const oddities[] = {"null",  "true",   "false", "[]",   "{}",  "\"\"",       "0.5",
                                           "1e308", "1e-320", "-1e39", "-0.0", "2.0", "\"\\u0000\""};
    if (fuzz_below(random, 3)) {
        if (json_is_integer(old)) return json_integer(fuzz_number(json_integer_value(old), random));
        if (json_is_boolean(old)) return json_boolean(json_is_false(old));
        if (json_is_string(old)) return fuzz_below(random, 3) ? changed_string(old) : json_string(fuzz_word(random));
    }
    switch (fuzz_below(random, 8)) {
    case 0: return json_integer(fuzz_number(1, random));
    case 1: return json_string(fuzz_word(random));
    case 2: return json_pack("[o]", json_deep_copy(old ? old : root));
    case 3: return json_pack("{so}", fuzz_word(random), json_deep_copy(old ? old : root));
    case 4:
    case 5: return json_deep_copy(pick(root, random).value);
    default:
        return json_loads(oddities[fuzz_below(random, sizeof oddities / sizeof *oddities)],
                          JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    }
}

static void mutate(json_t *root, dnk_random *random) {
    const place at = pick(root, random);
    const size_t choice = at.value ? fuzz_below(random, 8) : 1;
    if (choice == 0) {
        (void)(at.key ? json_object_del(at.parent, at.key) : json_array_remove(at.parent, at.index));
    } else if (choice > 2) {
        json_t *value = replacement(root, at.value, random);
        (void)(at.key ? json_object_set_new(at.parent, at.key, value) : json_array_set_new(at.parent, at.index, value));
    } else if (json_is_array(at.parent)) {
        json_array_insert_new(at.parent, at.index,
                              at.value ? json_deep_copy(at.value) : replacement(root, NULL, random));
    } else {
        const place donor = pick(root, random);
        const bool copies = choice == 2 && donor.key;
        json_object_set_new(at.parent, copies ? donor.key : fuzz_word(random),
                            copies ? json_deep_copy(donor.value) : replacement(root, at.value, random));
    }
}

bool fuzz_mutate_json(dnk_bytes part, dnk_random *random, dnk_buffer *out) {
    json_t *root = NULL;
    if (dnk_json_parse(part, 0, &root, NULL) != DNK_OK) return false;
    mutate(root, random);
    require(dnk_json_write(root, out));
    json_decref(root);
    return true;
}
