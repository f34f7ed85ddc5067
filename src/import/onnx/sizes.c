/* Derives the sizes of a plain graph's inputs from those that the user gives. An import with every size as a symbol
 * collects what the nodes and the declarations need to be equal, and each equation with one unknown is solved. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "graph/op.h"
#include "import/onnx/onnx.h"

/* The surest first. */
typedef enum strength { EQUAL, BROADCAST, HINT, STRENGTHS } strength;

typedef struct equation {
    const dnk_dim *a, *b;
    strength strength;
    const char *source; /* Such as "Add node 'scores'". */
} equation;

typedef enum state { NOT_A_SIZE, UNKNOWN, GIVEN, DERIVED } state;

typedef struct solver {
    const dnk_onnx_model *model;
    const dnk_onnx_size *given;
    size_t given_count;
    bool *of_output; /* For each given size: it names only an output's axis. */

    dnk_graph *graph;
    dnk_status imported;
    dnk_error import_error;
    bool guessed;
    char source[256];
    const char *kept_source; /* A copy of that, once an equation needs it. */
    equation *equations;
    size_t count, capacity;

    state *states; /* These two by symbol. */
    int64_t *values;
} solver;

/* ---- Collecting ---- */

static void at(solver *s, const char *kind, const char *what, const char *name) {
    snprintf(s->source, sizeof s->source, "%.60s %s '%.150s'", kind, what, name);
    s->kept_source = NULL;
}

static void saw_node(void *context, const char *op_type, const char *name) {
    at(context, op_type, "node", name);
}

static void add(solver *s, const dnk_dim *a, const dnk_dim *b, strength how) {
    if (!s->kept_source) s->kept_source = dnk_graph_name(s->graph, s->source);
    if (DNK_RESERVE(s->equations, s->capacity, s->count + 1)) {
        s->equations[s->count++] = (equation){a, b, how, s->kept_source};
    } else {
        s->imported = DNK_OUT_OF_MEMORY;
    }
}

static void saw_sizes(void *context, const dnk_dim *a, const dnk_dim *b, bool broadcast) {
    add(context, a, b, broadcast ? BROADCAST : EQUAL);
}

static bool mark_unknown(size_t symbol, dnk_range range, void *states) {
    (void)range;
    ((state *)states)[symbol] = UNKNOWN;
    return false;
}

/* A failed import still has the equations of the nodes before the failure. */
static dnk_status collect(solver *s, const dnk_onnx_size *frozen, size_t frozen_count, dnk_error *err) {
    dnk_graph_destroy(s->graph);
    DNK_TRY(dnk_graph_create(&s->graph, err));
    dnk_graph *graph = s->graph;
    graph->traces_values = true;
    graph->watch_sizes = saw_sizes;
    graph->watch_context = s;
    s->count = 0;
    s->imported = DNK_OK;
    dnk_onnx_plain options = {.sizes = frozen,
                              .size_count = frozen_count,
                              .names_expressions = true,
                              .keeps_defaulted = true,
                              .watch = {.node = saw_node, .context = s}};
    const dnk_status status = dnk_onnx_import_plain(s->model, &options, graph, &s->import_error);
    if (s->imported == DNK_OK) s->imported = status;
    s->guessed = options.guessed;
    s->states = dnk_arena_alloc(&graph->arena, dnk_symbol_count(graph->dims), sizeof *s->states);
    s->values = dnk_arena_alloc(&graph->arena, dnk_symbol_count(graph->dims), sizeof *s->values);
    if (!s->states || !s->values || s->imported == DNK_OUT_OF_MEMORY) return dnk_fail_memory(err);
    for (size_t i = 0; i < graph->input_count; i++) {
        const dnk_type *type = &graph->inputs[i].value->type;
        for (size_t axis = 0; axis < type->rank; axis++) dnk_dim_any_symbol(type->dims[axis], mark_unknown, s->states);
    }
    return DNK_OK;
}

static bool find_size(const solver *s, const char *name, size_t *out_symbol) {
    return dnk_symbol_find(s->graph->dims, dnk_str_of(name), out_symbol) && s->states[*out_symbol] != NOT_A_SIZE;
}

