/* Values from JSON, and transformers' tojson, which is Python's json.dumps. */
#include <math.h>

#include "template/builtin.h"
#include "template/text.h"

value dnk_tpl_from_json(machine *m, const json_t *json) {
    dnk_tpl_descend(m);
    if (json_is_string(json)) return dnk_tpl_borrow((dnk_str){json_string_value(json), json_string_length(json)});
    if (json_is_integer(json)) return of_int(json_integer_value(json));
    if (json_is_real(json)) return of_float(json_real_value(json));
    if (json_is_boolean(json)) return of_bool(json_is_true(json));
    if (json_is_array(json)) {
        value list = of_kind(V_LIST);
        for (size_t i = 0; i < json_array_size(json); i++) {
            dnk_tpl_append(m, &list, dnk_tpl_from_json(m, json_array_get(json, i)));
        }
        return list;
    }
    if (!json_is_object(json)) return of_kind(V_NONE);
    value dict = of_kind(V_DICT);
    json_t *members = (json_t *)json; /* Jansson's iterators change nothing, but do not say so. */
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at)) {
        const value key = dnk_tpl_borrow((dnk_str){json_object_iter_key(at), json_object_iter_key_len(at)});
        dnk_tpl_dict_put(m, &dict, key, dnk_tpl_from_json(m, json_object_iter_value(at)));
    }
    return dict;
}

typedef struct layout {
    bool ascii_only;
    bool sort_keys;
    bool indented;
    dnk_str indent;
    dnk_str comma;
    dnk_str colon;
} layout;

static void write_escape(machine *m, int32_t code) {
    static const char named[] = "\"\\\b\f\n\r\t";
    if (is_one_of(code, named)) {
        put(m, "\\");
        dnk_tpl_write_code(m, "\"\\bfnrt"[strchr(named, code) - named]);
    } else if (code < 0x10000) {
        dnk_tpl_printf(m, "\\u%04x", (unsigned)code);
    } else {
        write_escape(m, 0xD800 + ((code - 0x10000) >> 10));
        write_escape(m, 0xDC00 + (code & 0x3FF));
    }
}

static void write_string(machine *m, const layout *style, value string) {
    spend(m, string.text.size / BYTES_DECODED_PER_STEP);
    put(m, "\"");
    size_t copied = 0;
    for (size_t at = 0; at < string.text.size;) {
        const size_t from = at;
        const int32_t code = dnk_tpl_decode(string.text, &at);
        if (code >= ' ' && code != '"' && code != '\\' && (code < 0x7F || !style->ascii_only)) continue;
        dnk_tpl_write(m, substring(string, copied, from).text);
        write_escape(m, code);
        copied = at;
    }
    dnk_tpl_write(m, substring(string, copied, string.text.size).text);
    put(m, "\"");
}

static void write_scalar(machine *m, value v) {
    if (v.kind == V_NONE || v.kind == V_BOOL) {
        put(m, v.kind == V_NONE ? "null" : v.integer ? "true" : "false");
    } else if (v.kind == V_FLOAT && !isfinite(v.real)) {
        put(m, isnan(v.real) ? "NaN" : v.real < 0 ? "-Infinity" : "Infinity");
    } else if (is_number(v)) {
        dnk_tpl_write_repr(m, v);
    } else {
        dnk_tpl_fail_type(m, "a value that JSON can hold", v);
    }
}

static void write_key(machine *m, const layout *style, value key) {
    if (key.kind == V_STRING) {
        write_string(m, style, key);
    } else {
        put(m, "\"");
        write_scalar(m, key);
        put(m, "\"");
    }
    dnk_tpl_write(m, style->colon);
}

static void break_line(machine *m, const layout *style, int level) {
    if (!style->indented) return;
    put(m, "\n");
    dnk_tpl_write_repeated(m, style->indent, level);
}

static void write_json(machine *m, const layout *style, value v, int level);

static void write_container(machine *m, const layout *style, value v, int level) {
    const bool is_dict = v.kind == V_DICT;
    value members = is_dict ? dnk_tpl_dict_view(m, v, VIEW_KEYS) : v;
    if (is_dict && style->sort_keys) members = dnk_tpl_sort(m, members, members, false);
    put(m, is_dict ? "{" : "[");
    for (size_t i = 0; i < members.count; i++) {
        if (i > 0) dnk_tpl_write(m, style->comma);
        break_line(m, style, level + 1);
        if (is_dict) write_key(m, style, members.items[i]);
        write_json(m, style, is_dict ? dnk_tpl_dict_get(m, v, members.items[i]) : members.items[i], level + 1);
    }
    if (members.count > 0) break_line(m, style, level);
    put(m, is_dict ? "}" : "]");
}

static void write_json(machine *m, const layout *style, value v, int level) {
    dnk_tpl_descend(m);
    if (v.kind == V_STRING) {
        write_string(m, style, v);
    } else if (v.kind == V_DICT || is_array(v)) {
        write_container(m, style, v, level);
    } else {
        write_scalar(m, v);
    }
}

static value filter_tojson(machine *m, const call *c) {
    const value indent = c->arg[1];
    layout style = {
        .ascii_only = dnk_tpl_truth(c->arg[0]),
        .sort_keys = dnk_tpl_truth(c->arg[3]),
        .indented = is_given(indent) && c->self.kind != V_STRING,
        .comma = dnk_str_of(is_given(indent) ? "," : ", "),
        .colon = dnk_str_of(": "),
    };
    if (style.indented) {
        style.indent =
            (indent.kind == V_STRING ? indent : dnk_tpl_arithmetic(m, OP_MULTIPLY, of_literal(" "), indent)).text;
    }
    if (is_given(c->arg[2])) {
        const value separators = dnk_tpl_unpack(m, c->arg[2], 2);
        style.comma = dnk_tpl_need_text(m, separators.items[0]);
        style.colon = dnk_tpl_need_text(m, separators.items[1]);
    }
    const size_t start = m->text.size;
    write_json(m, &style, c->self, 0);
    return dnk_tpl_take(m, start);
}

const builtin dnk_tpl_json_filters[] = {
    {"tojson", "| ensure_ascii indent separators sort_keys", filter_tojson, 0},
    {0},
};
