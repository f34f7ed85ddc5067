/* The for statement and its `loop` variable. As in Jinja, items are fetched and filtered as late as possible, which
 * shows when the filter reads a namespace that the body writes. */
#include "template/builtin.h"
#include "template/evaluate.h"

/* What the loop's object holds. */
enum {
    SCOPE, /* Around the statement. */
    SOURCE,
    POSITION,
    DRAINED,  /* SOURCE has become a list of the remaining items, already filtered. */
    FETCHING, /* The filter is running, and must not ask this loop to look ahead. */
    PREVIOUS,
    CURRENT,
    UPCOMING, /* Fetched early for loop.last or loop.nextitem. */
    INDEX,
    LENGTH,
    DEPTH,
    LAST_CHANGED,
    FIELDS,
};

enum { COLLECTION_SLACK_BYTES = 1 << 20 };

static bool passes_filter(machine *m, value loop, value item) {
    const value *state = loop.owner->values;
    if (!loop.node->test || state[DRAINED].integer) return true;
    object *scope = dnk_tpl_scope(m, state[SCOPE].owner, NULL);
    dnk_tpl_assign(m, scope, loop.node->left, item);
    return dnk_tpl_truth(dnk_tpl_evaluate(m, scope, loop.node->test));
}

/* Absent at the end. */
static value fetch(machine *m, value loop) {
    value *state = loop.owner->values;
    if (state[FETCHING].integer) dnk_tpl_fail(m, "a loop's filter cannot look ahead in that loop");
    state[FETCHING] = of_bool(true);
    value item;
    bool found = false;
    while (!found && dnk_tpl_next(m, state[SOURCE], &state[POSITION].integer, &item)) {
        found = passes_filter(m, loop, item);
    }
    state[FETCHING] = of_bool(false);
    return found ? item : of_kind(V_ABSENT);
}

static value upcoming(machine *m, value loop) {
    value *state = loop.owner->values;
    if (state[UPCOMING].kind == V_ABSENT) state[UPCOMING] = fetch(m, loop);
    return state[UPCOMING];
}

static int64_t length(machine *m, value loop) {
    value *state = loop.owner->values;
    if (state[LENGTH].kind != V_ABSENT) return state[LENGTH].integer;
    if (!loop.node->test && state[SOURCE].kind != V_GENERATOR) {
        state[LENGTH] = of_int((int64_t)dnk_tpl_length(m, state[SOURCE]));
        return state[LENGTH].integer;
    }
    value rest = of_kind(V_LIST);
    for (value item = fetch(m, loop); item.kind != V_ABSENT; item = fetch(m, loop)) dnk_tpl_append(m, &rest, item);
    state[SOURCE] = rest;
    state[POSITION] = of_int(0);
    state[DRAINED] = of_bool(true);
    state[LENGTH] = of_int(state[INDEX].integer + 1 + (state[UPCOMING].kind != V_ABSENT) + (int64_t)rest.count);
    return state[LENGTH].integer;
}

value dnk_tpl_loop_attribute(machine *m, value loop, dnk_str name) {
    const value *state = loop.owner->values;
    const int64_t index = state[INDEX].integer;
    if (dnk_str_is(name, "index0")) return of_int(index);
    if (dnk_str_is(name, "index")) return of_int(index + 1);
    if (dnk_str_is(name, "first")) return of_bool(index == 0);
    if (dnk_str_is(name, "last")) return of_bool(upcoming(m, loop).kind == V_ABSENT);
    if (dnk_str_is(name, "length")) return of_int(length(m, loop));
    if (dnk_str_is(name, "revindex")) return of_int(length(m, loop) - index);
    if (dnk_str_is(name, "revindex0")) return of_int(length(m, loop) - index - 1);
    if (dnk_str_is(name, "previtem")) return or_else(state[PREVIOUS], undefined_because("there is no previous item"));
    if (dnk_str_is(name, "nextitem")) return or_else(upcoming(m, loop), undefined_because("there is no next item"));
    if (dnk_str_is(name, "depth0")) return state[DEPTH];
    if (dnk_str_is(name, "depth")) return of_int(state[DEPTH].integer + 1);
    return of_kind(V_ABSENT);
}

