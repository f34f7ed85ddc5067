/* Filters that make or change text. */
#include "template/builtin.h"
#include "template/text.h"

static value filter_string(machine *m, const call *c) {
    return dnk_tpl_str(m, c->self);
}

static value filter_safe(machine *m, const call *c) {
    return with_markup(dnk_tpl_str(m, c->self), true);
}

static value filter_escape(machine *m, const call *c) {
    return dnk_tpl_escape(m, c->variant ? with_markup(c->self, false) : c->self);
}

static value filter_case(machine *m, const call *c) {
    return dnk_tpl_change_case(m, dnk_tpl_str(m, c->self), (letter_case)c->variant);
}

static value filter_trim(machine *m, const call *c) {
    return dnk_tpl_strip(m, dnk_tpl_str(m, c->self), c->arg[0], SIDE_BOTH);
}

static value filter_center(machine *m, const call *c) {
    return dnk_tpl_pad(m, dnk_tpl_str(m, c->self), int_or(m, c->arg[0], 80), dnk_str_of(" "), SIDE_BOTH);
}

static value filter_replace(machine *m, const call *c) {
    const value string = with_markup(dnk_tpl_str(m, c->self), false);
    const int64_t limit = is_given(c->arg[2]) ? dnk_tpl_need_int(m, c->arg[2]) : -1;
    return dnk_tpl_replace(m, string, dnk_tpl_str(m, c->arg[0]).text, dnk_tpl_str(m, c->arg[1]).text, limit);
}

static value filter_format(machine *m, const call *c) {
    const bool named = dict_count(c->arg[1]) > 0;
    if (named && c->arg[0].count > 0) dnk_tpl_fail(m, "'format' takes positional or keyword arguments, but not both");
    return dnk_tpl_percent_format(m, dnk_tpl_str(m, c->self), c->arg[named]);
}

static bool separates_words(int32_t code) {
    return dnk_tpl_is_space(code) || is_one_of(code, "-({[<");
}

/* Unlike str.title(), this starts a word only behind a separator. */
static value filter_title(machine *m, const call *c) {
    const value string = dnk_tpl_str(m, c->self);
    const size_t start = m->text.size;
    for (size_t at = 0; at < string.text.size;) {
        const size_t first = at;
        const bool in_word = !separates_words(dnk_tpl_decode(string.text, &at));
        const size_t second = at;
        for (size_t next = at;
             in_word && at < string.text.size && !separates_words(dnk_tpl_decode(string.text, &next));) {
            at = next;
        }
        spend(m, 1);
        dnk_tpl_write_in_case(m, substring(string, first, second).text, CASE_UPPER);
        dnk_tpl_write_in_case(m, substring(string, second, at).text, CASE_LOWER);
    }
    return dnk_tpl_take(m, start);
}

static value filter_indent(machine *m, const call *c) {
    dnk_tpl_need_text(m, c->self);
    value indent = or_else(c->arg[0], of_int(4));
    if (indent.kind != V_STRING) indent = dnk_tpl_arithmetic(m, OP_MULTIPLY, of_literal(" "), indent);
    if (indent.markup && !c->self.markup) dnk_tpl_fail(m, "indenting plain text with markup is not supported");
    const value lines = dnk_tpl_split_lines(m, dnk_tpl_concat(m, c->self, of_literal("\n")), false);
    const size_t start = m->text.size;
    for (size_t i = 0; i < lines.count; i++) {
        const dnk_str line = lines.items[i].text;
        if (i > 0) put(m, "\n");
        if (i == 0 ? dnk_tpl_truth(c->arg[1]) : line.size > 0 || dnk_tpl_truth(c->arg[2])) {
            dnk_tpl_write(m, indent.text);
        }
        dnk_tpl_write(m, line);
    }
    return take_like(m, start, c->self);
}

