/* Multiplies out a schema's combinations, and finds which choices have any value. */
#include "constrain/compiler.h"

#include <stdlib.h>

#include "base/size.h"

enum { NO_VALUE = DNK_MAX_VALUE_DEPTH + 1, SLOT_WORK = 128 };

dnk_status dnk_compiler_spend(dnk_compiler *compiler, uint64_t steps) {
    return dnk_work_spend(&compiler->spent, steps, compiler->err);
}

dnk_status dnk_compiler_slot(dnk_compiler *compiler, dnk_schema_terms terms, bool is_proof, dnk_choice_slot **out) {
    DNK_TRY(dnk_compiler_spend(compiler, (1 + terms.count) * (DNK_LOOKUP_WORK + terms.count / 4)));
    dnk_schema_term *distinct = dnk_arena_alloc(&compiler->scratch, terms.count, sizeof *distinct);
    if (!distinct) return dnk_fail_memory(compiler->err);
    size_t count = 0;
    for (const dnk_schema_term *term = terms.items; term < terms.items + terms.count; term++) {
        size_t k = 0;
        while (k < count && (distinct[k].json != term->json || distinct[k].kind != term->kind)) k++;
        if (k == count) distinct[count++] = *term;
    }
    const dnk_str key = {(const char *)distinct, count * sizeof *distinct};
    *out = dnk_map_get(&compiler->known[is_proof], key);
    if (*out) return DNK_OK;
    *out = dnk_arena_alloc(compiler->arena, 1, sizeof **out);
    if (!*out || !dnk_map_put(&compiler->known[is_proof], key, *out) ||
        !DNK_RESERVE(compiler->slots, compiler->slot_capacity, compiler->slot_count + 1)) {
        return dnk_fail_memory(compiler->err);
    }
    **out = (dnk_choice_slot){.choice.height = NO_VALUE, .terms = {distinct, count}, .is_proof = is_proof};
    compiler->slots[compiler->slot_count++] = *out;
    return dnk_compiler_spend(compiler, SLOT_WORK);
}

dnk_status dnk_compiler_add_shape(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_shape shape) {
    if (++slot->shape_count > DNK_MAX_SHAPES && !slot->is_proof) {
        return dnk_fail(compiler->err, DNK_LIMIT_EXCEEDED, "a value is over the limit of %d alternatives",
                        DNK_MAX_SHAPES);
    }
    dnk_shape *copy = dnk_arena_copy(compiler->arena, &shape, 1, sizeof shape);
    if (!copy) return dnk_fail_memory(compiler->err);
    *(slot->last ? &slot->last->next : &slot->choice.first) = copy;
    slot->last = copy;
    return dnk_compiler_spend(compiler, sizeof shape);
}

/* ---- Multiplying out ---- */

/* What is still to be taken in: one of a schema's combinations from some index on, and then the rest. */
typedef enum stage { STAGE_REF, STAGE_ALL_OF, STAGE_ANY_OF, STAGE_ONE_OF, STAGE_DONE } stage;

typedef struct agenda {
    const json_t *schema; /* NULL: `index` counts the slot's own terms. */
    stage stage;
    size_t index;
    const struct agenda *rest;
} agenda;

typedef struct expansion {
    dnk_compiler *compiler;
    dnk_choice_slot *slot;
    dnk_schema_term plain[DNK_MAX_TERMS];
    size_t count;
    dnk_schema_term proof[DNK_MAX_TERMS + 2]; /* Some of those, and two branches. */
} expansion;

static dnk_status proceed(expansion *e, agenda next);

static dnk_status take_in(expansion *e, dnk_schema_term term, const agenda *rest) {
    const bool is_schema = term.kind == DNK_TERM_SCHEMA;
    if (is_schema && json_is_false(term.json)) return DNK_OK;
    if (e->count == DNK_MAX_TERMS) {
        return dnk_fail(e->compiler->err, DNK_LIMIT_EXCEEDED,
                        "a value is over the limit of %d combined schemas; does a $ref lead straight back to itself?",
                        DNK_MAX_TERMS);
    }
    DNK_TRY(dnk_compiler_spend(e->compiler, 4 * DNK_LOOKUP_WORK));
    if (is_schema) DNK_TRY(dnk_keywords_check(e->compiler, term.json));
    e->plain[e->count++] = (dnk_schema_term){term.json, is_schema ? DNK_TERM_PLAIN : term.kind};
    const dnk_status status = proceed(e, is_schema ? (agenda){term.json, STAGE_REF, 0, rest} : *rest);
    e->count--;
    return status;
}

static dnk_schema_term branch_at(const json_t *branches, size_t index) {
    return (dnk_schema_term){json_array_get(branches, index), DNK_TERM_SCHEMA};
}

