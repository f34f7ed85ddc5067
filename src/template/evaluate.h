/* Running the syntax tree. */
#ifndef DNK_TEMPLATE_EVALUATE_H
#define DNK_TEMPLATE_EVALUATE_H

#include "template/syntax.h"

/* A scope is an object that holds these. */
enum { SCOPE_PARENT, SCOPE_NAMES, SCOPE_FIELDS };

typedef enum flow { FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE } flow;

/* execute.c */

/* `parent` may be NULL. `body` is the N_SCOPE that will run in it, or NULL. */
object *dnk_tpl_scope(machine *m, object *parent, const node *body);
void dnk_tpl_assign(machine *m, object *scope, const node *target, value v);
void dnk_tpl_set_field(machine *m, value space, value name, value v); /* Of a namespace. */
flow dnk_tpl_execute(machine *m, object *scope, const node *first);

static inline void define(machine *m, object *scope, value name, value v) {
    dnk_tpl_dict_put(m, &scope->values[SCOPE_NAMES], name, v);
}

/* evaluate.c */

value dnk_tpl_evaluate(machine *m, object *scope, const node *n);

/* call.c */

/* `positional` is a tuple and `keywords` a dict. */
value dnk_tpl_call(machine *m, value callee, value positional, value keywords);

/* loop.c */

/* Runs an N_FOR over `source`. `depth` counts the levels of a recursive loop, from 0. */
flow dnk_tpl_run_loop(machine *m, object *scope, const node *n, value source, int64_t depth);
void dnk_tpl_recurse(machine *m, value loop, value source);
value dnk_tpl_loop_attribute(machine *m, value loop, dnk_str name); /* Absent if there is none. */

#endif
