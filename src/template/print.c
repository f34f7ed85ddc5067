/* Python's str() and repr(), and MarkupSafe's escape(). */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "template/evaluate.h"
#include "template/text.h"

/* The fewest digits that read back as the same number. */
void dnk_tpl_write_float(machine *m, double real) {
    if (!isfinite(real)) {
        put(m, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char text[32];
    int decimals = 0;
    for (;; decimals++) {
        spend(m, 20);
        snprintf(text, sizeof text, "%.*e", decimals, real);
        if (decimals == 16 || strtod(text, NULL) == real) break;
    }
    const int exponent = (int)strtol(text + strcspn(text, "e") + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16) {
        put(m, text);
    } else {
        dnk_tpl_printf(m, "%.*f", decimals > exponent ? decimals - exponent : 1, real);
    }
}

void dnk_tpl_write_code_escape(machine *m, int32_t code) {
    dnk_tpl_printf(m, code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x", (unsigned)code);
}

static void write_quoted(machine *m, dnk_str text) {
    spend(m, text.size);
    const char quote = memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size) ? '"' : '\'';
    dnk_tpl_write_code(m, quote);
    for (size_t at = 0; at < text.size;) {
        const int32_t code = dnk_tpl_decode(text, &at);
        if (code == quote || code == '\\') put(m, "\\");
        if (is_one_of(code, "\n\r\t")) {
            put(m, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
        } else if (dnk_tpl_is_printable(code)) {
            dnk_tpl_write_code(m, code);
        } else {
            dnk_tpl_write_code_escape(m, code);
        }
    }
    dnk_tpl_write_code(m, quote);
}

static void write_items(machine *m, const char *opening, const value *items, size_t count, const char *closing) {
    put(m, opening);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) put(m, *closing == '}' && i % 2 ? ": " : ", ");
        dnk_tpl_write_repr(m, items[i]);
    }
    put(m, closing);
}

static void write_object(machine *m, value v) {
    switch (v.kind) {
    case V_VIEW:
        put(m, dnk_tpl_type_name(v));
        write_items(m, "([", v.items, v.count, "])");
        break;
    case V_RANGE: write_items(m, "range(", v.items, v.items[2].integer == 1 ? 2 : 3, ")"); break;
    case V_NAMESPACE: write_items(m, "<Namespace ", v.owner->values, 1, ">"); break;
    case V_MACRO:
        if (v.node->kind == N_MACRO) {
            write_items(m, "<Macro ", &v.node->constant, 1, ">");
        } else {
            put(m, "<Macro anonymous>");
        }
        break;
    case V_LOOP:
        dnk_tpl_printf(m, "<LoopContext %" PRId64, dnk_tpl_loop_attribute(m, v, dnk_str_of("index")).integer);
        dnk_tpl_printf(m, "/%zu>", dnk_tpl_length(m, v));
        break;
    default: dnk_tpl_fail(m, "printing a %s is not supported: Python would show its address", dnk_tpl_type_name(v));
    }
}

void dnk_tpl_write_repr(machine *m, value v) {
    dnk_tpl_descend(m);
    switch (v.kind) {
    case V_UNDEFINED: put(m, "Undefined"); break;
    case V_NONE: put(m, "None"); break;
    case V_BOOL: put(m, v.integer ? "True" : "False"); break;
    case V_INT: dnk_tpl_printf(m, "%" PRId64, v.integer); break;
    case V_FLOAT: dnk_tpl_write_float(m, v.real); break;
    case V_STRING:
        if (v.markup) put(m, "Markup(");
        write_quoted(m, v.text);
        if (v.markup) put(m, ")");
        break;
    case V_LIST: write_items(m, "[", v.items, v.count, "]"); break;
    case V_TUPLE: write_items(m, "(", v.items, v.count, v.count == 1 ? ",)" : ")"); break;
    case V_DICT: write_items(m, "{", v.owner ? v.owner->values : NULL, 2 * dict_count(v), "}"); break;
    default: write_object(m, v);
    }
}

void dnk_tpl_write_str(machine *m, value v) {
    if (v.kind == V_STRING) {
        dnk_tpl_write(m, v.text);
    } else if (v.kind != V_UNDEFINED) {
        dnk_tpl_write_repr(m, v);
    }
}

value dnk_tpl_str(machine *m, value v) {
    if (v.kind == V_STRING) return v;
    const size_t start = m->text.size;
    dnk_tpl_write_str(m, v);
    return dnk_tpl_take(m, start);
}

value dnk_tpl_repr(machine *m, value v, bool ascii_only) {
    const size_t start = m->text.size;
    dnk_tpl_write_repr(m, v);
    const value repr = dnk_tpl_take(m, start);
    if (repr.ascii || !ascii_only) return repr;
    for (size_t at = 0; at < repr.text.size;) {
        const int32_t code = dnk_tpl_decode(repr.text, &at);
        (code < 0x80 ? dnk_tpl_write_code : dnk_tpl_write_code_escape)(m, code);
    }
    return dnk_tpl_take(m, start);
}

value dnk_tpl_escape(machine *m, value v) {
    static const char *const entities[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
    v = dnk_tpl_str(m, v);
    for (size_t i = 0; i < DNK_COUNT_OF(entities) && !v.markup; i++) {
        v = dnk_tpl_replace(m, v, dnk_str_of(entities[i][0]), dnk_str_of(entities[i][1]), -1);
    }
    return with_markup(v, true);
}