/* A branch that is only a reference gives way to its target. */
static dnk_status follow_branches(dnk_compiler *compiler, const json_t *branches, dnk_schema_term **out) {
    DNK_TRY(dnk_compiler_spend(compiler, DNK_LOOKUP_WORK * json_array_size(branches)));
    *out = dnk_arena_alloc(&compiler->scratch, json_array_size(branches), sizeof **out);
    if (!*out) return dnk_fail_memory(compiler->err);
    for (size_t i = 0; i < json_array_size(branches); i++) {
        dnk_schema_term *term = &(*out)[i];
        *term = branch_at(branches, i);
        if (json_object_size(term->json) == 1 && dnk_json_text(dnk_schema_term_get(*term, "$ref"))) {
            DNK_TRY(dnk_keywords_resolve(compiler, term->json, &term->json));
        }
    }
    return DNK_OK;
}

static bool asserts_anything(dnk_schema_term term) {
    return term.kind == DNK_TERM_EQUAL || dnk_schema_term_get(term, "type") || dnk_schema_term_get(term, "enum") ||
           dnk_schema_term_get(term, "const") || dnk_keywords_hints(term.json);
}

/* Asks, for each pair of branches, for a proof that no value satisfies both. A proof has only the terms that matter,
 * so that a union which is written out in many places is proved once. */
static dnk_status ask_for_proofs(expansion *e, const json_t *schema, const json_t *branches) {
    dnk_compiler *compiler = e->compiler;
    DNK_TRY(dnk_compiler_spend(compiler, 4 * DNK_LOOKUP_WORK * e->count));
    dnk_schema_term *targets = NULL;
    DNK_TRY(follow_branches(compiler, branches, &targets));
    dnk_schema_term *terms = e->proof;
    size_t count = 0;
    for (size_t i = 0; i < e->count; i++) {
        if (asserts_anything(e->plain[i])) terms[count++] = e->plain[i];
    }
    for (size_t i = 0; i < json_array_size(branches); i++) {
        terms[count] = targets[i];
        const json_t *constant = dnk_schema_term_get(targets[i], "const");
        for (size_t k = i + 1; k < json_array_size(branches); k++) {
            DNK_TRY(dnk_compiler_spend(compiler, DNK_LOOKUP_WORK));
            terms[count + 1] = targets[k];
            const json_t *other = dnk_schema_term_get(targets[k], "const");
            if (constant && other && !dnk_json_same(constant, other, &compiler->spent)) continue;
            dnk_choice_slot *proof = NULL;
            DNK_TRY(dnk_compiler_slot(compiler, (dnk_schema_terms){terms, count + 2}, true, &proof));
            proof->one_of = schema;
            proof->branches[0] = i;
            proof->branches[1] = k;
        }
    }
    return DNK_OK;
}

/* Branches that differ only in a property with a default would overlap without it, so it is always written. */
static dnk_status require_discriminator(expansion *e, const json_t *schema) {
    dnk_compiler *compiler = e->compiler;
    const char *name = dnk_json_text(json_object_get(json_object_get(schema, "discriminator"), "propertyName"));
    if (!name || e->count == DNK_MAX_TERMS) return DNK_OK;
    json_t *demand = dnk_map_get(&compiler->demands, dnk_str_of(name));
    if (!demand) {
        demand = json_pack("{s[s]}", "required", name);
        if (json_array_append_new(compiler->made, demand) != 0 ||
            !dnk_map_put(&compiler->demands, dnk_str_of(name), demand)) {
            return dnk_fail_memory(compiler->err);
        }
    }
    e->plain[e->count++] = (dnk_schema_term){demand, DNK_TERM_PLAIN};
    return dnk_compiler_spend(compiler, 4 * SLOT_WORK + strlen(name));
}

static dnk_status branch(expansion *e, agenda at, const json_t *branches) {
    const size_t count = e->count;
    if (at.stage == STAGE_ONE_OF && !e->slot->is_proof) {
        DNK_TRY(require_discriminator(e, at.schema));
        DNK_TRY(ask_for_proofs(e, at.schema, branches));
    }
    at.stage++;
    for (size_t i = 0; i < json_array_size(branches); i++) DNK_TRY(take_in(e, branch_at(branches, i), &at));
    e->count = count;
    return DNK_OK;
}

