/* Python's two notations for formatting: `pattern % operands` and pattern.format(...). */
#include "template/field.h"
#include "template/text.h"

typedef struct formatter {
    machine *m;
    value pattern;
    size_t at;
    value positional; /* A tuple. */
    value keywords;
    size_t used;   /* Positional arguments taken in their order. */
    bool numbered; /* Whether a field has named one by its number. */
} formatter;

static char current(const formatter *f) {
    return byte_at(f->pattern.text, f->at);
}

/* Moves past the current character and returns it, if it is one of these; otherwise 0. */
static char accept(formatter *f, const char *choices) {
    if (!is_one_of(current(f), choices)) return '\0';
    return f->pattern.text.data[f->at++];
}

static value read_until(formatter *f, const char *stops) {
    const size_t from = f->at;
    while (f->at < f->pattern.text.size && !is_one_of(current(f), stops)) f->at++;
    return with_markup(substring(f->pattern, from, f->at), false);
}

static void expect(formatter *f, const char *closing) {
    if (!accept(f, closing)) dnk_tpl_fail(f->m, "the format lacks a '%s'", closing);
}

/* -1 if there are no digits. */
static int64_t read_count(formatter *f) {
    int64_t count = -1;
    for (; is_ascii_digit(current(f)); f->at++) {
        count = (count < 0 ? 0 : count * 10) + current(f) - '0';
        if (count > MAX_OUTPUT_BYTES) dnk_tpl_exceed(f->m, "a number in a format", MAX_OUTPUT_BYTES, "");
    }
    return count;
}

static value positional_at(formatter *f, size_t index) {
    if (index >= f->positional.count) dnk_tpl_fail(f->m, "too few arguments for the format");
    return f->positional.items[index];
}

static value named(formatter *f, value name) {
    if (f->keywords.kind != V_DICT) dnk_tpl_fail_type(f->m, "a dict for the format", f->keywords);
    const value found = dnk_tpl_dict_get(f->m, f->keywords, name);
    if (found.kind == V_ABSENT) dnk_tpl_fail(f->m, "the format has no argument '%.*s'", DNK_STR_ARG(name.text));
    return found;
}

static value convert(machine *m, value v, char conversion) {
    return conversion == 's' ? dnk_tpl_str(m, v) : dnk_tpl_repr(m, v, conversion == 'a');
}

/* % */

static int64_t read_percent_count(formatter *f) {
    if (!accept(f, "*")) return read_count(f);
    const int64_t count = dnk_tpl_need_int(f->m, positional_at(f, f->used++));
    if (count < 0) dnk_tpl_fail(f->m, "a negative width or precision is not supported");
    return count;
}

static field read_percent_field(formatter *f) {
    field spec = {.fill = dnk_str_of(" "), .align = '>', .precision = -1};
    for (char flag = accept(f, "-+ #0"); flag; flag = accept(f, "-+ #0")) {
        if (flag == '-') spec.align = '<';
        if (flag == '0' && spec.align != '<') spec.align = '=';
        if (flag == '+' || (flag == ' ' && !spec.sign)) spec.sign = flag;
        if (flag == '#') spec.alternate = true;
    }
    spec.width = read_percent_count(f);
    if (accept(f, ".")) spec.precision = is_one_of(current(f), "*0123456789") ? read_percent_count(f) : 0;
    accept(f, "hlL");
    spec.type = accept(f, "sracdiuoxXeEfFgG");
    if (!spec.type) dnk_tpl_fail(f->m, "the format has an unknown conversion after a %%");
    if (is_one_of(spec.type, "iu")) spec.type = 'd';
    if (is_one_of(spec.type, "srac")) {
        spec.sign = '\0';
        spec.alternate = false;
        if (spec.align == '=') spec.align = '>';
    }
    if (spec.align == '=') spec.fill = dnk_str_of("0");
    return spec;
}

static void write_percent_field(formatter *f) {
    machine *m = f->m;
    value v = of_kind(V_ABSENT);
    if (accept(f, "(")) {
        v = named(f, read_until(f, ")"));
        expect(f, ")");
        f->used = f->positional.count;
    }
    field spec = read_percent_field(f);
    if (v.kind == V_ABSENT) v = positional_at(f, f->used++);
    if (is_one_of(spec.type, "sra")) {
        v = convert(m, v, spec.type);
        if (f->pattern.markup) v = dnk_tpl_escape(m, v);
        spec.type = 's';
    } else if (spec.type == 'c' && v.kind == V_STRING && dnk_tpl_count_characters(m, v) == 1) {
        spec.type = 's';
    } else if (spec.type == 'd' && v.kind == V_FLOAT) {
        v = of_int(dnk_tpl_truncate(m, v.real));
    }
    dnk_tpl_write_field(m, &spec, v);
}

