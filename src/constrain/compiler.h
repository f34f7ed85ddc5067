/* What the parts of the schema compiler share.
 *
 * A value must satisfy a list of terms. References, allOf and anyOf are multiplied out until each alternative is a
 * list of plain terms, whose keywords are merged into shapes. A member's terms come from all of its parent's. Each
 * list is compiled once, which is what ends a recursion. */
#ifndef DNK_CONSTRAIN_COMPILER_H
#define DNK_CONSTRAIN_COMPILER_H

#include "base/map.h"
#include "constrain/grammar.h"

enum { DNK_MAX_TERMS = 256, DNK_LOOKUP_WORK = 16 };

typedef enum dnk_schema_term_kind {
    DNK_TERM_SCHEMA,
    DNK_TERM_PLAIN, /* A schema, less $ref, allOf, anyOf and oneOf. */
    DNK_TERM_EQUAL  /* The value equals this one. */
} dnk_schema_term_kind;

typedef struct dnk_schema_term {
    const json_t *json;
    uintptr_t kind; /* As wide as a pointer, so that a list has no padding and can be a key. */
} dnk_schema_term;

typedef struct dnk_schema_terms {
    const dnk_schema_term *items;
    size_t count;
} dnk_schema_terms;

typedef struct dnk_choice_slot {
    dnk_choice choice;
    dnk_schema_terms terms;
    /* An ordinary slot has only valid values, though not all of them. A proof has all, and perhaps more. */
    bool is_proof;
    const json_t *one_of; /* The schema whose branches overlap, unless this proof has no value. */
    size_t branches[2];
    dnk_shape *last;
    size_t shape_count;
} dnk_choice_slot;

typedef struct dnk_compiler {
    dnk_arena *arena; /* The grammar's. */
    dnk_arena scratch;
    dnk_error *err;
    uint64_t spent;
    const json_t *root;
    json_t *made;     /* An array that keeps the schemas made along the way. */
    dnk_map known[2]; /* Slots by their terms: ordinary ones, and proofs. */
    dnk_map automata; /* By their patterns. */
    dnk_map demands;  /* Schemas that require one property, by its name. */
    dnk_choice_slot **slots;
    size_t slot_count, slot_capacity;
    dnk_str *literals; /* Of the slot in hand. */
    size_t literal_count, literal_capacity;
} dnk_compiler;

/* compiler.c */
dnk_status dnk_compiler_spend(dnk_compiler *compiler, uint64_t steps);
/* The slot is filled later. */
dnk_status dnk_compiler_slot(dnk_compiler *compiler, dnk_schema_terms terms, bool is_proof, dnk_choice_slot **out);
dnk_status dnk_compiler_add_shape(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_shape shape);
/* Sets `root`, and compiles all that it leads to. */
dnk_status dnk_compiler_run(dnk_compiler *compiler, const json_t *schema, const dnk_choice **out);

/* scalars.c: adds the shapes and literals of one alternative, whose terms are not DNK_TERM_SCHEMA. */
dnk_status dnk_compile_alternative(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_schema_terms terms);
dnk_status dnk_compile_text(dnk_compiler *compiler, const json_t *scalar, dnk_str *out);
bool dnk_json_same(const json_t *a, const json_t *b, uint64_t *spent);

/* containers.c: `equal` is NULL, or the one value that the shape may have. */
dnk_status dnk_compile_array(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_schema_terms terms,
                             const json_t *equal);
dnk_status dnk_compile_object(dnk_compiler *compiler, dnk_choice_slot *slot, dnk_schema_terms terms,
                              const json_t *equal);

/* keywords.c */
enum {
    DNK_TYPE_NULL = 1 << 0,
    DNK_TYPE_BOOLEAN = 1 << 1,
    DNK_TYPE_WHOLE = 1 << 2,
    DNK_TYPE_FRACTION = 1 << 3,
    DNK_TYPE_STRING = 1 << 4,
    DNK_TYPE_ARRAY = 1 << 5,
    DNK_TYPE_OBJECT = 1 << 6,
    DNK_TYPE_NUMBER = DNK_TYPE_WHOLE | DNK_TYPE_FRACTION,
    DNK_TYPE_ANY = (1 << 7) - 1
};
/* Refuses a keyword that is unsupported, or whose value has the wrong form. The others may then be trusted. */
dnk_status dnk_keywords_check(dnk_compiler *compiler, const json_t *schema);
/* Refuses an object that only wraps a schema, as requests and tools do. As a schema it would allow any value. */
dnk_status dnk_keywords_check_root(const json_t *schema, dnk_error *err);
dnk_status dnk_keywords_resolve(dnk_compiler *compiler, const json_t *schema, const json_t **out_target);
/* The types that `type` names, or 0 if one is unknown; and those that a schema's other keywords speak of. */
unsigned dnk_keywords_types(const json_t *type);
unsigned dnk_keywords_hints(const json_t *schema);
/* NULL unless the term is a schema with this keyword. */
const json_t *dnk_schema_term_get(dnk_schema_term term, const char *keyword);
/* The tightest pair of counts, such as minItems and maxItems. */
void dnk_terms_counts(dnk_schema_terms terms, const char *min, const char *max, uint32_t *out_least,
                      uint32_t *out_most);
/* Puts "'KEYWORD' at #/PLACE: " before a failure's message. */
dnk_status dnk_keywords_blame(dnk_compiler *compiler, dnk_status status, const json_t *schema, const char *keyword);

#endif
