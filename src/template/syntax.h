/* The syntax tree. */
#ifndef DNK_TEMPLATE_SYNTAX_H
#define DNK_TEMPLATE_SYNTAX_H

#include "base/arena.h"
#include "template/value.h"

/* Beside each kind are the fields it uses. "..." marks a list, chained by `next`. */
typedef enum node_kind {
    N_CONSTANT,    /* constant */
    N_NAME,        /* constant */
    N_LIST,        /* left... */
    N_TUPLE,       /* left... */
    N_DICT,        /* left...: keys and values in turn */
    N_ATTRIBUTE,   /* left.constant */
    N_ITEM,        /* left[right] */
    N_SLICE,       /* left[right...]: start, stop and step */
    N_CALL,        /* left(right...) */
    N_FILTER,      /* left | constant(right...); builtin is NULL if the name is unknown */
    N_TEST,        /* left is constant(right...); likewise */
    N_NOT,         /* left */
    N_SIGN,        /* op left */
    N_ARITHMETIC,  /* left op right */
    N_CONCAT,      /* left... */
    N_COMPARISON,  /* left right...: each an N_OPERAND */
    N_AND,         /* left, right */
    N_OR,          /* left, right */
    N_CONDITIONAL, /* left if test else right; right may be NULL */
    N_BODY_TEXT,   /* What the body of an N_CAPTURE wrote. */
    N_CAPTURE,     /* Runs body, then gives left: filters applied to an N_BODY_TEXT. */
    N_CALLER,      /* A macro without a name: left... are its parameters; body. */

    N_OUTPUT, /* left */
    N_IF,     /* left...: each an N_BRANCH */
    N_FOR,    /* for left in right if test; body; otherwise */
    N_SET,    /* left = right */
    N_WITH,   /* left...: each an N_SET; body */
    N_MACRO,  /* constant(left...); body */
    N_BREAK,
    N_CONTINUE,

    N_SCOPE,        /* left...: statements. right...: the N_NAMEs that start out undefined in it. */
    N_BRANCH,       /* test, NULL for else; left...: statements */
    N_OPERAND,      /* op left */
    N_PARAMETER,    /* constant = left, or NULL */
    N_KEYWORD,      /* constant = left, as an argument */
    N_SPREAD,       /* *left */
    N_SPREAD_NAMES, /* **left */
} node_kind;

enum {
    FOR_RECURSIVE = 1,
    MACRO_TAKES_VARARGS = 2,
    MACRO_TAKES_KWARGS = 4,
    MACRO_TAKES_CALLER = 8,
    OUTPUT_TEXT_ONLY = 16, /* Of a filter or call block, whose result Jinja does not convert to a string. */
};

typedef struct node {
    node_kind kind;
    operator_kind op;
    unsigned flags;
    size_t at; /* Offset in the source. */
    value constant;
    const struct builtin *builtin;
    struct node *left, *right, *test;
    struct node *body, *otherwise; /* Each an N_SCOPE. */
    struct node *next;
} node;

/* Parses m->source into an N_SCOPE, which lies in `arena` and points into the source. */
node *dnk_tpl_parse(machine *m, dnk_arena *arena);

/* Makes the checks that Jinja's compiler does, and works out what each scope hides and each macro takes. */
void dnk_tpl_analyze(machine *m, dnk_arena *arena, node *root);

#endif