static value loop_cycle(machine *m, const call *c) {
    const value choices = c->arg[0];
    if (choices.count == 0) dnk_tpl_fail(m, "loop.cycle() needs an argument");
    return choices.items[(size_t)c->self.owner->values[INDEX].integer % choices.count];
}

static value loop_changed(machine *m, const call *c) {
    value *last = &c->self.owner->values[LAST_CHANGED];
    if (dnk_tpl_equal(m, *last, c->arg[0])) return of_bool(false);
    *last = c->arg[0];
    return of_bool(true);
}

const builtin dnk_tpl_loop_methods[] = {
    {"cycle", "*", loop_cycle, 0},
    {"changed", "*", loop_changed, 0},
    {0},
};

/* Starts the next round, and returns its scope. NULL at the end. */
static object *next_round(machine *m, value loop) {
    value *state = loop.owner->values;
    if (upcoming(m, loop).kind == V_ABSENT) return NULL;
    state[PREVIOUS] = state[CURRENT];
    state[CURRENT] = state[UPCOMING];
    state[UPCOMING] = of_kind(V_ABSENT);
    state[INDEX].integer++;
    object *scope = dnk_tpl_scope(m, state[SCOPE].owner, loop.node->body);
    define(m, scope, of_literal("loop"), loop);
    dnk_tpl_assign(m, scope, loop.node->left, state[CURRENT]);
    return scope;
}

static value start_loop(machine *m, object *scope, const node *n, value source, int64_t depth) {
    value loop = dnk_tpl_record(m, V_LOOP, FIELDS);
    loop.node = n;
    value *state = loop.owner->values;
    state[SCOPE] = (value){.kind = V_SCOPE, .owner = scope};
    state[SOURCE] = source;
    state[POSITION] = of_int(0);
    state[DRAINED] = state[FETCHING] = of_bool(false);
    state[INDEX] = of_int(-1);
    state[DEPTH] = of_int(depth);
    return loop;
}

/* Collecting once the heap has doubled keeps the cost in proportion to what is allocated. */
static size_t next_collection(const machine *m) {
    return m->heap_bytes + dnk_min(m->heap_bytes + COLLECTION_SLACK_BYTES, (MAX_HEAP_BYTES - m->heap_bytes) / 2);
}

flow dnk_tpl_run_loop(machine *m, object *scope, const node *n, value source, int64_t depth) {
    const value loop = start_loop(m, scope, n, source, depth);
    size_t collect_at = next_collection(m);
    bool finished_a_round = false; /* Jinja runs the else block unless some round reached the end of the body. */
    for (object *round = next_round(m, loop); round; round = next_round(m, loop)) {
        const flow exit = dnk_tpl_execute(m, round, n->body->left);
        if (exit == FLOW_BREAK) break;
        finished_a_round = finished_a_round || exit == FLOW_NEXT;
        if (m->heap_bytes < collect_at) continue;
        dnk_tpl_collect(m, loop.owner);
        collect_at = next_collection(m);
    }
    if (finished_a_round || !n->otherwise) return FLOW_NEXT;
    return dnk_tpl_execute(m, dnk_tpl_scope(m, scope, n->otherwise), n->otherwise->left);
}

void dnk_tpl_recurse(machine *m, value loop, value source) {
    if (!(loop.node->flags & FOR_RECURSIVE)) dnk_tpl_fail(m, "only a loop marked 'recursive' can be called");
    const value *state = loop.owner->values;
    dnk_tpl_run_loop(m, state[SCOPE].owner, loop.node, source, state[DEPTH].integer + 1);
}
