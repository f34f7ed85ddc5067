#include "template/parser.h"

static node *parse_statements(parser *p);

static void expect_closing(parser *p, token_kind kind) {
    if (p->current.kind != kind) dnk_tpl_fail_expecting(p, kind == T_CLOSE_TAG ? "'%}'" : "'}}'");
    advance(p);
}

/* From the end of a block's tag to the name of the next tag that continues or ends the block. */
static node *parse_block(parser *p) {
    dnk_tpl_accept(p, ":");
    expect_closing(p, T_CLOSE_TAG);
    if (++p->nesting > MAX_BLOCK_NESTING) dnk_tpl_exceed(p->lexer.m, "the nesting of blocks", MAX_BLOCK_NESTING, "");
    node *first = parse_statements(p);
    p->nesting--;
    return first;
}

static node *parse_scope(parser *p, const char *end) {
    node *scope = dnk_tpl_node(p, N_SCOPE, NULL);
    scope->left = parse_block(p);
    if (end) dnk_tpl_expect(p, end);
    return scope;
}

static void refuse_attributes(parser *p, const node *target) {
    if (target->kind == N_ATTRIBUTE) dnk_tpl_fail(p->lexer.m, "only 'set' can assign to an attribute");
    for (const node *item = target->left; item; item = item->next) refuse_attributes(p, item);
}

static value expect_variable(parser *p) {
    static const char *const constants[] = {"true", "false", "none", "True", "False", "None"};
    for (size_t i = 0; i < DNK_COUNT_OF(constants); i++) {
        if (sees(p, constants[i])) dnk_tpl_fail(p->lexer.m, "cannot assign to '%s'", constants[i]);
    }
    return dnk_tpl_expect_name(p);
}

static node *parse_target_item(parser *p) {
    if (dnk_tpl_accept(p, "(")) {
        if (++p->depth > MAX_TREE_DEPTH) dnk_tpl_exceed(p->lexer.m, "the depth of the syntax tree", MAX_TREE_DEPTH, "");
        node *inner = dnk_tpl_parse_tuple(p, parse_target_item);
        p->depth--;
        dnk_tpl_expect(p, ")");
        return inner;
    }
    node *n = dnk_tpl_node(p, N_NAME, NULL);
    n->constant = expect_variable(p);
    if (!dnk_tpl_accept(p, ".")) return n;
    n = dnk_tpl_node(p, N_ATTRIBUTE, n);
    n->constant = dnk_tpl_expect_name(p);
    return n;
}

static node *parse_target(parser *p, bool allow_attribute) {
    node *target = dnk_tpl_parse_tuple(p, parse_target_item);
    if (!allow_attribute) refuse_attributes(p, target);
    return target;
}

static void parse_if(parser *p, node *n) {
    node **tail = &n->left;
    for (bool has_test = true;;) {
        node *branch = dnk_tpl_node(p, N_BRANCH, NULL);
        if (has_test) branch->test = dnk_tpl_parse_tuple(p, dnk_tpl_parse_unconditional);
        branch->left = parse_block(p);
        chain(&tail, branch);
        if (!has_test || (!sees(p, "elif") && !sees(p, "else"))) break;
        has_test = sees(p, "elif");
        advance(p);
    }
    dnk_tpl_expect(p, "endif");
}

static void parse_for(parser *p, node *n) {
    n->left = parse_target(p, false);
    dnk_tpl_expect(p, "in");
    n->right = dnk_tpl_parse_tuple(p, dnk_tpl_parse_unconditional);
    if (dnk_tpl_accept(p, "if")) n->test = dnk_tpl_parse_expression(p);
    if (dnk_tpl_accept(p, "recursive")) n->flags = FOR_RECURSIVE;
    n->body = parse_scope(p, NULL);
    if (dnk_tpl_accept(p, "else")) n->otherwise = parse_scope(p, NULL);
    dnk_tpl_expect(p, "endfor");
}

static node *parse_capture(parser *p, bool starts_with_filter, const char *end) {
    node *n = dnk_tpl_node(p, N_CAPTURE, dnk_tpl_node(p, N_BODY_TEXT, NULL));
    if (starts_with_filter) n->left = dnk_tpl_parse_filter(p, n->left);
    while (dnk_tpl_accept(p, "|")) n->left = dnk_tpl_parse_filter(p, n->left);
    n->body = parse_scope(p, end);
    return n;
}

static void parse_set(parser *p, node *n) {
    n->left = parse_target(p, true);
    n->right =
        dnk_tpl_accept(p, "=") ? dnk_tpl_parse_tuple(p, dnk_tpl_parse_expression) : parse_capture(p, false, "endset");
}

static void parse_filter_block(parser *p, node *n) {
    n->flags = OUTPUT_TEXT_ONLY;
    n->left = parse_capture(p, true, "endfilter");
}

static void parse_with(parser *p, node *n) {
    for (node **tail = &n->left; p->current.kind != T_CLOSE_TAG;) {
        if (tail != &n->left) dnk_tpl_expect(p, ",");
        node *binding = dnk_tpl_node(p, N_SET, parse_target(p, false));
        dnk_tpl_expect(p, "=");
        binding->right = dnk_tpl_parse_expression(p);
        chain(&tail, binding);
    }
    n->body = parse_scope(p, "endwith");
}

