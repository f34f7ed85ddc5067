#include "template/builtin.h"
#include "template/parser.h"

void dnk_tpl_fail_expecting(parser *p, const char *expected) {
    const token *found = &p->current;
    if (found->kind == T_END) dnk_tpl_fail(p->lexer.m, "expected %s, but the template ends", expected);
    if (found->kind == T_CLOSE_TAG || found->kind == T_CLOSE_OUTPUT) {
        dnk_tpl_fail(p->lexer.m, "expected %s, but the tag ends", expected);
    }
    dnk_tpl_fail(p->lexer.m, "expected %s, not '%.*s'", expected, DNK_STR_ARG(found->spelling));
}

bool dnk_tpl_accept(parser *p, const char *spelling) {
    if (!sees(p, spelling)) return false;
    advance(p);
    return true;
}

void dnk_tpl_expect(parser *p, const char *spelling) {
    if (dnk_tpl_accept(p, spelling)) return;
    dnk_tpl_printf(p->lexer.m, "'%s'", spelling);
    dnk_tpl_fail_expecting(p, p->lexer.m->text.data);
}

value dnk_tpl_expect_name(parser *p) {
    if (p->current.kind != T_NAME) dnk_tpl_fail_expecting(p, "a name");
    const value name = dnk_tpl_borrow(p->current.spelling);
    advance(p);
    return name;
}

static void check_depth(parser *p, int depth) {
    if (depth > MAX_TREE_DEPTH) dnk_tpl_exceed(p->lexer.m, "the depth of the syntax tree", MAX_TREE_DEPTH, "");
}

node *dnk_tpl_node(parser *p, node_kind kind, node *left) {
    node *fresh = dnk_arena_alloc(p->lexer.arena, 1, sizeof *fresh);
    if (!fresh) dnk_tpl_fail_memory(p->lexer.m);
    *fresh = (node){.kind = kind, .at = p->current.at, .left = left};
    return fresh;
}

static node *constant(parser *p, value v) {
    node *n = dnk_tpl_node(p, N_CONSTANT, NULL);
    n->constant = v;
    return n;
}

static node *nested(parser *p, node *(*parse)(parser *p)) {
    dnk_tpl_descend(p->lexer.m);
    check_depth(p, ++p->depth);
    node *n = parse(p);
    p->depth--;
    return n;
}

/* Before each item of a list in brackets. False once it has read the closing one. */
static bool another(parser *p, bool is_first, const char *closing) {
    if (!is_first && !sees(p, closing) && !dnk_tpl_accept(p, ",")) dnk_tpl_expect(p, closing);
    return !dnk_tpl_accept(p, closing);
}

node *dnk_tpl_parse_tuple(parser *p, node *(*parse_item)(parser *p)) {
    node *first = parse_item(p);
    if (!sees(p, ",")) return first;
    node *tuple = dnk_tpl_node(p, N_TUPLE, first);
    for (node **tail = &first->next; dnk_tpl_accept(p, ",");) {
        if (p->current.kind == T_CLOSE_TAG || p->current.kind == T_CLOSE_OUTPUT || sees(p, ")")) break;
        chain(&tail, parse_item(p));
    }
    return tuple;
}

static node *parse_collection(parser *p, node_kind kind, const char *closing) {
    node *n = dnk_tpl_node(p, kind, NULL);
    for (node **tail = &n->left; another(p, tail == &n->left, closing);) {
        chain(&tail, dnk_tpl_parse_expression(p));
        if (kind != N_DICT) continue;
        dnk_tpl_expect(p, ":");
        chain(&tail, dnk_tpl_parse_expression(p));
    }
    return n;
}

static node *parse_name(parser *p) {
    node *n = constant(p, of_kind(V_NONE));
    if (dnk_tpl_accept(p, "true") || dnk_tpl_accept(p, "True")) {
        n->constant = of_bool(true);
    } else if (dnk_tpl_accept(p, "false") || dnk_tpl_accept(p, "False")) {
        n->constant = of_bool(false);
    } else if (!dnk_tpl_accept(p, "none") && !dnk_tpl_accept(p, "None")) {
        n->kind = N_NAME;
        n->constant = dnk_tpl_expect_name(p);
    }
    return n;
}

/* Strings side by side are one string. */
static node *parse_literal(parser *p) {
    node *n = constant(p, p->current.constant);
    for (advance(p); n->constant.kind == V_STRING && p->current.kind == T_STRING; advance(p)) {
        n->constant = dnk_tpl_concat(p->lexer.m, n->constant, p->current.constant);
    }
    if (n->constant.owner) n->constant = dnk_tpl_keep_string(&p->lexer, n->constant);
    return n;
}

static node *parse_primary(parser *p) {
    if (p->current.kind == T_NAME) return parse_name(p);
    if (p->current.kind == T_STRING || p->current.kind == T_NUMBER) return parse_literal(p);
    if (dnk_tpl_accept(p, "[")) return parse_collection(p, N_LIST, "]");
    if (dnk_tpl_accept(p, "{")) return parse_collection(p, N_DICT, "}");
    if (!dnk_tpl_accept(p, "(")) dnk_tpl_fail_expecting(p, "an expression");
    node *inner = sees(p, ")") ? dnk_tpl_node(p, N_TUPLE, NULL) : dnk_tpl_parse_tuple(p, dnk_tpl_parse_expression);
    dnk_tpl_expect(p, ")");
    return inner;
}

