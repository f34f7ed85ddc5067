#include "template/lexer.h"

#include <utf8proc.h>

#include "template/text.h"

static char peek(const lexer *l, size_t at) {
    return byte_at(l->m->source, at);
}

static bool spells(const lexer *l, size_t at, const char *literal) {
    return has_at(l->m->source, at, dnk_str_of(literal));
}

static token span(const lexer *l, token_kind kind, size_t from, size_t to) {
    return (token){.kind = kind, .at = from, .spelling = {l->m->source.data + from, to - from}};
}

static token consume(lexer *l, token_kind kind, size_t end) {
    const token result = span(l, kind, l->at, end);
    l->at = end;
    return result;
}

/* Outside tags */

static size_t skip_opening(const lexer *l, size_t opening) {
    return opening + 2 + is_one_of(peek(l, opening + 2), "+-");
}

/* Where the text resumes if `closing` stands at `at`, perhaps behind a sign; otherwise 0. */
static size_t skip_closing(const lexer *l, size_t at, const char *closing) {
    const bool is_output = *closing == '}';
    if (peek(l, at) == '-' && spells(l, at + 1, closing)) return dnk_tpl_skip_spaces(l->m->source, at + 3);
    if (peek(l, at) == '+' && spells(l, at + 1, closing) && !is_output) return at + 3;
    if (!spells(l, at, closing)) return 0;
    return at + 2 + (!is_output && peek(l, at + 2) == '\n'); /* trim_blocks */
}

/* Where the closing should stand if the tag at `opening` starts with `word`; otherwise 0. */
static size_t skip_lone_word(const lexer *l, size_t opening, const char *word) {
    if (!spells(l, opening, "{%")) return 0;
    const size_t at = dnk_tpl_skip_spaces(l->m->source, skip_opening(l, opening));
    return spells(l, at, word) ? dnk_tpl_skip_spaces(l->m->source, at + strlen(word)) : 0;
}

/* The text from l->at to the tag at `opening`, less the whitespace that the tag removes. */
static token text_before(const lexer *l, size_t opening) {
    token text = span(l, T_TEXT, l->at, opening);
    const size_t trimmed = dnk_tpl_skip_spaces_back(text.spelling, text.spelling.size);
    const char sign = peek(l, opening + 2);
    if (sign == '-') {
        text.spelling.size = trimmed;
    } else if (sign != '+' && is_one_of(peek(l, opening + 1), "%#")) { /* lstrip_blocks */
        size_t line = opening;
        while (line > l->at + trimmed && peek(l, line - 1) != '\n') line--;
        if (line == 0 || peek(l, line - 1) == '\n') text.spelling.size = line - l->at;
    }
    return text;
}

static token lex_raw(lexer *l) {
    for (size_t opening = l->at; opening < l->m->source.size; opening++) {
        const size_t closing = skip_lone_word(l, opening, "endraw");
        const size_t end = closing ? skip_closing(l, closing, "%}") : 0;
        if (!end) continue;
        const token text = text_before(l, opening);
        l->at = end;
        return text;
    }
    dnk_tpl_fail(l->m, "the raw block has no endraw");
}

static void skip_comment(lexer *l) {
    for (size_t at = skip_opening(l, l->at); at < l->m->source.size; at++) {
        l->at = skip_closing(l, at, "#}");
        if (l->at) return;
    }
    dnk_tpl_fail(l->m, "the comment is not closed");
}

/* A comment gives an empty T_TEXT. */
static token lex_outside(lexer *l) {
    const size_t size = l->m->source.size;
    size_t opening = l->at;
    while (opening < size && !(peek(l, opening) == '{' && is_one_of(peek(l, opening + 1), "{%#"))) opening++;
    if (opening > l->at) {
        const token text = text_before(l, opening);
        l->at = opening;
        return text;
    }
    if (opening == size) return consume(l, T_END, size);
    if (spells(l, opening, "{#")) {
        skip_comment(l);
        return consume(l, T_TEXT, l->at);
    }
    const size_t closing = skip_lone_word(l, opening, "raw");
    if (closing && (spells(l, closing, "%}") || spells(l, closing, "-%}"))) {
        l->at = peek(l, closing) == '-' ? skip_closing(l, closing, "%}") : closing + 2;
        return lex_raw(l);
    }
    l->inside = spells(l, opening, "{{") ? T_OPEN_OUTPUT : T_OPEN_TAG;
    return consume(l, l->inside, skip_opening(l, opening));
}

/* Inside tags */

/* Single underscores may stand between the digits. */
static size_t skip_digits(const lexer *l, size_t at, int base) {
    for (;; at++) {
        const size_t digit = at + (peek(l, at) == '_');
        if (dnk_tpl_digit_value(peek(l, digit)) >= base) return at;
        at = digit;
    }
}

