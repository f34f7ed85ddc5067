/* An outline and its schemas, compiled: each place for a value is a choice among shapes, which have one type each. */
#ifndef DNK_CONSTRAIN_GRAMMAR_H
#define DNK_CONSTRAIN_GRAMMAR_H

#include "constrain/numeral.h"
#include "constrain/outline.h"
#include "constrain/quoted.h"

enum {
    DNK_MAX_FORMS = 512,
    DNK_MAX_SHAPES = 512,    /* Of one choice. */
    DNK_MAX_VALUE_DEPTH = 64 /* Of arrays and objects. */
};

typedef struct dnk_shape dnk_shape;

/* A height is the least depth of arrays and objects that a value needs. Past DNK_MAX_VALUE_DEPTH there is no value. */
typedef struct dnk_choice {
    const dnk_shape *first;
    uint32_t height;
} dnk_choice;

typedef struct dnk_member {
    dnk_str key;   /* As JSON, less the opening quote. Empty in an array. */
    uint64_t hash; /* Of the key's characters. */
    const dnk_choice *value;
    uint32_t next_required; /* The first required member from this one on, or the count of members. */
} dnk_member;

typedef enum dnk_shape_kind {
    DNK_SHAPE_LITERALS,
    DNK_SHAPE_NUMBER,
    DNK_SHAPE_STRING,
    DNK_SHAPE_ARRAY,
    DNK_SHAPE_OBJECT,
    DNK_SHAPE_FORM
} dnk_shape_kind;

struct dnk_shape {
    dnk_shape_kind kind;
    uint32_t height;
    const dnk_shape *next; /* In its choice. */
    uint32_t count;        /* Of literals or members. */
    union {
        const dnk_str *literals; /* Scalars as JSON, in the order of their bytes. */
        const dnk_numerals *numerals;
        dnk_strings strings;
        struct {
            const dnk_member *members; /* An array's first items, or an object's named properties, in order. */
            const dnk_choice *rest;    /* What may follow them. */
            uint32_t least, most;      /* An array's items. */
        };
        struct {
            dnk_str before, after;
            const dnk_choice *value;
        };
    };
};

typedef struct dnk_grammar {
    dnk_arena arena;
    const dnk_shape *forms;
    size_t form_count;
    dnk_str aside_open, aside_close; /* The second is empty if there is no aside. */
    bool in_aside;
} dnk_grammar;

/* Keeps nothing of `outline`. Call dnk_grammar_free after a failure too. */
dnk_status dnk_grammar_init(dnk_grammar *grammar, const dnk_outline *outline, dnk_error *err);
void dnk_grammar_free(dnk_grammar *grammar);

/* A key's hash starts at 0, and takes in each character. */
static inline uint64_t dnk_key_hash(uint64_t hash, uint32_t character) {
    hash = (hash + character + 1) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 29;
}

#endif