static dnk_status proceed(expansion *e, agenda next) {
    static const char *const keywords[] = {"$ref", "allOf", "anyOf", "oneOf"};
    while (next.schema) {
        const json_t *value = next.stage == STAGE_DONE ? NULL : json_object_get(next.schema, keywords[next.stage]);
        if (value && next.stage == STAGE_REF) {
            DNK_TRY(dnk_keywords_resolve(e->compiler, next.schema, &value));
            next.stage++;
            return take_in(e, (dnk_schema_term){value, DNK_TERM_SCHEMA}, &next);
        }
        if (value && next.stage != STAGE_ALL_OF) return branch(e, next, value);
        if (next.index < json_array_size(value)) return take_in(e, branch_at(value, next.index++), &next);
        next = next.stage == STAGE_DONE ? *next.rest : (agenda){next.schema, next.stage + 1, 0, next.rest};
    }
    if (next.index < e->slot->terms.count) return take_in(e, e->slot->terms.items[next.index++], &next);
    return dnk_compile_alternative(e->compiler, e->slot, (dnk_schema_terms){e->plain, e->count});
}

static int compare_texts(const void *first, const void *second) {
    const dnk_str *a = first;
    const dnk_str *b = second;
    const int order = memcmp(a->data, b->data, dnk_min(a->size, b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static dnk_status fill(expansion *e, dnk_choice_slot *slot) {
    dnk_compiler *compiler = e->compiler;
    compiler->literal_count = 0;
    e->slot = slot;
    DNK_TRY(proceed(e, (agenda){0}));
    const size_t count = compiler->literal_count;
    if (count == 0) return DNK_OK;
    qsort(compiler->literals, count, sizeof *compiler->literals, compare_texts);
    const dnk_str *literals = dnk_arena_copy(compiler->arena, compiler->literals, count, sizeof *literals);
    if (!literals) return dnk_fail_memory(compiler->err);
    return dnk_compiler_add_shape(
        compiler, slot, (dnk_shape){.kind = DNK_SHAPE_LITERALS, .count = (uint32_t)count, .literals = literals});
}

/* ---- Heights ---- */

static uint32_t height_of(const dnk_shape *shape, bool is_proof) {
    if (shape->kind != DNK_SHAPE_ARRAY && shape->kind != DNK_SHAPE_OBJECT) return 0;
    size_t height = shape->least > shape->count ? shape->rest->height : 0;
    for (size_t i = 0; i < shape->count; i++) {
        if (shape->members[i].next_required == i) height = dnk_max(height, shape->members[i].value->height);
    }
    /* A proof knows no limit of depth. */
    return (uint32_t)dnk_min(height + !is_proof, NO_VALUE);
}

static dnk_status find_heights(dnk_compiler *compiler) {
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = compiler->slot_count; i-- > 0;) {
            dnk_choice_slot *slot = compiler->slots[i];
            for (dnk_shape *shape = (dnk_shape *)slot->choice.first; shape; shape = (dnk_shape *)shape->next) {
                compiler->spent += shape->count;
                shape->height = height_of(shape, slot->is_proof);
                if (shape->height >= slot->choice.height) continue;
                slot->choice.height = shape->height;
                changed = true;
            }
            DNK_TRY(dnk_compiler_spend(compiler, 1 + slot->shape_count));
        }
    }
    return DNK_OK;
}

dnk_status dnk_compiler_run(dnk_compiler *compiler, const json_t *schema, const dnk_choice **out) {
    if (!json_is_object(schema) && !json_is_boolean(schema)) {
        return dnk_fail(compiler->err, DNK_INVALID_ARGUMENT, "a schema must be an object, true or false");
    }
    DNK_TRY(dnk_keywords_check_root(schema, compiler->err));
    compiler->root = schema;
    compiler->slot_count = 0;
    dnk_map_free(&compiler->known[0]);
    dnk_map_free(&compiler->known[1]);
    dnk_choice_slot *root = NULL;
    DNK_TRY(
        dnk_compiler_slot(compiler, (dnk_schema_terms){&(dnk_schema_term){schema, DNK_TERM_SCHEMA}, 1}, false, &root));
    expansion e = {.compiler = compiler};
    for (size_t i = 0; i < compiler->slot_count; i++) DNK_TRY(fill(&e, compiler->slots[i]));
    DNK_TRY(find_heights(compiler));
    for (size_t i = 0; i < compiler->slot_count; i++) {
        const dnk_choice_slot *proof = compiler->slots[i];
        if (!proof->one_of || proof->choice.height == NO_VALUE) continue;
        dnk_error_set(compiler->err, "branches %zu and %zu may both match a value, which is not supported; use anyOf",
                      proof->branches[0], proof->branches[1]);
        return dnk_keywords_blame(compiler, DNK_UNSUPPORTED, proof->one_of, "oneOf");
    }
    *out = &root->choice;
    if (root->choice.height < NO_VALUE) return DNK_OK;
    return dnk_fail(compiler->err, DNK_INVALID_ARGUMENT,
                    "no value satisfies it, within the limits of %d levels of nesting and 64-bit numbers",
                    DNK_MAX_VALUE_DEPTH);
}
