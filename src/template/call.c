/* Calling macros and the other things that can be called. */
#include "template/builtin.h"
#include "template/evaluate.h"

static dnk_str name_of(const node *macro) {
    return macro->kind == N_MACRO ? macro->constant.text : dnk_str_of("caller");
}

/* The parameters are already defined in `scope`, and `unfilled` is the first that got no positional argument. */
static void bind_keywords(machine *m, object *scope, const node *macro, const node *unfilled, value keywords) {
    value spare = of_kind(V_DICT);
    for (size_t i = 0; i < dict_count(keywords); i++) {
        const value name = dict_key(keywords, i);
        const node *parameter = unfilled;
        for (; parameter && !dnk_str_equal(parameter->constant.text, name.text); parameter = parameter->next) {
            spend(m, 1);
        }
        if (parameter || ((macro->flags & MACRO_TAKES_CALLER) && dnk_str_is(name.text, "caller"))) {
            define(m, scope, name, dict_value(keywords, i));
        } else if (macro->flags & MACRO_TAKES_KWARGS) {
            dnk_tpl_dict_put(m, &spare, name, dict_value(keywords, i));
        } else {
            dnk_tpl_fail(m, "the macro '%.*s' takes no keyword argument '%.*s'", DNK_STR_ARG(name_of(macro)),
                         DNK_STR_ARG(name.text));
        }
    }
    if (macro->flags & MACRO_TAKES_KWARGS) define(m, scope, of_literal("kwargs"), spare);
}

static object *bind_arguments(machine *m, value callee, value positional, value keywords) {
    const node *macro = callee.node;
    object *scope = dnk_tpl_scope(m, callee.owner, macro->body);
    const node *unfilled = macro->left;
    for (; unfilled && positional.count > 0; unfilled = unfilled->next, positional.count--) {
        define(m, scope, unfilled->constant, *positional.items++);
    }
    for (const node *parameter = unfilled; parameter; parameter = parameter->next) {
        spend(m, 1);
        define(m, scope, parameter->constant, with_kind(parameter->constant, V_UNDEFINED));
    }
    if (macro->flags & MACRO_TAKES_VARARGS) {
        define(m, scope, of_literal("varargs"), positional);
    } else if (positional.count > 0) {
        dnk_tpl_fail(m, "too many arguments for the macro '%.*s'", DNK_STR_ARG(name_of(macro)));
    }
    if (macro->flags & MACRO_TAKES_CALLER) {
        define(m, scope, of_literal("caller"), undefined_because("there is no caller"));
    }
    bind_keywords(m, scope, macro, unfilled, keywords);
    for (const node *parameter = unfilled; parameter; parameter = parameter->next) {
        if (!parameter->left || dnk_tpl_dict_get(m, keywords, parameter->constant).kind != V_ABSENT) continue;
        define(m, scope, parameter->constant, dnk_tpl_evaluate(m, scope, parameter->left));
    }
    return scope;
}

/* Runs a macro, or a recursive loop on the next level, and returns what it wrote. */
static value call_template(machine *m, value callee, value positional, value keywords) {
    if (++m->macro_depth > MAX_MACRO_DEPTH) dnk_tpl_exceed(m, "the depth of macro calls", MAX_MACRO_DEPTH, "");
    const size_t start = m->text.size;
    if (callee.kind == V_MACRO) {
        dnk_tpl_execute(m, bind_arguments(m, callee, positional, keywords), callee.node->body->left);
    } else {
        if (positional.count != 1 || dict_count(keywords) > 0) dnk_tpl_fail(m, "loop() takes one argument");
        dnk_tpl_recurse(m, callee, positional.items[0]);
    }
    m->macro_depth--;
    return dnk_tpl_take(m, start);
}

value dnk_tpl_call(machine *m, value callee, value positional, value keywords) {
    switch (callee.kind) {
    case V_MACRO:
    case V_LOOP: return call_template(m, callee, positional, keywords);
    case V_BUILTIN:
        return dnk_tpl_apply(m, callee.builtin, callee.owner ? callee.owner->values[0] : of_kind(V_ABSENT), positional,
                             keywords);
    case V_JOINER: return dnk_tpl_apply(m, &dnk_tpl_joiner_call, callee, positional, keywords);
    default: dnk_tpl_fail_type(m, "something to call", callee);
    }
}
