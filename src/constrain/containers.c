/* One alternative's arrays and objects. */
#include "base/size.h"
#include "constrain/compiler.h"
#include "tokenizer/unicode.h"

enum { MAX_PROPERTIES = 4096 };

/* A place in a container: a property's name or an item's index. NULL and SIZE_MAX stand for all that have no schema
 * of their own. */
typedef struct place {
    bool in_array;
    const char *name;
    size_t index;
} place;

static const json_t *prefix_of(dnk_schema_term term) {
    const json_t *items = dnk_schema_term_get(term, "items");
    return json_is_array(items) ? items : dnk_schema_term_get(term, "prefixItems");
}

static const json_t *part_at(const json_t *container, place at) {
    return at.in_array ? json_array_get(container, at.index) : at.name ? json_object_get(container, at.name) : NULL;
}

static const json_t *schema_at(dnk_schema_term term, place at) {
    const json_t *own = part_at(at.in_array ? prefix_of(term) : dnk_schema_term_get(term, "properties"), at);
    if (own) return own;
    if (!at.in_array) return dnk_schema_term_get(term, "additionalProperties");
    const json_t *items = dnk_schema_term_get(term, "items");
    return json_is_array(items) ? dnk_schema_term_get(term, "additionalItems") : items;
}

static dnk_status choose(dnk_compiler *compiler, const dnk_choice_slot *parent, dnk_schema_terms terms,
                         const json_t *equal, place at, const dnk_choice **out) {
    DNK_TRY(dnk_compiler_spend(compiler, terms.count * (2 * DNK_LOOKUP_WORK + (at.name ? strlen(at.name) : 0))));
    dnk_schema_term found[DNK_MAX_TERMS + 1];
    size_t count = 0;
    if (equal) {
        const json_t *part = part_at(equal, at);
        found[count++] =
            part ? (dnk_schema_term){part, DNK_TERM_EQUAL} : (dnk_schema_term){json_false(), DNK_TERM_SCHEMA};
    }
    for (size_t i = 0; i < terms.count; i++) {
        const json_t *schema = schema_at(terms.items[i], at);
        if (schema && !json_is_true(schema)) found[count++] = (dnk_schema_term){schema, DNK_TERM_SCHEMA};
    }
    dnk_choice_slot *slot = NULL;
    DNK_TRY(dnk_compiler_slot(compiler, (dnk_schema_terms){found, count}, parent->is_proof, &slot));
    *out = &slot->choice;
    return DNK_OK;
}

dnk_status dnk_compile_array(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_schema_terms terms,
                             const json_t *equal) {
    dnk_shape shape = {.kind = DNK_SHAPE_ARRAY};
    dnk_terms_counts(terms, "minItems", "maxItems", &shape.least, &shape.most);
    size_t count = json_array_size(equal);
    shape.least = (uint32_t)dnk_max(shape.least, count);
    if (shape.least > shape.most) return DNK_OK;
    for (size_t i = 0; i < terms.count; i++) {
        if (json_is_array(dnk_schema_term_get(terms.items[i], "items")) &&
            dnk_schema_term_get(terms.items[i], "prefixItems")) {
            dnk_error_set(compiler->err, "beside prefixItems, it must be a schema");
            return dnk_keywords_blame(compiler, DNK_INVALID_ARGUMENT, terms.items[i].json, "items");
        }
        count = dnk_max(count, json_array_size(prefix_of(terms.items[i])));
    }
    dnk_member *members = dnk_arena_alloc(compiler->arena, count, sizeof *members);
    if (!members) return dnk_fail_memory(compiler->err);
    for (size_t i = 0; i < count; i++) {
        members[i].next_required = (uint32_t)(i < shape.least ? i : count);
        DNK_TRY(choose(compiler, slot, terms, equal, (place){true, NULL, i}, &members[i].value));
    }
    shape.members = members;
    shape.count = (uint32_t)count;
    DNK_TRY(choose(compiler, slot, terms, equal, (place){true, NULL, SIZE_MAX}, &shape.rest));
    return dnk_compiler_add_shape(compiler, slot, shape);
}

