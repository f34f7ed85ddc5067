/* One alternative's types, and its numbers, strings and listed values. */
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "constrain/compiler.h"
#include "formats/json.h"

enum { NUMERALS_WORK = 512, BOUND_WORK = 2048, LITERAL_WORK = 128 };

bool dnk_json_same(const json_t *a, const json_t *b, uint64_t *spent) {
    *spent += 2 + json_string_length(a) / 32;
    if (json_is_number(a) && json_is_number(b)) return dnk_number_compare(a, b) == 0;
    if (!b || json_typeof(a) != json_typeof(b)) return false;
    if (!json_is_array(a) && !json_is_object(a)) return json_equal(a, b);
    if (json_array_size(a) != json_array_size(b) || json_object_size(a) != json_object_size(b)) return false;
    for (size_t i = 0; i < json_array_size(a); i++) {
        if (!dnk_json_same(json_array_get(a, i), json_array_get(b, i), spent)) return false;
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)a, key, value) {
        if (!dnk_json_same(value, json_object_get(b, key), spent)) return false;
    }
    return true;
}

/* The fewest digits that give the number back. Jansson's conversions do not depend on the locale. */
static dnk_status choose_flags(const json_t *scalar, size_t *out, dnk_error *err) {
    for (size_t digits = 15; json_is_real(scalar) && digits < 17; digits++) {
        char text[32];
        *out = JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits);
        const dnk_bytes written = {(const uint8_t *)text, json_dumpb(scalar, text, sizeof text, *out)};
        if (written.size == 0) return dnk_fail_memory(err);
        json_t *read = NULL;
        DNK_TRY(dnk_fail_only_for_memory(dnk_json_parse(written, JSON_DECODE_ANY, &read, NULL), err));
        const bool same = json_equal(scalar, read);
        json_decref(read);
        if (same) return DNK_OK;
    }
    *out = JSON_ENCODE_ANY;
    return DNK_OK;
}

dnk_status dnk_compile_text(dnk_compiler *compiler, const json_t *scalar, dnk_str *out) {
    DNK_TRY(
        dnk_compiler_spend(compiler, (json_is_real(scalar) ? 8 : 1) * LITERAL_WORK + 4 * json_string_length(scalar)));
    size_t flags = 0;
    DNK_TRY(choose_flags(scalar, &flags, compiler->err));
    const size_t size = json_dumpb(scalar, NULL, 0, flags);
    char *text = dnk_arena_alloc(compiler->arena, size, 1);
    if (!text || size == 0 || json_dumpb(scalar, text, size, flags) != size) return dnk_fail_memory(compiler->err);
    *out = (dnk_str){text, size};
    return DNK_OK;
}

static dnk_status add_literal(dnk_compiler *compiler, const json_t *scalar) {
    if (!DNK_RESERVE(compiler->literals, compiler->literal_capacity, compiler->literal_count + 1)) {
        return dnk_fail_memory(compiler->err);
    }
    return dnk_compile_text(compiler, scalar, &compiler->literals[compiler->literal_count++]);
}

/* Draft 4 makes the exclusive keyword a boolean beside the other. */
static void tighten(dnk_bounds *bounds, int side, const json_t *inclusive, const json_t *exclusive) {
    dnk_bounds_tighten(bounds, side, (dnk_bound){inclusive, json_is_true(exclusive)});
    if (json_is_number(exclusive)) dnk_bounds_tighten(bounds, side, (dnk_bound){exclusive, true});
}

/* Makes *step the least common multiple. */
static bool merge_step(int64_t *step, const json_t *factor) {
    if (!dnk_number_is_whole(factor) || json_number_value(factor) >= 0x1p53) return false;
    const int64_t whole = (int64_t)json_number_value(factor);
    int64_t divisor = whole;
    for (int64_t other = *step; other;) {
        const int64_t remainder = divisor % other;
        divisor = other;
        other = remainder;
    }
    return !__builtin_mul_overflow(*step ? *step / divisor : 1, whole, step) && *step < (int64_t)1 << 53;
}

static dnk_status merge_bounds(dnk_compiler *compiler, dnk_schema_terms terms, unsigned types, dnk_bounds *out) {
    *out = (dnk_bounds){.step = !(types & DNK_TYPE_FRACTION)};
    for (const dnk_schema_term *term = terms.items; term < terms.items + terms.count; term++) {
        tighten(out, -1, dnk_schema_term_get(*term, "minimum"), dnk_schema_term_get(*term, "exclusiveMinimum"));
        tighten(out, 1, dnk_schema_term_get(*term, "maximum"), dnk_schema_term_get(*term, "exclusiveMaximum"));
        const json_t *factor = dnk_schema_term_get(*term, "multipleOf");
        if (!factor || merge_step(&out->step, factor)) continue;
        dnk_error_set(compiler->err, "only whole numbers below 2^53 are supported");
        return dnk_keywords_blame(compiler, DNK_UNSUPPORTED, term->json, "multipleOf");
    }
    return DNK_OK;
}