static token lex_number(lexer *l) {
    const size_t whole = skip_digits(l, l->at, 10);
    size_t end = whole;
    if (peek(l, l->at - 1) != '.') { /* In items.0.1 both numbers are indexes. */
        if (peek(l, end) == '.' && is_ascii_digit(peek(l, end + 1))) end = skip_digits(l, end + 1, 10);
        const size_t exponent = end + 1 + is_one_of(peek(l, end + 1), "+-");
        if (is_one_of(peek(l, end), "eE") && is_ascii_digit(peek(l, exponent))) end = skip_digits(l, exponent, 10);
    }
    const bool is_float = end != whole;
    if (!is_float && peek(l, l->at) == '0') {
        end = is_one_of(peek(l, l->at + 1), "bBoOxX") ? skip_digits(l, l->at + 2, 16) : skip_digits(l, l->at, 1);
    }
    token number = consume(l, T_NUMBER, end);
    number.constant.kind = is_float ? V_FLOAT : V_INT;
    if (is_float ? !dnk_tpl_parse_float(l->m, number.spelling, &number.constant.real)
                 : !dnk_tpl_parse_int(l->m, number.spelling, 0, &number.constant.integer)) {
        dnk_tpl_fail(l->m, "'%.*s' is not a number", DNK_STR_ARG(number.spelling));
    }
    return number;
}

static int32_t read_code(lexer *l, size_t *at, int base, int fewest, int most) {
    int64_t code = 0;
    int count = 0;
    for (; count < most && dnk_tpl_digit_value(peek(l, *at)) < base; count++) {
        code = code * base + dnk_tpl_digit_value(peek(l, (*at)++));
    }
    if (count < fewest) dnk_tpl_fail(l->m, "an escape in the string has too few digits");
    if (code > 0x10FFFF || !utf8proc_codepoint_valid((int32_t)code)) {
        dnk_tpl_fail(l->m, "an escape in the string is a surrogate or lies beyond Unicode");
    }
    return (int32_t)code;
}

/* Writes what the escape stands for. *at is behind its backslash. */
static void read_escape(lexer *l, size_t *at) {
    static const char letters[] = "abfnrtv\\'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v\\'\"";
    machine *m = l->m;
    if (dnk_tpl_digit_value(peek(l, *at)) < 8) {
        dnk_tpl_write_code(m, read_code(l, at, 8, 1, 3));
        return;
    }
    const int32_t code = dnk_tpl_decode(m->source, at);
    if (code == 'N') dnk_tpl_fail(m, "the escape \\N{name} is not supported");
    if (is_one_of(code, letters)) {
        dnk_tpl_write_code(m, meanings[strchr(letters, code) - letters]);
    } else if (is_one_of(code, "xuU")) {
        const int digits = code == 'x' ? 2 : code == 'u' ? 4 : 8;
        dnk_tpl_write_code(m, read_code(l, at, 16, digits, digits));
    } else if (code >= 0x80) {
        dnk_tpl_write_code_escape(m, code); /* Jinja escapes it first, so the two backslashes pair up. */
    } else if (code != '\n') {
        put(m, "\\");
        dnk_tpl_write_code(m, code);
    }
}

value dnk_tpl_keep_string(lexer *l, value string) {
    string.owner = NULL;
    string.text.data = dnk_arena_string(l->arena, string.text);
    if (!string.text.data) dnk_tpl_fail_memory(l->m);
    return string;
}

static token lex_string(lexer *l) {
    machine *m = l->m;
    const size_t start = m->text.size;
    size_t at = l->at + 1;
    while (peek(l, at) != peek(l, l->at)) {
        if (at + 1 >= m->source.size) dnk_tpl_fail(m, "the string is not closed");
        if (peek(l, at++) == '\\') {
            read_escape(l, &at);
        } else {
            dnk_tpl_write(m, (dnk_str){m->source.data + at - 1, 1});
        }
    }
    token string = consume(l, T_STRING, at + 1);
    string.constant = dnk_tpl_keep_string(l, dnk_tpl_take(m, start));
    return string;
}

static token lex_symbol(lexer *l) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < DNK_COUNT_OF(pairs); i++) {
        if (spells(l, l->at, pairs[i])) return consume(l, T_SYMBOL, l->at + 2);
    }
    size_t end = l->at;
    const int32_t code = dnk_tpl_decode(l->m->source, &end);
    if (is_one_of(code, "([{")) l->open_brackets++;
    if (is_one_of(code, ")]}") && l->open_brackets > 0) l->open_brackets--;
    return consume(l, T_SYMBOL, end); /* The parser refuses any that is not an operator. */
}

static token lex_inside(lexer *l) {
    const dnk_str source = l->m->source;
    l->m->at = l->at = dnk_tpl_skip_spaces(source, l->at);
    if (l->at == source.size) return consume(l, T_END, l->at);
    const bool in_output = l->inside == T_OPEN_OUTPUT;
    const size_t resume = l->open_brackets == 0 ? skip_closing(l, l->at, in_output ? "}}" : "%}") : 0;
    if (resume) {
        l->inside = T_END;
        return consume(l, in_output ? T_CLOSE_OUTPUT : T_CLOSE_TAG, resume);
    }
    if (is_ascii_digit(peek(l, l->at))) return lex_number(l);
    if (is_one_of(peek(l, l->at), "'\"")) return lex_string(l);
    size_t end = l->at;
    for (size_t next = end; end < source.size && dnk_tpl_is_word(dnk_tpl_decode(source, &next));) end = next;
    return end > l->at ? consume(l, T_NAME, end) : lex_symbol(l);
}

token dnk_tpl_lex(lexer *l) {
    for (;;) {
        l->m->at = l->at;
        const token next = l->inside == T_END ? lex_outside(l) : lex_inside(l);
        if (next.kind != T_TEXT || next.spelling.size > 0) return next;
    }
}