/* The graph may import only once the elements that the user freezes are numbers. */
static dnk_status collect_frozen(solver *s, dnk_onnx_size *scratch, dnk_error *err) {
    DNK_TRY(collect(s, NULL, 0, err));
    size_t count = 0;
    for (size_t i = 0, symbol = 0; i < s->given_count; i++) {
        if (dnk_symbol_find(s->graph->dims, dnk_str_of(s->given[i].symbol), &symbol) &&
            s->states[symbol] == NOT_A_SIZE) {
            scratch[count++] = s->given[i];
        }
    }
    return count ? collect(s, scratch, count, err) : DNK_OK;
}

/* Exporters write "past + 1" where any number of new tokens will do. */
static void add_declared_expressions(solver *s) {
    dnk_dims *dims = s->graph->dims;
    for (size_t symbol = 0; symbol < dnk_symbol_count(dims); symbol++) {
        const char *name = dnk_symbol_name(dims, symbol);
        const dnk_dim *dim = NULL;
        if (s->states[symbol] == NOT_A_SIZE || !strpbrk(name, "+-*/(")) continue;
        if (dnk_dim_parse(dims, dnk_str_of(name), &dim, NULL) != DNK_OK) continue;
        const char *plus = strrchr(name, '+');
        at(s, "the", "declared size", name);
        add(s, dim, dnk_symbol_dim(dims, symbol), plus && strcmp(plus + 1 + (plus[1] == ' '), "1") == 0 ? HINT : EQUAL);
    }
}

static bool is_not_size(size_t symbol, dnk_range range, void *states) {
    (void)range;
    return ((const state *)states)[symbol] == NOT_A_SIZE;
}

/* Files often give an output an input's names by habit, so one that its own expression belies is ignored. */
static void add_declared_axis(solver *s, const char *name, const dnk_dim *size) {
    size_t symbol = 0;
    if (dnk_dim_any_symbol(size, is_not_size, s->states)) return;
    if (find_size(s, name, &symbol)) {
        if (dnk_dim_is_constant(size, NULL) || dnk_dim_mentions(size, symbol)) return;
        add(s, size, dnk_symbol_dim(s->graph->dims, symbol), dnk_dim_is_symbol(size, NULL) ? HINT : EQUAL);
        return;
    }
    for (size_t i = 0; i < s->given_count; i++) {
        if (strcmp(s->given[i].symbol, name) != 0) continue;
        s->of_output[i] = true;
        add(s, size, dnk_dim_constant(s->graph->dims, s->given[i].value), EQUAL);
    }
}

static void add_declared_outputs(solver *s) {
    for (size_t i = 0; s->imported == DNK_OK && i < s->graph->output_count; i++) {
        const dnk_onnx_value *declared = &s->model->graph.outputs[i];
        const dnk_type *type = &s->graph->outputs[i].value->type;
        at(s, "the", "output", declared->name);
        for (size_t axis = 0; declared->has_shape && declared->rank == type->rank && axis < type->rank; axis++) {
            if (declared->dims[axis].size < 0) add_declared_axis(s, declared->dims[axis].name, type->dims[axis]);
        }
    }
}

/* ---- Solving ---- */

typedef struct unknowns {
    const state *states;
    size_t count; /* 2 stands for more, and for any symbol that is not a size. */
    size_t symbol;
} unknowns;

static bool count_unknown(size_t symbol, dnk_range range, void *context) {
    (void)range;
    unknowns *u = context;
    if (u->states[symbol] == NOT_A_SIZE) u->count = 2;
    if (u->states[symbol] == UNKNOWN && (u->count == 0 || symbol != u->symbol)) {
        u->count++;
        u->symbol = symbol;
    }
    return u->count > 1;
}

static unknowns unknowns_of(const solver *s, const dnk_dim *a, const dnk_dim *b) {
    unknowns u = {.states = s->states};
    if (!dnk_dim_any_symbol(a, count_unknown, &u)) dnk_dim_any_symbol(b, count_unknown, &u);
    return u;
}

static bool gap_at(solver *s, const equation *e, size_t symbol, int64_t value, int64_t *out) {
    int64_t a = 0;
    int64_t b = 0;
    s->values[symbol] = value;
    return dnk_dim_evaluate(e->a, s->values, &a) && dnk_dim_evaluate(e->b, s->values, &b) &&
           !__builtin_sub_overflow(a, b, out);
}