static dnk_status add_number(dnk_compiler *compiler, dnk_choice_slot *slot, const dnk_bounds *bounds) {
    if (dnk_bounds_cross(bounds)) return DNK_OK;
    dnk_numerals *numerals = NULL;
    if (!slot->is_proof) {
        const bool searches = !bounds->step && (bounds->low.value || bounds->high.value);
        DNK_TRY(dnk_compiler_spend(compiler, searches ? BOUND_WORK : NUMERALS_WORK));
        numerals = dnk_arena_alloc(compiler->arena, 1, sizeof *numerals);
        if (!numerals) return dnk_fail_memory(compiler->err);
        if (!dnk_numerals_init(numerals, bounds)) return DNK_OK;
    }
    return dnk_compiler_add_shape(compiler, slot, (dnk_shape){.kind = DNK_SHAPE_NUMBER, .numerals = numerals});
}

/* ---- Strings ---- */

static const char *const PATTERN_KEYWORDS[] = {"format", "pattern"};

/* The pattern of term i / 2 and keyword i % 2: "" for none, and NULL for an unknown format. */
static const char *pattern_at(dnk_schema_terms terms, size_t i) {
    const char *text = json_string_value(dnk_schema_term_get(terms.items[i / 2], PATTERN_KEYWORDS[i % 2]));
    return !text ? "" : i % 2 ? text : dnk_format_pattern(text);
}

static dnk_status build_automaton(dnk_compiler *compiler, dnk_schema_terms terms, dnk_automaton *out) {
    dnk_regex regex = {0};
    dnk_status status = DNK_OK;
    size_t last = 0;
    for (size_t i = 0; i < 2 * terms.count && status == DNK_OK; i++) {
        const char *pattern = pattern_at(terms, i);
        if (!pattern || !*pattern) continue;
        status = dnk_regex_add(&regex, dnk_str_of(pattern), compiler->err);
        last = i;
    }
    if (status == DNK_OK) status = dnk_automaton_build(&regex, compiler->arena, &compiler->spent, out, compiler->err);
    dnk_regex_free(&regex);
    return dnk_keywords_blame(compiler, status, terms.items[last / 2].json, PATTERN_KEYWORDS[last % 2]);
}

static dnk_status find_automaton(dnk_compiler *compiler, dnk_schema_terms terms, const dnk_automaton **out) {
    size_t size = 0;
    for (size_t i = 0; i < 2 * terms.count; i++) {
        const char *pattern = pattern_at(terms, i);
        if (!pattern) {
            const json_t *schema = terms.items[i / 2].json;
            dnk_error_set(compiler->err, "'%.200s' is not supported",
                          json_string_value(json_object_get(schema, "format")));
            return dnk_keywords_blame(compiler, DNK_UNSUPPORTED, schema, "format");
        }
        if (*pattern) size += strlen(pattern) + 1;
    }
    if (size == 0) return DNK_OK;
    DNK_TRY(dnk_compiler_spend(compiler, size));
    char *key = dnk_arena_alloc(&compiler->scratch, size, 1);
    if (!key) return dnk_fail_memory(compiler->err);
    char *end = key;
    for (size_t i = 0; i < 2 * terms.count; i++) {
        const char *pattern = pattern_at(terms, i);
        if (pattern && *pattern) end = stpcpy(end, pattern) + 1;
    }
    *out = dnk_map_get(&compiler->automata, (dnk_str){key, size});
    if (*out) return DNK_OK;
    dnk_automaton *automaton = dnk_arena_alloc(compiler->arena, 1, sizeof *automaton);
    if (!automaton || !dnk_map_put(&compiler->automata, (dnk_str){key, size}, automaton)) {
        return dnk_fail_memory(compiler->err);
    }
    *out = automaton;
    return build_automaton(compiler, terms, automaton);
}

static dnk_status add_string(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_strings strings) {
    bool any = false;
    DNK_TRY(dnk_strings_prepare(&strings, compiler->arena, &compiler->spent, &any, compiler->err));
    if (!any) return DNK_OK;
    return dnk_compiler_add_shape(compiler, slot, (dnk_shape){.kind = DNK_SHAPE_STRING, .strings = strings});
}

/* ---- Alternatives ---- */

typedef struct alternative {
    dnk_schema_terms terms;
    unsigned types;
    dnk_bounds bounds;
    dnk_strings strings;
    const json_t *only;   /* A value that it must equal, */
    const json_t *listed; /* or else a list of them. */
} alternative;

static const json_t *constant_of(dnk_schema_term term) {
    return term.kind == DNK_TERM_EQUAL ? term.json : dnk_schema_term_get(term, "const");
}

