/* What Jinja's compiler decides before a template runs.
 *
 * Names are looked up from the innermost scope outwards, which differs from Jinja in one case. If a scope's first
 * mention of a name assigns it outside any `if`, and no enclosing scope mentions it at all, the name is undefined until
 * then, even if the caller supplied it. So each scope is walked twice: for its own mentions, then for inner scopes. */
#include "template/syntax.h"

typedef struct scope {
    machine *m;
    dnk_arena *arena;
    const struct scope *parent;
    node *root;
    value mentioned; /* A dict of names. */
    bool in_loop;    /* Whether break and continue have a loop to leave. */
    bool in_for;     /* Whether `loop` is reserved. */
} scope;

static bool is_mentioned(const scope *s, value name) {
    for (; s; s = s->parent) {
        if (dnk_tpl_dict_get(s->m, s->mentioned, name).kind != V_ABSENT) return true;
    }
    return false;
}

static void mention(scope *s, value name) {
    dnk_tpl_dict_put(s->m, &s->mentioned, name, name);
}

static void note_assignment(scope *s, const node *target, bool always_runs) {
    if (target->kind == N_TUPLE) {
        for (const node *item = target->left; item; item = item->next) note_assignment(s, item, always_runs);
        return;
    }
    if (target->kind == N_ATTRIBUTE) {
        mention(s, target->left->constant);
        return;
    }
    s->m->at = target->at;
    if (s->in_for && target->kind == N_NAME && dnk_str_is(target->constant.text, "loop")) {
        dnk_tpl_fail(s->m, "cannot assign to 'loop' inside a loop");
    }
    if (always_runs && !is_mentioned(s, target->constant)) {
        const node hidden = {.kind = N_NAME, .constant = target->constant, .next = s->root->right};
        s->root->right = dnk_arena_copy(s->arena, &hidden, 1, sizeof hidden);
        if (!s->root->right) dnk_tpl_fail_memory(s->m);
    }
    mention(s, target->constant);
}

static void note_list(scope *s, const node *first, bool in_branch);

/* Within an `if` or a conditional expression, an unknown filter or test fails only if it is reached. */
static void note(scope *s, const node *n, bool in_branch) {
    s->m->at = n->at;
    dnk_tpl_descend(s->m);
    if ((n->kind == N_FILTER || n->kind == N_TEST) && !n->builtin && !in_branch) {
        dnk_tpl_fail(s->m, "no %s named '%.*s'", n->kind == N_FILTER ? "filter" : "test",
                     DNK_STR_ARG(n->constant.text));
    }
    switch (n->kind) {
    case N_NAME: mention(s, n->constant); break;
    case N_SET:
        note(s, n->right, in_branch);
        note_assignment(s, n->left, !in_branch);
        break;
    case N_MACRO: note_assignment(s, n, !in_branch); break;
    case N_FOR: note(s, n->right, in_branch); break;
    case N_WITH:
        for (const node *binding = n->left; binding; binding = binding->next) note(s, binding->right, in_branch);
        break;
    case N_BREAK:
    case N_CONTINUE:
        if (!s->in_loop) dnk_tpl_fail(s->m, "'%s' is outside a loop", n->kind == N_BREAK ? "break" : "continue");
        break;
    case N_CAPTURE:
    case N_CALLER: break;
    default:
        in_branch = in_branch || n->kind == N_IF || n->kind == N_CONDITIONAL;
        note_list(s, n->test, in_branch);
        note_list(s, n->left, in_branch);
        note_list(s, n->right, in_branch);
    }
}

static void note_list(scope *s, const node *first, bool in_branch) {
    for (const node *n = first; n; n = n->next) note(s, n, in_branch);
}

/* How the first mention of `name` in these nodes, or in any within them, uses it. */
typedef enum usage { UNUSED, READ, ASSIGNED } usage;