/* The expression, with the sizes that are known as numbers. */
static dnk_dim_text with_numbers(const solver *s, const dnk_dim *dim) {
    const dnk_dim_text shown = dnk_dim_show(s->graph->dims, dim);
    dnk_buffer out = {0};
    for (const char *text = shown.text; *text;) {
        const bool quoted = *text == '"';
        const dnk_str word = {text + quoted, quoted ? strcspn(text + 1, "\"") : dnk_max(strcspn(text, "+-*/(), "), 1)};
        const size_t length = word.size + (quoted ? 1 + (word.data[word.size] == '"') : 0);
        size_t symbol = 0;
        if (dnk_symbol_find(s->graph->dims, word, &symbol) && s->states[symbol] >= GIVEN) {
            dnk_buffer_printf(&out, "%" PRId64, s->values[symbol]);
        } else {
            dnk_buffer_append(&out, text, length);
        }
        text += length;
    }
    return dnk_dim_text_take(&out);
}

static dnk_status contradiction(const solver *s, const equation *e, const char *verb, dnk_error *err) {
    const bool flip = dnk_dim_is_symbol(e->a, NULL) || dnk_dim_is_constant(e->a, NULL);
    const dnk_dim *a = flip ? e->b : e->a;
    const dnk_dim *b = flip ? e->a : e->b;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "the sizes contradict each other: %s needs %s to equal %s, and %s %s %s",
                    e->source, dnk_dim_show(s->graph->dims, a).text, dnk_dim_show(s->graph->dims, b).text,
                    with_numbers(s, a).text, verb, with_numbers(s, b).text);
}

/* Only the branch that runs binds, and a hint never does. */
static bool binds(const solver *s, const equation *e) {
    return e->strength != HINT && !s->guessed;
}

static bool is_one(const solver *s, const dnk_dim *dim) {
    int64_t value = 0;
    return unknowns_of(s, dim, dim).count == 0 && dnk_dim_evaluate(dim, s->values, &value) && value == 1;
}

/* Solves an equation that is a straight line in `symbol`, and has no other solution nearby. */
static dnk_status solve(solver *s, const equation *e, size_t symbol, dnk_error *err) {
    static const int64_t steps[] = {0, 1, 2, 5, 1009, 1234567};
    const int64_t far = 1 << 24; /* Past the bends that a minimum or maximum makes. */
    int64_t gaps[DNK_COUNT_OF(steps)] = {0};
    for (size_t i = 0; i < DNK_COUNT_OF(steps); i++) {
        if (!gap_at(s, e, symbol, far + steps[i], &gaps[i]) || gaps[i] > INT64_MAX / 4 || gaps[i] < INT64_MIN / 4) {
            return DNK_OK;
        }
        if (i > 1 && (gaps[i] - gaps[0]) / steps[i] != gaps[1] - gaps[0]) return DNK_OK;
    }
    const int64_t slope = gaps[1] - gaps[0];
    if (slope == 0) return DNK_OK;
    const int64_t value = far - gaps[0] / slope;
    int64_t gap = 0;
    if (value < 0 || gaps[0] % slope != 0) {
        const bool straight = gap_at(s, e, symbol, 0, &gap) && (gaps[0] - gap) / far == slope && gap != 0;
        return straight && binds(s, e) ? contradiction(s, e, "cannot be", err) : DNK_OK;
    }
    if (value > 0 && gap_at(s, e, symbol, value - 1, &gap) && gap == 0) return DNK_OK;
    if (gap_at(s, e, symbol, value, &gap) && gap == 0) s->states[symbol] = DERIVED;
    return DNK_OK;
}

/* Sets *out_derived if one of the equations of this strength gave a size. */
static dnk_status sweep(solver *s, strength how, bool *out_derived, dnk_error *err) {
    for (size_t i = 0; i < s->count; i++) {
        const equation *e = &s->equations[i];
        const unknowns u = unknowns_of(s, e->a, e->b);
        if (e->strength != how || u.count > 1 || (how == BROADCAST && (is_one(s, e->a) || is_one(s, e->b)))) continue;
        int64_t a = 0;
        int64_t b = 0;
        if (u.count == 1) {
            DNK_TRY(solve(s, e, u.symbol, err));
            *out_derived |= s->states[u.symbol] == DERIVED;
        } else if (binds(s, e) && dnk_dim_evaluate(e->a, s->values, &a) && dnk_dim_evaluate(e->b, s->values, &b) &&
                   a != b) {
            return contradiction(s, e, "is not", err);
        }
    }
    return DNK_OK;
}