static node *parse_argument(parser *p) {
    node *n = NULL;
    if (sees(p, "*") || sees(p, "**")) {
        n = dnk_tpl_node(p, sees(p, "*") ? N_SPREAD : N_SPREAD_NAMES, NULL);
    } else if (p->current.kind == T_NAME && is_spelled(&p->following, "=")) {
        n = dnk_tpl_node(p, N_KEYWORD, NULL);
        n->constant = dnk_tpl_expect_name(p);
    } else {
        return dnk_tpl_parse_expression(p);
    }
    advance(p);
    n->left = dnk_tpl_parse_expression(p);
    return n;
}

static node *parse_arguments(parser *p) {
    node *first = NULL;
    bool only_positional = true;
    for (node **tail = &first; another(p, tail == &first, ")");) {
        node *argument = parse_argument(p);
        if (argument->kind < N_KEYWORD && !only_positional) {
            dnk_tpl_fail(p->lexer.m, "a positional argument follows a keyword argument");
        }
        only_positional = argument->kind < N_KEYWORD;
        chain(&tail, argument);
    }
    return first;
}

static node *parse_bound(parser *p) {
    return sees(p, ":") || sees(p, "]") ? constant(p, of_kind(V_NONE)) : dnk_tpl_parse_expression(p);
}

static node *parse_subscript(parser *p, node *operand) {
    node *n = dnk_tpl_node(p, N_ITEM, operand);
    advance(p);
    n->right = sees(p, ":") || sees(p, "]") ? parse_bound(p) : dnk_tpl_parse_tuple(p, dnk_tpl_parse_expression);
    if (dnk_tpl_accept(p, ":")) {
        n->kind = N_SLICE;
        node *stop = n->right->next = parse_bound(p);
        stop->next = dnk_tpl_accept(p, ":") ? parse_bound(p) : constant(p, of_kind(V_NONE));
    }
    dnk_tpl_expect(p, "]");
    return n;
}

static node *parse_dotted(parser *p, node *operand) {
    node *n = dnk_tpl_node(p, p->current.constant.kind == V_INT ? N_ITEM : N_ATTRIBUTE, operand);
    if (n->kind == N_ITEM) {
        n->right = parse_literal(p);
    } else {
        n->constant = dnk_tpl_expect_name(p);
    }
    return n;
}

static node *parse_call(parser *p, node *callee) {
    node *n = dnk_tpl_node(p, N_CALL, callee);
    n->at = callee->at;
    n->right = parse_arguments(p);
    return n;
}

static node *parse_postfix(parser *p, node *n) {
    for (;;) {
        if (dnk_tpl_accept(p, ".")) {
            n = parse_dotted(p, n);
        } else if (sees(p, "[")) {
            n = parse_subscript(p, n);
        } else if (dnk_tpl_accept(p, "(")) {
            n = parse_call(p, n);
        } else {
            return n;
        }
    }
}

/* The name of a filter or test, which may have dots in it. */
static node *parse_builtin_name(parser *p, node_kind kind, node *operand) {
    node *n = dnk_tpl_node(p, kind, operand);
    n->constant = dnk_tpl_expect_name(p);
    while (dnk_tpl_accept(p, ".")) {
        const dnk_str last = dnk_tpl_expect_name(p).text;
        n->constant.text.size = (size_t)(last.data + last.size - n->constant.text.data);
    }
    n->builtin = kind == N_FILTER ? dnk_tpl_find_filter(n->constant.text) : dnk_tpl_find_test(n->constant.text);
    return n;
}

node *dnk_tpl_parse_filter(parser *p, node *operand) {
    node *n = parse_builtin_name(p, N_FILTER, operand);
    if (dnk_tpl_accept(p, "(")) n->right = parse_arguments(p);
    return n;
}

static node *parse_test(parser *p, node *operand) {
    const bool negated = dnk_tpl_accept(p, "not");
    node *n = parse_builtin_name(p, N_TEST, operand);
    const token_kind next = p->current.kind;
    if (sees(p, "is")) dnk_tpl_fail(p->lexer.m, "tests cannot be chained with 'is'");
    if (dnk_tpl_accept(p, "(")) {
        n->right = parse_arguments(p);
    } else if (next == T_STRING || next == T_NUMBER || sees(p, "[") || sees(p, "{") ||
               (next == T_NAME && !sees(p, "else") && !sees(p, "or") && !sees(p, "and"))) {
        n->right = parse_postfix(p, parse_primary(p));
    }
    return negated ? dnk_tpl_node(p, N_NOT, n) : n;
}

