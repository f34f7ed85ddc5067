/* Expressions. */
#include "template/evaluate.h"

#include "template/builtin.h"

static value evaluate_constant(machine *m, object *scope, const node *n) {
    (void)m, (void)scope;
    return n->constant;
}

static value look_up(machine *m, object *scope, value name) {
    for (; scope; scope = scope->values[SCOPE_PARENT].owner) {
        const value found = dnk_tpl_dict_get(m, scope->values[SCOPE_NAMES], name);
        if (found.kind != V_ABSENT) return found;
    }
    const builtin *global = dnk_tpl_find_global(name.text);
    return global ? (value){.kind = V_BUILTIN, .builtin = global} : with_kind(name, V_UNDEFINED);
}

static value evaluate_name(machine *m, object *scope, const node *n) {
    return look_up(m, scope, n->constant);
}

static value evaluate_array(machine *m, object *scope, const node *n) {
    value array = of_kind(n->kind == N_LIST ? V_LIST : V_TUPLE);
    for (const node *item = n->left; item; item = item->next) {
        dnk_tpl_append(m, &array, dnk_tpl_evaluate(m, scope, item));
    }
    return array;
}

static value evaluate_dict(machine *m, object *scope, const node *n) {
    value dict = of_kind(V_DICT);
    for (const node *item = n->left; item; item = item->next->next) {
        const value key = dnk_tpl_evaluate(m, scope, item);
        dnk_tpl_dict_put(m, &dict, key, dnk_tpl_evaluate(m, scope, item->next));
    }
    return dict;
}

static value evaluate_attribute(machine *m, object *scope, const node *n) {
    return dnk_tpl_get_attribute(m, dnk_tpl_evaluate(m, scope, n->left), n->constant);
}

static value evaluate_item(machine *m, object *scope, const node *n) {
    const value whole = dnk_tpl_evaluate(m, scope, n->left);
    return dnk_tpl_get_item(m, whole, dnk_tpl_evaluate(m, scope, n->right));
}

static value evaluate_slice(machine *m, object *scope, const node *n) {
    const value whole = dnk_tpl_evaluate(m, scope, n->left);
    const value start = dnk_tpl_evaluate(m, scope, n->right);
    const value stop = dnk_tpl_evaluate(m, scope, n->right->next);
    return dnk_tpl_slice(m, whole, start, stop, dnk_tpl_evaluate(m, scope, n->right->next->next));
}

static void add_keyword(machine *m, value *keywords, value name, value v) {
    const dnk_str text = dnk_tpl_need_text(m, name);
    if (dnk_tpl_dict_get(m, *keywords, name).kind != V_ABSENT) {
        dnk_tpl_fail(m, "the argument '%.*s' is given twice", DNK_STR_ARG(text));
    }
    dnk_tpl_dict_put(m, keywords, name, v);
}

static void add_argument(machine *m, const node *argument, value v, value *positional, value *keywords) {
    if (argument->kind == N_KEYWORD) {
        add_keyword(m, keywords, argument->constant, v);
    } else if (argument->kind == N_SPREAD) {
        *positional = dnk_tpl_arithmetic(m, OP_ADD, *positional, with_kind(dnk_tpl_list(m, v), V_TUPLE));
    } else if (argument->kind == N_SPREAD_NAMES) {
        if (v.kind != V_DICT) dnk_tpl_fail_type(m, "a dict after **", v);
        spend(m, dict_count(v));
        for (size_t i = 0; i < dict_count(v); i++) add_keyword(m, keywords, dict_key(v, i), dict_value(v, i));
    } else {
        dnk_tpl_append(m, positional, v);
    }
}

/* A call, a filter or a test. */
static value evaluate_call(machine *m, object *scope, const node *n) {
    const value subject = dnk_tpl_evaluate(m, scope, n->left);
    value positional = of_kind(V_TUPLE);
    value keywords = of_kind(V_DICT);
    for (const node *argument = n->right; argument; argument = argument->next) {
        const value v = dnk_tpl_evaluate(m, scope, argument->kind >= N_KEYWORD ? argument->left : argument);
        add_argument(m, argument, v, &positional, &keywords);
    }
    if (n->kind == N_CALL) return dnk_tpl_call(m, subject, positional, keywords);
    if (!n->builtin) {
        dnk_tpl_fail(m, "no %s named '%.*s'", n->kind == N_FILTER ? "filter" : "test", DNK_STR_ARG(n->constant.text));
    }
    return dnk_tpl_apply(m, n->builtin, subject, positional, keywords);
}

