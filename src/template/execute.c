/* Statements and scopes. */
#include "template/evaluate.h"

object *dnk_tpl_scope(machine *m, object *parent, const node *body) {
    object *scope = dnk_tpl_record(m, V_SCOPE, SCOPE_FIELDS).owner;
    scope->values[SCOPE_PARENT] = (value){.kind = V_SCOPE, .owner = parent};
    scope->values[SCOPE_NAMES] = of_kind(V_DICT);
    for (const node *hidden = body ? body->right : NULL; hidden; hidden = hidden->next) {
        spend(m, 1);
        define(m, scope, hidden->constant, with_kind(hidden->constant, V_UNDEFINED));
    }
    return scope;
}

void dnk_tpl_set_field(machine *m, value space, value name, value v) {
    if (space.kind != V_NAMESPACE) dnk_tpl_fail_type(m, "a namespace, to assign to its attribute", space);
    if (name.kind == V_STRING && name.text.size > 0 && name.text.data[0] == '_') {
        dnk_tpl_fail(m, "a namespace cannot hold '%.*s', which starts with an underscore", DNK_STR_ARG(name.text));
    }
    dnk_tpl_dict_put(m, &space.owner->values[0], name, v);
}

void dnk_tpl_assign(machine *m, object *scope, const node *target, value v) {
    if (target->kind == N_NAME) {
        define(m, scope, target->constant, v);
    } else if (target->kind == N_ATTRIBUTE) {
        dnk_tpl_set_field(m, dnk_tpl_evaluate(m, scope, target->left), target->constant, v);
    } else {
        dnk_tpl_descend(m);
        size_t count = 0;
        for (const node *part = target->left; part; part = part->next) count++;
        const value *item = dnk_tpl_unpack(m, v, count).items;
        for (const node *part = target->left; part; part = part->next) dnk_tpl_assign(m, scope, part, *item++);
    }
}

/* Evaluates an expression or an N_CAPTURE. A break or continue within the latter leaves no result. */
static flow produce(machine *m, object *scope, const node *n, value *result) {
    if (n->kind == N_CAPTURE) {
        const size_t start = m->text.size;
        scope = dnk_tpl_scope(m, scope, n->body);
        const flow exit = dnk_tpl_execute(m, scope, n->body->left);
        define(m, scope, of_literal(""), dnk_tpl_take(m, start));
        if (exit != FLOW_NEXT) return exit;
        n = n->left;
    }
    *result = dnk_tpl_evaluate(m, scope, n);
    return FLOW_NEXT;
}

static flow execute_output(machine *m, object *scope, const node *n) {
    value result;
    const flow exit = produce(m, scope, n->left, &result);
    if (exit != FLOW_NEXT) return exit;
    if (n->flags & OUTPUT_TEXT_ONLY) dnk_tpl_need_text(m, result);
    dnk_tpl_write_str(m, result);
    return FLOW_NEXT;
}

static flow execute_set(machine *m, object *scope, const node *n) {
    value result;
    const flow exit = produce(m, scope, n->right, &result);
    if (exit == FLOW_NEXT) dnk_tpl_assign(m, scope, n->left, result);
    return exit;
}

static flow execute_if(machine *m, object *scope, const node *n) {
    const node *branch = n->left;
    while (branch && branch->test && !dnk_tpl_truth(dnk_tpl_evaluate(m, scope, branch->test))) branch = branch->next;
    return branch ? dnk_tpl_execute(m, scope, branch->left) : FLOW_NEXT;
}

static flow execute_for(machine *m, object *scope, const node *n) {
    return dnk_tpl_run_loop(m, scope, n, dnk_tpl_evaluate(m, scope, n->right), 0);
}

static flow execute_with(machine *m, object *scope, const node *n) {
    object *inner = dnk_tpl_scope(m, scope, n->body);
    for (const node *binding = n->left; binding; binding = binding->next) {
        dnk_tpl_assign(m, inner, binding->left, dnk_tpl_evaluate(m, scope, binding->right));
    }
    return dnk_tpl_execute(m, inner, n->body->left);
}

static flow execute_macro(machine *m, object *scope, const node *n) {
    define(m, scope, n->constant, (value){.kind = V_MACRO, .owner = scope, .node = n});
    return FLOW_NEXT;
}

static flow execute_jump(machine *m, object *scope, const node *n) {
    (void)m, (void)scope;
    return n->kind == N_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
}

static flow (*const executors[])(machine *m, object *scope, const node *n) = {
    [N_OUTPUT] = execute_output, [N_SET] = execute_set,     [N_IF] = execute_if,      [N_FOR] = execute_for,
    [N_WITH] = execute_with,     [N_MACRO] = execute_macro, [N_BREAK] = execute_jump, [N_CONTINUE] = execute_jump,
};

flow dnk_tpl_execute(machine *m, object *scope, const node *first) {
    const size_t outer = m->at;
    flow exit = FLOW_NEXT;
    for (const node *n = first; n && exit == FLOW_NEXT; n = n->next) {
        m->at = n->at;
        dnk_tpl_descend(m);
        exit = executors[n->kind](m, scope, n);
    }
    m->at = outer;
    return exit;
}
