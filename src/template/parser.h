/* What the parsers of statements and of expressions share. The grammar is that of Jinja 3.1. */
#ifndef DNK_TEMPLATE_PARSER_H
#define DNK_TEMPLATE_PARSER_H

#include "template/lexer.h"
#include "template/syntax.h"

typedef struct parser {
    lexer lexer;
    token current;
    token following;
    int nesting; /* Of blocks. */
    int depth;   /* Of expressions under way. */
} parser;

/* Also points errors at the new current token. */
static inline void advance(parser *p) {
    p->current = p->following;
    p->following = dnk_tpl_lex(&p->lexer);
    p->lexer.m->at = p->current.at;
}

/* Whether the token is this name or symbol. */
static inline bool is_spelled(const token *t, const char *spelling) {
    return (t->kind == T_NAME || t->kind == T_SYMBOL) && dnk_str_is(t->spelling, spelling);
}

static inline bool sees(const parser *p, const char *spelling) {
    return is_spelled(&p->current, spelling);
}

/* Moves past the current token if it is this name or symbol. */
bool dnk_tpl_accept(parser *p, const char *spelling);
void dnk_tpl_expect(parser *p, const char *spelling);
value dnk_tpl_expect_name(parser *p);
_Noreturn void dnk_tpl_fail_expecting(parser *p, const char *expected);

/* Placed at the current token. */
node *dnk_tpl_node(parser *p, node_kind kind, node *left);

/* Adds to a list, given the address of its last link. */
static inline void chain(node ***tail, node *item) {
    **tail = item;
    *tail = &item->next;
}

node *dnk_tpl_parse_expression(parser *p);
node *dnk_tpl_parse_unconditional(parser *p);         /* Stops before an `if`. */
node *dnk_tpl_parse_filter(parser *p, node *operand); /* From behind the bar. */

/* One item, or a tuple of them without brackets. */
node *dnk_tpl_parse_tuple(parser *p, node *(*parse_item)(parser *p));

#endif