static node *parse_parameters(parser *p) {
    node *first = NULL;
    bool needs_default = false;
    dnk_tpl_expect(p, "(");
    for (node **tail = &first; !dnk_tpl_accept(p, ")");) {
        if (tail != &first) dnk_tpl_expect(p, ",");
        node *parameter = dnk_tpl_node(p, N_PARAMETER, NULL);
        parameter->constant = expect_variable(p);
        if (dnk_tpl_accept(p, "=")) parameter->left = dnk_tpl_parse_expression(p);
        if (needs_default && !parameter->left) {
            dnk_tpl_fail(p->lexer.m, "a parameter without a default follows one with");
        }
        needs_default = parameter->left != NULL;
        chain(&tail, parameter);
    }
    return first;
}

static void parse_macro(parser *p, node *n) {
    n->constant = expect_variable(p);
    n->left = parse_parameters(p);
    n->body = parse_scope(p, "endmacro");
}

/* The block becomes the call's keyword argument `caller`. */
static void parse_call_block(parser *p, node *n) {
    node *caller = dnk_tpl_node(p, N_CALLER, sees(p, "(") ? parse_parameters(p) : NULL);
    n->flags = OUTPUT_TEXT_ONLY;
    n->left = dnk_tpl_parse_expression(p);
    if (n->left->kind != N_CALL) dnk_tpl_fail(p->lexer.m, "a call block needs a call");
    node **tail = &n->left->right;
    while (*tail) tail = &(*tail)->next;
    *tail = dnk_tpl_node(p, N_KEYWORD, caller);
    (*tail)->constant = of_literal("caller");
    caller->body = parse_scope(p, "endcall");
}

/* transformers uses this tag to mark the assistant's text for training. It calls the block as a macro. */
static void parse_generation(parser *p, node *n) {
    node *caller = dnk_tpl_node(p, N_CALLER, NULL);
    n->left = dnk_tpl_node(p, N_CALL, caller);
    caller->body = parse_scope(p, "endgeneration");
}

static void parse_print(parser *p, node *n) {
    n->left = dnk_tpl_node(p, N_CONCAT, NULL);
    for (node **tail = &n->left->left; p->current.kind != T_CLOSE_TAG;) {
        if (tail != &n->left->left) dnk_tpl_expect(p, ",");
        chain(&tail, dnk_tpl_parse_expression(p));
    }
}

static const struct {
    const char *name;
    node_kind kind;
    void (*parse)(parser *p, node *n); /* From behind the name to the last %}. */
} tags[] = {
    {"if", N_IF, parse_if},
    {"for", N_FOR, parse_for},
    {"set", N_SET, parse_set},
    {"with", N_WITH, parse_with},
    {"macro", N_MACRO, parse_macro},
    {"call", N_OUTPUT, parse_call_block},
    {"filter", N_OUTPUT, parse_filter_block},
    {"generation", N_OUTPUT, parse_generation},
    {"print", N_OUTPUT, parse_print},
    {"break", N_BREAK, NULL},
    {"continue", N_CONTINUE, NULL},
};

static node *parse_tag(parser *p) {
    if (p->current.kind != T_NAME) dnk_tpl_fail_expecting(p, "the name of a tag");
    for (size_t i = 0; i < DNK_COUNT_OF(tags); i++) {
        if (!sees(p, tags[i].name)) continue;
        node *n = dnk_tpl_node(p, tags[i].kind, NULL);
        advance(p);
        if (tags[i].parse) tags[i].parse(p, n);
        expect_closing(p, T_CLOSE_TAG);
        return n;
    }
    dnk_tpl_fail(p->lexer.m, "the tag '%.*s' is unknown or not supported", DNK_STR_ARG(p->current.spelling));
}

static node *parse_output(parser *p) {
    node *n = dnk_tpl_node(p, N_OUTPUT, NULL);
    if (p->current.kind == T_TEXT) {
        n->left = dnk_tpl_node(p, N_CONSTANT, NULL);
        n->left->constant = dnk_tpl_borrow(p->current.spelling);
        advance(p);
        return n;
    }
    advance(p);
    n->left = dnk_tpl_parse_tuple(p, dnk_tpl_parse_expression);
    expect_closing(p, T_CLOSE_OUTPUT);
    return n;
}

static bool leaves_block(const parser *p) {
    const dnk_str name = p->current.spelling;
    return sees(p, "else") || sees(p, "elif") || (name.size >= 3 && memcmp(name.data, "end", 3) == 0);
}

static node *parse_statements(parser *p) {
    node *first = NULL;
    for (node **tail = &first; p->current.kind != T_END;) {
        if (p->current.kind != T_OPEN_TAG) {
            chain(&tail, parse_output(p));
            continue;
        }
        advance(p);
        if (leaves_block(p)) break;
        chain(&tail, parse_tag(p));
    }
    return first;
}

node *dnk_tpl_parse(machine *m, dnk_arena *arena) {
    parser p = {.lexer = {.m = m, .arena = arena}};
    advance(&p);
    advance(&p);
    node *root = dnk_tpl_node(&p, N_SCOPE, NULL);
    root->left = parse_statements(&p);
    if (p.current.kind != T_END) dnk_tpl_fail(m, "'%.*s' is outside any block", DNK_STR_ARG(p.current.spelling));
    return root;
}