static value evaluate_not(machine *m, object *scope, const node *n) {
    return of_bool(!dnk_tpl_truth(dnk_tpl_evaluate(m, scope, n->left)));
}

static value evaluate_sign(machine *m, object *scope, const node *n) {
    const value negative = dnk_tpl_negate(m, dnk_tpl_evaluate(m, scope, n->left));
    return n->op == OP_SUBTRACT ? negative : dnk_tpl_negate(m, negative);
}

static value evaluate_arithmetic(machine *m, object *scope, const node *n) {
    const value left = dnk_tpl_evaluate(m, scope, n->left);
    return dnk_tpl_arithmetic(m, n->op, left, dnk_tpl_evaluate(m, scope, n->right));
}

static value evaluate_concat(machine *m, object *scope, const node *n) {
    value text = of_literal("");
    for (const node *item = n->left; item; item = item->next) {
        const value part = dnk_tpl_str(m, dnk_tpl_evaluate(m, scope, item));
        text = item == n->left ? part : dnk_tpl_concat(m, text, part);
    }
    return text;
}

static value evaluate_comparison(machine *m, object *scope, const node *n) {
    value left = dnk_tpl_evaluate(m, scope, n->left);
    for (const node *operand = n->right; operand; operand = operand->next) {
        const value right = dnk_tpl_evaluate(m, scope, operand->left);
        if (!dnk_tpl_compare(m, operand->op, left, right)) return of_bool(false);
        left = right;
    }
    return of_bool(true);
}

static value evaluate_logic(machine *m, object *scope, const node *n) {
    const value left = dnk_tpl_evaluate(m, scope, n->left);
    return dnk_tpl_truth(left) == (n->kind == N_OR) ? left : dnk_tpl_evaluate(m, scope, n->right);
}

static value evaluate_conditional(machine *m, object *scope, const node *n) {
    const node *chosen = dnk_tpl_truth(dnk_tpl_evaluate(m, scope, n->test)) ? n->left : n->right;
    return chosen ? dnk_tpl_evaluate(m, scope, chosen) : undefined_because("the condition is false and has no else");
}

/* The statement that captured the text has stored it under the empty name, which no template can spell. */
static value evaluate_body_text(machine *m, object *scope, const node *n) {
    (void)n;
    return look_up(m, scope, of_literal(""));
}

static value evaluate_caller(machine *m, object *scope, const node *n) {
    (void)m;
    return (value){.kind = V_MACRO, .owner = scope, .node = n};
}

static value (*const evaluators[])(machine *m, object *scope, const node *n) = {
    [N_CONSTANT] = evaluate_constant,
    [N_NAME] = evaluate_name,
    [N_LIST] = evaluate_array,
    [N_TUPLE] = evaluate_array,
    [N_DICT] = evaluate_dict,
    [N_ATTRIBUTE] = evaluate_attribute,
    [N_ITEM] = evaluate_item,
    [N_SLICE] = evaluate_slice,
    [N_CALL] = evaluate_call,
    [N_FILTER] = evaluate_call,
    [N_TEST] = evaluate_call,
    [N_NOT] = evaluate_not,
    [N_SIGN] = evaluate_sign,
    [N_ARITHMETIC] = evaluate_arithmetic,
    [N_CONCAT] = evaluate_concat,
    [N_COMPARISON] = evaluate_comparison,
    [N_AND] = evaluate_logic,
    [N_OR] = evaluate_logic,
    [N_CONDITIONAL] = evaluate_conditional,
    [N_BODY_TEXT] = evaluate_body_text,
    [N_CALLER] = evaluate_caller,
};

value dnk_tpl_evaluate(machine *m, object *scope, const node *n) {
    const size_t outer = m->at;
    m->at = n->at;
    dnk_tpl_descend(m);
    const value result = evaluators[n->kind](m, scope, n);
    m->at = outer;
    return result;
}
