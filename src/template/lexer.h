/* Source to tokens. Comments, raw blocks and whitespace control end here. */
#ifndef DNK_TEMPLATE_LEXER_H
#define DNK_TEMPLATE_LEXER_H

#include "base/arena.h"
#include "template/value.h"

typedef enum token_kind {
    T_END,
    T_TEXT,
    T_OPEN_OUTPUT,
    T_CLOSE_OUTPUT,
    T_OPEN_TAG,
    T_CLOSE_TAG,
    T_NAME,
    T_SYMBOL,
    T_STRING,
    T_NUMBER,
} token_kind;

typedef struct token {
    token_kind kind;
    size_t at;
    dnk_str spelling;
    value constant; /* For a string, whose text lies in the arena, and for a number. */
} token;

typedef struct lexer {
    machine *m;
    dnk_arena *arena;
    size_t at;
    token_kind inside; /* T_OPEN_OUTPUT or T_OPEN_TAG until that closes, and otherwise T_END. */
    size_t open_brackets;
} lexer;

token dnk_tpl_lex(lexer *l);

/* Moves a string from the machine's heap into the arena. */
value dnk_tpl_keep_string(lexer *l, value string);

#endif
