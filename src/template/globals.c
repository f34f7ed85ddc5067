/* The functions that every template can call, and the objects they make. */
#include <time.h>

#include "template/builtin.h"
#include "template/evaluate.h"
#include "template/text.h"

enum { CYCLER_ITEMS, CYCLER_POSITION };
enum { JOINER_SEPARATOR, JOINER_CALLED };

static value make_range(machine *m, const call *c) {
    const int64_t first = dnk_tpl_need_int(m, c->arg[0]);
    if (c->arg[1].kind == V_ABSENT) return dnk_tpl_range(m, 0, first, 1);
    return dnk_tpl_range(m, first, dnk_tpl_need_int(m, c->arg[1]), int_or(m, c->arg[2], 1));
}

/* From a dict or from pairs. */
static void update(machine *m, value *dict, value source) {
    dnk_tpl_need_defined(m, source);
    if (source.kind == V_DICT) source = dnk_tpl_dict_view(m, source, VIEW_ITEMS);
    value item;
    for (int64_t at = 0; dnk_tpl_next(m, source, &at, &item);) {
        const value pair = dnk_tpl_unpack(m, item, 2);
        dnk_tpl_dict_put(m, dict, pair.items[0], pair.items[1]);
    }
}

static value make_dict(machine *m, const call *c) {
    if (c->arg[0].count > 1) dnk_tpl_fail(m, "expected at most one positional argument");
    value dict = of_kind(V_DICT);
    if (c->arg[0].count == 1) update(m, &dict, c->arg[0].items[0]);
    update(m, &dict, c->arg[1]);
    return dict;
}

static value make_namespace(machine *m, const call *c) {
    const value fields = make_dict(m, c);
    const value space = dnk_tpl_array(m, V_NAMESPACE, (value[]){of_kind(V_DICT)}, 1);
    for (size_t i = 0; i < dict_count(fields); i++) {
        dnk_tpl_set_field(m, space, dict_key(fields, i), dict_value(fields, i));
    }
    return space;
}

static value make_cycler(machine *m, const call *c) {
    if (c->arg[0].count == 0 || dict_count(c->arg[1]) > 0) dnk_tpl_fail(m, "cycler() takes one or more items");
    return dnk_tpl_array(m, V_CYCLER, (value[]){c->arg[0], of_int(0)}, 2);
}

static value cycler_next(machine *m, const call *c) {
    (void)m;
    value *state = c->self.owner->values;
    const int64_t position = state[CYCLER_POSITION].integer;
    state[CYCLER_POSITION].integer = (position + 1) % (int64_t)state[CYCLER_ITEMS].count;
    return state[CYCLER_ITEMS].items[position];
}

static value cycler_reset(machine *m, const call *c) {
    (void)m;
    c->self.owner->values[CYCLER_POSITION] = of_int(0);
    return of_kind(V_NONE);
}

static value make_joiner(machine *m, const call *c) {
    return dnk_tpl_array(m, V_JOINER, (value[]){or_else(c->arg[0], of_literal(", ")), of_bool(false)}, 2);
}

static value joiner_call(machine *m, const call *c) {
    (void)m;
    value *state = c->self.owner->values;
    const bool called = state[JOINER_CALLED].integer;
    state[JOINER_CALLED] = of_bool(true);
    return called ? state[JOINER_SEPARATOR] : of_literal("");
}

/* The message is for whoever wrote the conversation, so it carries no position. */
static value raise_exception(machine *m, const call *c) {
    const dnk_str message = dnk_tpl_str(m, c->arg[0]).text;
    dnk_error_set(m->err, "%.*s", (int)message.size, message.data);
    dnk_tpl_stop(m, DNK_TEMPLATE_ERROR);
}

static void write_time_field(machine *m, dnk_str directive, const struct timespec *now, const struct tm *local) {
    if (dnk_str_is(directive, "%f")) {
        dnk_tpl_printf(m, "%06ld", now->tv_nsec / 1000);
    } else if (!dnk_str_is(directive, "%z") && !dnk_str_is(directive, "%Z")) { /* datetime.now() has no zone. */
        char format[8] = {0};
        char text[128];
        memcpy(format, directive.data, directive.size);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
        dnk_tpl_write(m, (dnk_str){text, strftime(text, sizeof text, format, local)});
#pragma GCC diagnostic pop
    }
}

static value strftime_now(machine *m, const call *c) {
    const dnk_str format = dnk_tpl_need_text(m, c->arg[0]);
    struct timespec now;
    struct tm local;
    if (clock_gettime(CLOCK_REALTIME, &now) != 0 || !localtime_r(&now.tv_sec, &local)) {
        dnk_tpl_fail(m, "cannot read the clock");
    }
    spend(m, format.size);
    const size_t start = m->text.size;
    for (size_t at = 0; at < format.size;) {
        dnk_str piece = {format.data + at, 1};
        if (*piece.data == '%') {
            while (piece.size < 4 && is_one_of(byte_at(format, at + piece.size), "-_0^#EO")) piece.size++;
            if (is_ascii_digit(byte_at(format, at + piece.size))) {
                dnk_tpl_fail(m, "widths in strftime_now are not supported");
            }
            piece.size = dnk_min(piece.size + 1, format.size - at);
            write_time_field(m, piece, &now, &local);
        } else {
            dnk_tpl_write(m, piece);
        }
        at += piece.size;
    }
    return dnk_tpl_take(m, start);
}

const builtin dnk_tpl_globals[] = {
    {"range", "_ | _ _", make_range, 0},
    {"dict", "*", make_dict, 0},
    {"namespace", "*", make_namespace, 0},
    {"cycler", "*", make_cycler, 0},
    {"joiner", "| sep", make_joiner, 0},
    {"raise_exception", "message", raise_exception, 0},
    {"strftime_now", "format", strftime_now, 0},
    {"lipsum", "*", NULL, 0},
    {0},
};

const builtin dnk_tpl_cycler_methods[] = {
    {"next", "", cycler_next, 0},
    {"reset", "", cycler_reset, 0},
    {0},
};

const builtin dnk_tpl_joiner_call = {"joiner", "", joiner_call, 0};