static usage first_usage(machine *m, const node *first, const char *name, bool is_target) {
    for (const node *n = first; n; n = n->next) {
        spend(m, 1);
        if ((n->kind == N_NAME || n->kind == N_PARAMETER) && dnk_str_is(n->constant.text, name)) {
            return is_target || n->kind == N_PARAMETER ? ASSIGNED : READ;
        }
        const bool assigns = n->kind == N_SET || n->kind == N_FOR || (is_target && n->kind == N_TUPLE);
        const node *const parts[] = {n->test, n->left, n->right, n->body, n->otherwise};
        for (size_t i = 0; i < DNK_COUNT_OF(parts); i++) {
            const usage found = first_usage(m, parts[i], name, assigns && parts[i] == n->left);
            if (found != UNUSED) return found;
        }
    }
    return UNUSED;
}

static void note_signature(scope *s, node *macro) {
    static const struct {
        const char *name;
        unsigned flag;
    } specials[] = {{"varargs", MACRO_TAKES_VARARGS}, {"kwargs", MACRO_TAKES_KWARGS}, {"caller", MACRO_TAKES_CALLER}};

    for (const node *parameter = macro->left; parameter; parameter = parameter->next) {
        s->m->at = parameter->at;
        if (dnk_tpl_dict_get(s->m, s->mentioned, parameter->constant).kind != V_ABSENT) {
            dnk_tpl_fail(s->m, "the parameter '%.*s' appears twice", DNK_STR_ARG(parameter->constant.text));
        }
        mention(s, parameter->constant);
    }
    for (size_t i = 0; i < DNK_COUNT_OF(specials); i++) {
        const bool declared = dnk_tpl_dict_get(s->m, s->mentioned, of_literal(specials[i].name)).kind != V_ABSENT;
        if (!declared && first_usage(s->m, macro->body, specials[i].name, false) == READ) {
            macro->flags |= specials[i].flag;
        }
    }
    note_list(s, macro->left, false);
}

static void visit_inner(const scope *s, node *first);

static scope scope_within(const scope *outer, node *root) {
    scope s = *outer;
    s.parent = outer;
    s.root = root;
    s.mentioned = of_kind(V_DICT);
    return s;
}

static void analyze_scope(scope *s) {
    note_list(s, s->root->left, false);
    visit_inner(s, s->root->left);
}

static void analyze_body(const scope *outer, node *n) {
    scope s = scope_within(outer, n->body);
    if (n->kind == N_FOR) {
        s.in_loop = s.in_for = true;
        note_assignment(&s, n->left, false);
        note_list(&s, n->test, false);
    } else if (n->kind == N_WITH) {
        for (const node *binding = n->left; binding; binding = binding->next) note_assignment(&s, binding->left, false);
    } else if (n->kind == N_CAPTURE) {
        note(&s, n->left, false);
    } else {
        s.in_loop = false;
        note_signature(&s, n);
    }
    analyze_scope(&s);
    if (!n->otherwise) return;
    s = scope_within(outer, n->otherwise);
    s.in_for = true;
    s.in_loop = s.in_loop && !(n->flags & FOR_RECURSIVE);
    analyze_scope(&s);
}

static void visit_inner(const scope *s, node *first) {
    for (node *n = first; n; n = n->next) {
        if (n->body) analyze_body(s, n);
        visit_inner(s, n->left);
        visit_inner(s, n->right);
    }
}

/* The parser builds a chain such as a + b + c in a loop, so only the finished tree shows its depth. */
static void check_depth(machine *m, const node *first, int depth) {
    for (const node *n = first; n; n = n->next) {
        m->at = n->at;
        if (depth > MAX_TREE_DEPTH) dnk_tpl_exceed(m, "the depth of the syntax tree", MAX_TREE_DEPTH, "");
        const node *const parts[] = {n->test, n->left, n->right, n->body, n->otherwise};
        for (size_t i = 0; i < DNK_COUNT_OF(parts); i++) check_depth(m, parts[i], depth + (n->kind < N_SCOPE));
    }
}

void dnk_tpl_analyze(machine *m, dnk_arena *arena, node *root) {
    check_depth(m, root->left, 1);
    analyze_scope(&(scope){.m = m, .arena = arena, .root = root, .mentioned = of_kind(V_DICT)});
}