static node *parse_signed(parser *p) {
    if (!sees(p, "-") && !sees(p, "+")) return parse_postfix(p, parse_primary(p));
    node *n = dnk_tpl_node(p, N_SIGN, NULL);
    n->op = sees(p, "-") ? OP_SUBTRACT : OP_ADD;
    advance(p);
    n->left = nested(p, parse_signed);
    return n;
}

static node *parse_filtered(parser *p) {
    for (node *n = parse_signed(p);;) {
        if (dnk_tpl_accept(p, "|")) {
            n = dnk_tpl_parse_filter(p, n);
        } else if (dnk_tpl_accept(p, "is")) {
            n = parse_test(p, n);
        } else if (dnk_tpl_accept(p, "(")) {
            n = parse_call(p, n);
        } else {
            return n;
        }
    }
}

/* Binary operators, loosest first. All group to the left, even **. */
enum { BIND_OR, BIND_AND, BIND_NOT, BIND_COMPARE, BIND_SUM, BIND_CONCAT, BIND_PRODUCT, BIND_POWER };

typedef struct infix {
    const char *spelling;
    int binding;
    node_kind kind;
    operator_kind op;
} infix;

static const infix infixes[] = {
    {.spelling = "or", .binding = BIND_OR, .kind = N_OR},
    {.spelling = "and", .binding = BIND_AND, .kind = N_AND},
    {"==", BIND_COMPARE, N_COMPARISON, OP_EQUAL},
    {"!=", BIND_COMPARE, N_COMPARISON, OP_NOT_EQUAL},
    {"<", BIND_COMPARE, N_COMPARISON, OP_LESS},
    {"<=", BIND_COMPARE, N_COMPARISON, OP_LESS_EQUAL},
    {">", BIND_COMPARE, N_COMPARISON, OP_GREATER},
    {">=", BIND_COMPARE, N_COMPARISON, OP_GREATER_EQUAL},
    {"in", BIND_COMPARE, N_COMPARISON, OP_IN},
    {"not", BIND_COMPARE, N_COMPARISON, OP_NOT_IN},
    {"+", BIND_SUM, N_ARITHMETIC, OP_ADD},
    {"-", BIND_SUM, N_ARITHMETIC, OP_SUBTRACT},
    {.spelling = "~", .binding = BIND_CONCAT, .kind = N_CONCAT},
    {"*", BIND_PRODUCT, N_ARITHMETIC, OP_MULTIPLY},
    {"/", BIND_PRODUCT, N_ARITHMETIC, OP_DIVIDE},
    {"//", BIND_PRODUCT, N_ARITHMETIC, OP_FLOOR_DIVIDE},
    {"%", BIND_PRODUCT, N_ARITHMETIC, OP_MODULO},
    {"**", BIND_POWER, N_ARITHMETIC, OP_POWER},
};

static const infix *current_infix(const parser *p) {
    for (size_t i = 0; i < DNK_COUNT_OF(infixes); i++) {
        if (sees(p, infixes[i].spelling)) return &infixes[i];
    }
    return NULL;
}

static node *parse_binary(parser *p, int loosest);

/* A run of ~ or of comparisons is one node. */
static node *parse_run(parser *p, node *first, const infix *kind) {
    node *n = dnk_tpl_node(p, kind->kind, first);
    node **tail = n->kind == N_CONCAT ? &first->next : &n->right;
    for (const infix *next = kind; next && next->kind == n->kind; next = current_infix(p)) {
        node *operand = dnk_tpl_node(p, N_OPERAND, NULL);
        advance(p);
        if (next->op == OP_NOT_IN) dnk_tpl_expect(p, "in");
        operand->op = next->op;
        operand->left = parse_binary(p, kind->binding + 1);
        chain(&tail, n->kind == N_CONCAT ? operand->left : operand);
    }
    return n;
}

static node *parse_negated(parser *p) {
    return parse_binary(p, BIND_NOT);
}

static node *parse_binary(parser *p, int loosest) {
    const bool negated = loosest <= BIND_NOT && dnk_tpl_accept(p, "not");
    node *n = negated ? dnk_tpl_node(p, N_NOT, nested(p, parse_negated)) : parse_filtered(p);
    for (const infix *next = current_infix(p); next && next->binding >= loosest; next = current_infix(p)) {
        if (next->kind == N_CONCAT || next->kind == N_COMPARISON) {
            n = parse_run(p, n, next);
            continue;
        }
        n = dnk_tpl_node(p, next->kind, n);
        n->op = next->op;
        advance(p);
        n->right = parse_binary(p, next->binding + 1);
    }
    return n;
}

node *dnk_tpl_parse_unconditional(parser *p) {
    return parse_binary(p, BIND_OR);
}

static node *parse_conditional(parser *p) {
    node *n = dnk_tpl_parse_unconditional(p);
    while (dnk_tpl_accept(p, "if")) {
        n = dnk_tpl_node(p, N_CONDITIONAL, n);
        n->test = dnk_tpl_parse_unconditional(p);
        if (dnk_tpl_accept(p, "else")) n->right = dnk_tpl_parse_expression(p);
    }
    return n;
}

node *dnk_tpl_parse_expression(parser *p) {
    return nested(p, parse_conditional);
}