value dnk_tpl_percent_format(machine *m, value pattern, value operands) {
    spend(m, pattern.text.size / BYTES_DECODED_PER_STEP);
    formatter f = {.m = m, .pattern = pattern, .positional = operands, .keywords = operands};
    if (operands.kind != V_TUPLE) f.positional = dnk_tpl_array(m, V_TUPLE, &operands, 1);
    const size_t start = m->text.size;
    for (dnk_tpl_write(m, read_until(&f, "%").text); accept(&f, "%"); dnk_tpl_write(m, read_until(&f, "%").text)) {
        if (accept(&f, "%")) {
            put(m, "%");
        } else {
            write_percent_field(&f);
        }
    }
    /* Python takes anything with [] for a mapping, which need not be used. */
    const bool may_be_unused =
        operands.kind == V_DICT || operands.kind == V_LIST || operands.kind == V_RANGE || operands.kind == V_UNDEFINED;
    if (f.used < f.positional.count && !may_be_unused) dnk_tpl_fail(m, "too many arguments for the format");
    return take_like(m, start, pattern);
}

/* {} */

static value read_key(formatter *f, const char *stops) {
    const value key = read_until(f, stops);
    formatter digits = {.m = f->m, .pattern = key};
    const int64_t index = read_count(&digits);
    return index >= 0 && digits.at == key.text.size ? of_int(index) : key;
}

static value read_argument(formatter *f) {
    const value key = read_key(f, ".[!:{}");
    f->numbered = f->numbered || key.kind == V_INT;
    value v = key.kind == V_INT   ? positional_at(f, (size_t)key.integer)
              : key.text.size > 0 ? named(f, key)
                                  : positional_at(f, f->used++);
    if (f->numbered && f->used > 0) dnk_tpl_fail(f->m, "the format mixes numbered and unnumbered fields");
    for (char opening = accept(f, ".["); opening; opening = accept(f, ".[")) {
        if (opening == '.') {
            v = dnk_tpl_get_attribute(f->m, v, read_until(f, ".[!:{}"));
        } else {
            v = dnk_tpl_get_item(f->m, v, read_key(f, "]"));
            expect(f, "]");
        }
    }
    return v;
}

static field parse_brace_spec(machine *m, value text, value v) {
    spend(m, text.text.size / BYTES_DECODED_PER_STEP);
    formatter f = {.m = m, .pattern = text};
    field spec = {.precision = -1};
    size_t second = 0;
    dnk_tpl_decode(text.text, &second);
    if (is_one_of(byte_at(text.text, second), "<>^=")) spec.fill = substring(text, 0, f.at = second).text;
    spec.align = accept(&f, "<>^=");
    spec.sign = accept(&f, "+- ");
    if (spec.sign == '-' && is_number(v)) spec.sign = '\0';
    spec.alternate = accept(&f, "#");
    const bool zeros = spec.fill.size == 0 && accept(&f, "0");
    if (spec.fill.size == 0) spec.fill = dnk_str_of(zeros ? "0" : " ");
    if (zeros && !spec.align && is_number(v)) spec.align = '=';
    spec.width = read_count(&f);
    spec.grouping = accept(&f, ",_");
    const bool has_precision = accept(&f, ".");
    if (has_precision) spec.precision = read_count(&f);
    spec.type = accept(&f, "sbcdoxXneEfFgG%");
    const bool integral = is_integer(v) && !is_one_of(spec.type, "eEfFgG%");
    if (f.at < text.text.size || (has_precision && (spec.precision < 0 || integral)) ||
        (spec.grouping && is_one_of(spec.type, spec.grouping == ',' ? "bcoxXn" : "cn"))) {
        dnk_tpl_fail(m, "the format '%.*s' is invalid or not supported", DNK_STR_ARG(text.text));
    }
    return spec;
}

/* From behind the opening brace. A field's specification may itself hold fields, one level deep. */
static value format_brace_field(formatter *f, bool nested) {
    machine *m = f->m;
    value v = read_argument(f);
    if (accept(f, "!")) {
        const char conversion = accept(f, "sra");
        if (!conversion) dnk_tpl_fail(m, "the format has an unknown conversion after a !");
        v = with_markup(convert(m, v, conversion), false);
    }
    const size_t start = m->text.size;
    for (bool more = accept(f, ":"); more;) {
        dnk_tpl_write(m, read_until(f, "{}").text);
        more = !nested && accept(f, "{");
        if (more) dnk_tpl_write(m, format_brace_field(f, true).text);
    }
    expect(f, "}");
    const value text = dnk_tpl_take(m, start);
    if (text.text.size == 0) return dnk_tpl_str(m, v);
    const field spec = parse_brace_spec(m, text, v);
    dnk_tpl_write_field(m, &spec, v);
    return dnk_tpl_take(m, start);
}

value dnk_tpl_brace_format(machine *m, value pattern, value positional, value keywords) {
    spend(m, pattern.text.size / BYTES_DECODED_PER_STEP);
    formatter f = {.m = m, .pattern = pattern, .positional = positional, .keywords = keywords};
    const size_t start = m->text.size;
    for (;;) {
        dnk_tpl_write(m, read_until(&f, "{}").text);
        const char brace[] = {accept(&f, "{}"), '\0'};
        if (!*brace) return take_like(m, start, pattern);
        if (accept(&f, brace)) {
            put(m, brace);
            continue;
        }
        if (*brace == '}') dnk_tpl_fail(m, "the format has a single '}'");
        const value text = format_brace_field(&f, false);
        dnk_tpl_write(m, (pattern.markup ? dnk_tpl_escape(m, text) : text).text);
    }
}