/* `names` is an object, which keeps them in the order of their first mention. A required one is true. */
static dnk_status add_name(dnk_compiler *compiler, json_t *names, const char *name, bool required) {
    DNK_TRY(dnk_compiler_spend(compiler, 4 * DNK_LOOKUP_WORK + strlen(name)));
    if (json_object_set_new_nocheck(names, name, json_boolean(required)) != 0) return dnk_fail_memory(compiler->err);
    if (json_object_size(names) <= MAX_PROPERTIES) return DNK_OK;
    return dnk_fail(compiler->err, DNK_LIMIT_EXCEEDED, "an object is over the limit of %d properties", MAX_PROPERTIES);
}

static dnk_status add_keys(dnk_compiler *compiler, json_t *names, const json_t *object, bool required) {
    for (void *at = json_object_iter((json_t *)object); at; at = json_object_iter_next((json_t *)object, at)) {
        DNK_TRY(add_name(compiler, names, json_object_iter_key(at), required));
    }
    return DNK_OK;
}

/* A proof needs only the required names, since an object may go without the others. */
static dnk_status gather_names(dnk_compiler *compiler, bool is_proof, dnk_schema_terms terms, const json_t *equal,
                               json_t *names) {
    for (size_t i = 0; i < terms.count && !is_proof; i++) {
        DNK_TRY(add_keys(compiler, names, dnk_schema_term_get(terms.items[i], "properties"), false));
    }
    DNK_TRY(add_keys(compiler, names, equal, true));
    for (size_t i = 0; i < terms.count; i++) {
        const json_t *required = dnk_schema_term_get(terms.items[i], "required");
        for (size_t k = 0; k < json_array_size(required); k++) {
            DNK_TRY(add_name(compiler, names, json_string_value(json_array_get(required, k)), true));
        }
    }
    return DNK_OK;
}

static dnk_status spell_key(dnk_compiler *compiler, const char *name, dnk_member *member) {
    json_t *string = json_string(name);
    dnk_str text = {0};
    const dnk_status status = string ? dnk_compile_text(compiler, string, &text) : dnk_fail_memory(compiler->err);
    json_decref(string);
    DNK_TRY(status);
    member->key = (dnk_str){text.data + 1, text.size - 1};
    for (size_t at = 0; name[at];) member->hash = dnk_key_hash(member->hash, (uint32_t)dnk_unicode_next(name, &at));
    return DNK_OK;
}

/* Where a schema lists properties, others are written only if it asks for them. */
static bool takes_other_keys(dnk_schema_terms terms) {
    bool lists = false;
    for (size_t i = 0; i < terms.count; i++) {
        if (dnk_schema_term_get(terms.items[i], "additionalProperties")) return true;
        lists |= dnk_schema_term_get(terms.items[i], "properties") != NULL;
    }
    return !lists;
}

static dnk_status add_object(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_schema_terms terms, const json_t *equal,
                             json_t *names) {
    DNK_TRY(gather_names(compiler, slot->is_proof, terms, equal, names));
    const uint32_t count = (uint32_t)json_object_size(names);
    dnk_member *members = dnk_arena_alloc(compiler->arena, count, sizeof *members);
    if (!members) return dnk_fail_memory(compiler->err);
    void *at = json_object_iter(names);
    for (uint32_t i = 0; i < count; i++, at = json_object_iter_next(names, at)) {
        const char *name = json_object_iter_key(at);
        members[i].next_required = json_is_true(json_object_iter_value(at)) ? i : count;
        if (!slot->is_proof) DNK_TRY(spell_key(compiler, name, &members[i]));
        DNK_TRY(choose(compiler, slot, terms, equal, (place){.name = name}, &members[i].value));
    }
    for (size_t i = count; i-- > 1;) {
        if (members[i - 1].next_required == count) members[i - 1].next_required = members[i].next_required;
    }
    static const dnk_choice nothing = {.height = DNK_MAX_VALUE_DEPTH + 1};
    dnk_shape shape = {.kind = DNK_SHAPE_OBJECT, .count = count, .members = members, .rest = &nothing};
    if (!slot->is_proof && takes_other_keys(terms)) {
        DNK_TRY(choose(compiler, slot, terms, equal, (place){0}, &shape.rest));
    }
    return dnk_compiler_add_shape(compiler, slot, shape);
}

dnk_status dnk_compile_object(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_schema_terms terms,
                              const json_t *equal) {
    json_t *names = json_object();
    const dnk_status status = names ? add_object(compiler, slot, terms, equal, names) : dnk_fail_memory(compiler->err);
    json_decref(names);
    return status;
}