static dnk_status solve_all(solver *s, dnk_error *err) {
    for (size_t i = 0, symbol = 0; i < s->given_count; i++) {
        if (!find_size(s, s->given[i].symbol, &symbol)) continue;
        if (s->given[i].value < 0 || s->given[i].value > INT32_MAX) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "the size '%.100s' must be from 0 to %d", s->given[i].symbol,
                            INT32_MAX);
        }
        s->states[symbol] = GIVEN;
        s->values[symbol] = s->given[i].value;
    }
    add_declared_expressions(s);
    add_declared_outputs(s);
    if (s->imported == DNK_OUT_OF_MEMORY) return dnk_fail_memory(err);
    for (int how = EQUAL; how < STRENGTHS;) {
        bool derived = false;
        DNK_TRY(sweep(s, (strength)how, &derived, err));
        how = derived ? EQUAL : how + 1;
    }
    return DNK_OK;
}

/* ---- The result ---- */

static dnk_status refuse_missing(const solver *s, dnk_error *err) {
    const dnk_dims *dims = s->graph->dims;
    dnk_buffer names = {0};
    for (size_t symbol = 0; symbol < dnk_symbol_count(dims) && names.size < sizeof err->message; symbol++) {
        if (s->states[symbol] != UNKNOWN) continue;
        dnk_buffer_printf(&names, "%s%s", names.size ? ", " : "", dnk_symbol_name(dims, symbol));
    }
    dnk_status status = names.failed ? dnk_fail_memory(err) : DNK_OK;
    const char *stranger = NULL;
    for (size_t i = 0, symbol = 0; i < s->given_count; i++) {
        const char *name = s->given[i].symbol;
        if (!s->of_output[i] && !dnk_symbol_find(dims, dnk_str_of(name), &symbol)) stranger = name;
    }
    if (names.size && s->imported != DNK_OK && s->imported != DNK_LIMIT_EXCEEDED && !s->graph->needs_constant) {
        status = dnk_fail(err, s->imported, "%s", s->import_error.message); /* No size would help. */
    } else if (names.size && stranger) {
        status = dnk_fail(err, DNK_INVALID_ARGUMENT, "the graph has no symbol '%.100s', and these have no value: %s",
                          stranger, names.data);
    } else if (names.size) {
        status = dnk_fail(err, DNK_INVALID_ARGUMENT,
                          "give --dim NAME=VALUE for enough of these sizes that the others follow: %s", names.data);
    }
    dnk_buffer_free(&names);
    return status;
}

static dnk_status list_sizes(const solver *s, dnk_arena *arena, dnk_onnx_sizes *out, dnk_error *err) {
    const size_t symbols = dnk_symbol_count(s->graph->dims);
    out->items = dnk_arena_alloc(arena, s->given_count + symbols, sizeof *out->items);
    if (!out->items) return dnk_fail_memory(err);
    for (size_t i = 0; i < s->given_count; i++) {
        if (!s->of_output[i]) out->items[out->count++] = s->given[i];
    }
    out->given_count = out->count;
    for (size_t symbol = 0; symbol < symbols; symbol++) {
        if (s->states[symbol] != DERIVED) continue;
        const char *name = dnk_arena_string(arena, dnk_str_of(dnk_symbol_name(s->graph->dims, symbol)));
        if (!name) return dnk_fail_memory(err);
        out->items[out->count++] = (dnk_onnx_size){name, s->values[symbol]};
    }
    return refuse_missing(s, err);
}

dnk_status dnk_onnx_derive_sizes(const dnk_onnx_model *model, const dnk_onnx_size *given, size_t count,
                                 dnk_arena *arena, dnk_onnx_sizes *out, dnk_error *err) {
    *out = (dnk_onnx_sizes){0};
    solver s = {.model = model, .given = given, .given_count = count};
    s.of_output = dnk_arena_alloc(arena, count, sizeof *s.of_output);
    dnk_onnx_size *scratch = dnk_arena_alloc(arena, count, sizeof *scratch);
    dnk_status status = s.of_output && scratch ? collect_frozen(&s, scratch, err) : dnk_fail_memory(err);
    if (status == DNK_OK) status = solve_all(&s, err);
    if (status == DNK_OK) status = list_sizes(&s, arena, out, err);
    free(s.equations);
    dnk_graph_destroy(s.graph);
    return status;
}