static value filter_truncate(machine *m, const call *c) {
    const int64_t length = int_or(m, c->arg[0], 255);
    const value end = or_else(c->arg[2], of_literal("..."));
    const int64_t end_length = (int64_t)dnk_tpl_length(m, end);
    const int64_t leeway = is_given(c->arg[3]) ? dnk_tpl_need_int(m, c->arg[3]) : 5;
    if (length < end_length || leeway < 0) dnk_tpl_fail(m, "the length or the leeway of 'truncate' is too small");
    if ((int64_t)dnk_tpl_length(m, c->self) - leeway <= length) return c->self;
    dnk_tpl_need_text(m, c->self);
    value kept = dnk_tpl_slice(m, c->self, of_kind(V_NONE), of_int(length - end_length), of_kind(V_NONE));
    const size_t space = dnk_tpl_truth(c->arg[1]) ? NOT_FOUND : dnk_tpl_find_last(m, kept.text, dnk_str_of(" "));
    if (space != NOT_FOUND) kept = substring(kept, 0, space);
    return dnk_tpl_arithmetic(m, OP_ADD, kept, end);
}

static value filter_wordcount(machine *m, const call *c) {
    const dnk_str text = dnk_tpl_str(m, c->self).text;
    spend(m, text.size / BYTES_DECODED_PER_STEP);
    int64_t count = 0;
    bool in_word = false;
    for (size_t at = 0; at < text.size;) {
        const bool was_in_word = in_word;
        in_word = dnk_tpl_is_word(dnk_tpl_decode(text, &at));
        count += in_word && !was_in_word;
    }
    return of_int(count);
}

static void write_url_part(machine *m, value v, bool in_query) {
    const dnk_str text = dnk_tpl_str(m, v).text;
    spend(m, text.size / BYTES_DECODED_PER_STEP);
    for (size_t i = 0; i < text.size; i++) {
        const unsigned char byte = (unsigned char)text.data[i];
        if (dnk_tpl_digit_value(byte) < 36 || is_one_of(byte, in_query ? "_.-~ " : "_.-~/")) {
            dnk_tpl_write_code(m, byte == ' ' ? '+' : byte);
        } else {
            dnk_tpl_printf(m, "%%%02X", byte);
        }
    }
}

static value filter_urlencode(machine *m, const call *c) {
    const size_t start = m->text.size;
    if (c->self.kind == V_STRING || !dnk_tpl_iterable(c->self)) {
        write_url_part(m, c->self, false);
        return dnk_tpl_take(m, start);
    }
    const value pairs = c->self.kind == V_DICT ? dnk_tpl_dict_view(m, c->self, VIEW_ITEMS) : dnk_tpl_list(m, c->self);
    spend(m, pairs.count);
    for (size_t i = 0; i < pairs.count; i++) {
        const value pair = dnk_tpl_unpack(m, pairs.items[i], 2);
        if (i > 0) put(m, "&");
        write_url_part(m, pair.items[0], true);
        put(m, "=");
        write_url_part(m, pair.items[1], true);
    }
    return dnk_tpl_take(m, start);
}

const builtin dnk_tpl_text_filters[] = {
    {"string", "", filter_string, 0},
    {"safe", "", filter_safe, 0},
    {"escape", "", filter_escape, false},
    {"e", "", filter_escape, false},
    {"forceescape", "", filter_escape, true},
    {"lower", "", filter_case, CASE_LOWER},
    {"upper", "", filter_case, CASE_UPPER},
    {"capitalize", "", filter_case, CASE_CAPITALIZE},
    {"title", "", filter_title, 0},
    {"trim", "| chars", filter_trim, 0},
    {"center", "| width", filter_center, 0},
    {"replace", "old new | count", filter_replace, 0},
    {"format", "*", filter_format, 0},
    {"indent", "| width first blank", filter_indent, 0},
    {"truncate", "| length killwords end leeway", filter_truncate, 0},
    {"wordcount", "", filter_wordcount, 0},
    {"urlencode", "", filter_urlencode, 0},
    {"wordwrap", "*", NULL, 0},
    {"striptags", "*", NULL, 0},
    {"urlize", "*", NULL, 0},
    {"xmlattr", "*", NULL, 0},
    {0},
};