static bool is_listed(const alternative *it, const json_t *value, uint64_t *spent) {
    for (const dnk_schema_term *term = it->terms.items; term < it->terms.items + it->terms.count; term++) {
        const json_t *constant = constant_of(*term);
        if (constant && !dnk_json_same(constant, value, spent)) return false;
        const json_t *list = dnk_schema_term_get(*term, "enum");
        if (!list || (list == it->listed && !it->only)) continue;
        size_t i = 0;
        while (i < json_array_size(list) && !dnk_json_same(json_array_get(list, i), value, spent)) i++;
        if (i == json_array_size(list)) return false;
    }
    return true;
}

static bool admits_scalar(const alternative *it, const json_t *value) {
    if (json_is_number(value)) return (it->types & DNK_TYPE_NUMBER) && dnk_bounds_hold(&it->bounds, value);
    if (!json_is_string(value)) return it->types & (json_is_null(value) ? DNK_TYPE_NULL : DNK_TYPE_BOOLEAN);
    const dnk_str text = {json_string_value(value), json_string_length(value)};
    return (it->types & DNK_TYPE_STRING) && dnk_strings_hold(&it->strings, text);
}

static dnk_status add_value(dnk_compiler *compiler, dnk_choice_slot *slot, const alternative *it, const json_t *value) {
    DNK_TRY(dnk_compiler_spend(compiler, DNK_LOOKUP_WORK * it->terms.count + json_string_length(value)));
    if (!is_listed(it, value, &compiler->spent)) return DNK_OK;
    if (json_is_array(value)) {
        return it->types & DNK_TYPE_ARRAY ? dnk_compile_array(compiler, slot, it->terms, value) : DNK_OK;
    }
    if (json_is_object(value)) {
        return it->types & DNK_TYPE_OBJECT ? dnk_compile_object(compiler, slot, it->terms, value) : DNK_OK;
    }
    return admits_scalar(it, value) ? add_literal(compiler, value) : DNK_OK;
}

static dnk_status merge(dnk_compiler *compiler, bool is_proof, dnk_schema_terms terms, alternative *out) {
    *out = (alternative){.terms = terms, .types = DNK_TYPE_ANY};
    bool is_typed = false;
    for (const dnk_schema_term *term = terms.items; term < terms.items + terms.count; term++) {
        const json_t *type = dnk_schema_term_get(*term, "type");
        is_typed |= type != NULL;
        if (type) out->types &= dnk_keywords_types(type);
        if (!out->only) out->only = constant_of(*term);
        if (!out->listed) out->listed = dnk_schema_term_get(*term, "enum");
    }
    if (!is_typed && !out->only && !out->listed && !is_proof) {
        /* Whoever gives `properties` and no type wants an object, though 0 would satisfy the schema too. */
        unsigned hints = 0;
        for (size_t i = 0; i < terms.count; i++) hints |= dnk_keywords_hints(terms.items[i].json);
        if (hints) out->types = hints;
    }
    if (out->types & DNK_TYPE_NUMBER) DNK_TRY(merge_bounds(compiler, terms, out->types, &out->bounds));
    if (!(out->types & DNK_TYPE_STRING)) return DNK_OK;
    dnk_terms_counts(terms, "minLength", "maxLength", &out->strings.least, &out->strings.most);
    return is_proof ? DNK_OK : find_automaton(compiler, terms, &out->strings.automaton);
}

dnk_status dnk_compile_alternative(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_schema_terms terms) {
    DNK_TRY(dnk_compiler_spend(compiler, 8 * DNK_LOOKUP_WORK * terms.count));
    alternative it;
    DNK_TRY(merge(compiler, slot->is_proof, terms, &it));
    if (it.only) return add_value(compiler, slot, &it, it.only);
    for (size_t i = 0; i < json_array_size(it.listed); i++) {
        DNK_TRY(add_value(compiler, slot, &it, json_array_get(it.listed, i)));
    }
    if (it.listed) return DNK_OK;
    if (it.types & DNK_TYPE_NULL) DNK_TRY(add_literal(compiler, json_null()));
    if (it.types & DNK_TYPE_BOOLEAN) DNK_TRY(add_literal(compiler, json_true()));
    if (it.types & DNK_TYPE_BOOLEAN) DNK_TRY(add_literal(compiler, json_false()));
    if (it.types & DNK_TYPE_NUMBER) DNK_TRY(add_number(compiler, slot, &it.bounds));
    if (it.types & DNK_TYPE_STRING) DNK_TRY(add_string(compiler, slot, it.strings));
    if (it.types & DNK_TYPE_ARRAY) DNK_TRY(dnk_compile_array(compiler, slot, terms, NULL));
    return it.types & DNK_TYPE_OBJECT ? dnk_compile_object(compiler, slot, terms, NULL) : DNK_OK;
}
