/* Dimensions as text. Operators bind as in Python:
 *
 *     sum     = product {("+" | "-") product}
 *     product = factor {("*" | "//") factor}
 *     factor  = number | name | "-" factor | "(" sum ")" | ("min" | "max") "(" sum "," sum ")" */
#include <inttypes.h>
#include <utf8proc.h>

#include "graph/polynomial.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Not by <ctype.h>, whose answers depend on the locale. */
static size_t identifier_length(dnk_str text) {
    size_t length = 0;
    for (; length < text.size; length++) {
        const char c = text.data[length];
        if (!(c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (length > 0 && is_digit(c)))) break;
    }
    return length;
}

/* ---- Printing ---- */

void dnk_name_print(dnk_str name, dnk_buffer *out) {
    if (name.size > 0 && identifier_length(name) == name.size) {
        dnk_buffer_append(out, name.data, name.size);
        return;
    }
    dnk_buffer_printf(out, "\"");
    for (size_t at = 0; at < name.size;) {
        const uint8_t *bytes = (const uint8_t *)name.data + at;
        int32_t point = 0;
        const utf8proc_ssize_t length = utf8proc_iterate(bytes, (utf8proc_ssize_t)(name.size - at), &point);
        if (length < 1 || utf8proc_category(point) == UTF8PROC_CATEGORY_CC) {
            dnk_buffer_printf(out, "\\x%02x", *bytes);
            at++;
        } else {
            if (point == '"' || point == '\\') dnk_buffer_append(out, "\\", 1);
            dnk_buffer_append(out, bytes, (size_t)length);
            at += (size_t)length;
        }
    }
    dnk_buffer_printf(out, "\"");
}

static void print_operand(const dnk_dims *dims, const dnk_dim *dim, dnk_buffer *out) {
    const bool bracketed = dim->kind == DNK_DIM_SUM || dim->kind == DNK_DIM_DIV;
    if (bracketed) dnk_buffer_printf(out, "(");
    dnk_dim_print(dims, dim, out);
    if (bracketed) dnk_buffer_printf(out, ")");
}

static void print_term(const dnk_dims *dims, const dnk_term *term, bool leading, dnk_buffer *out) {
    int64_t coefficient = term->coefficient;
    if (!leading) {
        const bool subtract = coefficient < 0 && coefficient != INT64_MIN;
        dnk_buffer_printf(out, " %c ", subtract ? '-' : '+');
        if (subtract) coefficient = -coefficient;
    }
    if (coefficient == 1 && term->degree == 1) {
        dnk_dim_print(dims, term->factors[0], out);
        return;
    }
    if (term->degree == 0 || (coefficient != 1 && coefficient != -1)) {
        dnk_buffer_printf(out, "%" PRId64 "%s", coefficient, term->degree > 0 ? "*" : "");
    } else if (coefficient == -1) {
        dnk_buffer_printf(out, "-");
    }
    for (size_t i = 0; i < term->degree; i++) {
        if (i > 0) dnk_buffer_printf(out, "*");
        print_operand(dims, term->factors[i], out);
    }
}

/* Starts with a positive term, if there is one: "100 - start". */
static void print_sum(const dnk_dims *dims, const dnk_dim *sum, dnk_buffer *out) {
    size_t lead = 0;
    while (lead < sum->count && sum->terms[lead].coefficient < 0) lead++;
    if (lead == sum->count) lead = 0;
    print_term(dims, &sum->terms[lead], true, out);
    for (size_t t = 0; t < sum->count; t++) {
        if (t != lead) print_term(dims, &sum->terms[t], false, out);
    }
}

void dnk_dim_print(const dnk_dims *dims, const dnk_dim *dim, dnk_buffer *out) {
    switch (dim->kind) {
    case DNK_DIM_CONSTANT: dnk_buffer_printf(out, "%" PRId64, dim->value); break;
    case DNK_DIM_SYMBOL: dnk_name_print(dnk_str_of(dnk_symbol_name(dims, (size_t)dim->value)), out); break;
    case DNK_DIM_SUM: print_sum(dims, dim, out); break;
    case DNK_DIM_DIV:
        print_operand(dims, dim->left, out);
        dnk_buffer_printf(out, "//");
        print_operand(dims, dim->right, out);
        break;
    case DNK_DIM_MIN:
    case DNK_DIM_MAX:
        dnk_buffer_printf(out, "%s(", dim->kind == DNK_DIM_MIN ? "min" : "max");
        dnk_dim_print(dims, dim->left, out);
        dnk_buffer_printf(out, ", ");
        dnk_dim_print(dims, dim->right, out);
        dnk_buffer_printf(out, ")");
        break;
    }
}

dnk_dim_text dnk_dim_text_take(dnk_buffer *text) {
    static const char ellipsis[] = "...";
    dnk_dim_text shown = {{0}};
    const dnk_str whole = dnk_buffer_str(text);
    size_t kept = whole.size;
    if (text->failed || kept >= sizeof shown.text) {
        if (kept > sizeof shown.text - sizeof ellipsis) kept = sizeof shown.text - sizeof ellipsis;
        while (kept > 0 && (whole.data[kept] & 0xC0) == 0x80) kept--; /* Not inside a character. */
        memcpy(shown.text + kept, ellipsis, sizeof ellipsis);
    }
    memcpy(shown.text, whole.data, kept);
    dnk_buffer_free(text);
    return shown;
}

dnk_dim_text dnk_dim_show(const dnk_dims *dims, const dnk_dim *dim) {
    dnk_buffer text = {0};
    dnk_dim_print(dims, dim, &text);
    return dnk_dim_text_take(&text);
}

/* ---- Parsing ---- */

/* Room for the brackets and signs in the text of any expression within the table's limits. */
enum { MAX_NESTING = 4 * DNK_MAX_DIM_DEPTH, MAX_FACTORS = 4 * DNK_MAX_DIM_SIZE };

typedef struct parser {
    dnk_dims *dims;
    dnk_str text;
    size_t at;
    size_t nesting;
    size_t factors;
    dnk_buffer name; /* The last quoted name, decoded. */
    dnk_error *err;
} parser;

static dnk_status parse_sum(parser *p, const dnk_dim **out);
static dnk_status parse_factor(parser *p, const dnk_dim **out);

static dnk_status fail_expected(const parser *p, const char *what) {
    return dnk_fail(p->err, DNK_INVALID_MODEL, "expected %s at byte %zu", what, p->at);
}

/* NUL past the end. */
static char peek(const parser *p, size_t ahead) {
    if (p->text.size - p->at <= ahead) return '\0';
    return p->text.data[p->at + ahead];
}

static void skip_spaces(parser *p) {
    while (peek(p, 0) == ' ') p->at++;
}

static bool accept(parser *p, const char *token) {
    skip_spaces(p);
    size_t length = 0;
    for (; token[length]; length++) {
        if (peek(p, length) != token[length]) return false;
    }
    p->at += length;
    return true;
}

static dnk_status parse_number(parser *p, const dnk_dim **out) {
    const int sign = accept(p, "-") ? -1 : 1;
    int64_t value = 0;
    for (; is_digit(peek(p, 0)); p->at++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, sign * (peek(p, 0) - '0'), &value)) {
            return fail_expected(p, "a number that fits 64 bits");
        }
    }
    *out = dnk_dim_constant(p->dims, value);
    return DNK_OK;
}

static int hex_value(char c) {
    if (is_digit(c)) return c - '0';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* After the opening quote. */
static dnk_status parse_quoted(parser *p) {
    p->name.size = 0;
    while (peek(p, 0) != '"') {
        char c = peek(p, 0);
        if (c == '\0') return fail_expected(p, "a closing quote");
        if (c != '\\') {
            p->at++;
        } else if (peek(p, 1) == '"' || peek(p, 1) == '\\') {
            c = peek(p, 1);
            p->at += 2;
        } else if (peek(p, 1) == 'x' && hex_value(peek(p, 2)) >= 0 && hex_value(peek(p, 3)) >= 0) {
            c = (char)(hex_value(peek(p, 2)) * 16 + hex_value(peek(p, 3)));
            p->at += 4;
        } else {
            return fail_expected(p, "a valid escape");
        }
        if (!dnk_buffer_append(&p->name, &c, 1)) return dnk_fail_memory(p->err);
    }
    p->at++;
    return DNK_OK;
}

static dnk_status find_symbol(const parser *p, dnk_str name, const dnk_dim **out) {
    size_t symbol = 0;
    if (!dnk_symbol_find(p->dims, name, &symbol)) {
        return dnk_fail(p->err, DNK_INVALID_MODEL, "unknown symbol '%.*s'", DNK_STR_ARG(name));
    }
    *out = dnk_symbol_dim(p->dims, symbol);
    return DNK_OK;
}

static dnk_status parse_sum_before(parser *p, const char *token, const dnk_dim **out) {
    DNK_TRY(parse_sum(p, out));
    return accept(p, token) ? DNK_OK : fail_expected(p, *token == ',' ? "a comma" : "a closing bracket");
}

static dnk_status parse_word(parser *p, const dnk_dim **out) {
    dnk_str word = {p->text.data + p->at, p->text.size - p->at};
    word.size = identifier_length(word);
    if (word.size == 0) return fail_expected(p, "a number or a name");
    p->at += word.size;
    const bool is_min = dnk_str_is(word, "min");
    if (!(is_min || dnk_str_is(word, "max")) || !accept(p, "(")) return find_symbol(p, word, out);
    const dnk_dim *right = NULL;
    DNK_TRY(parse_sum_before(p, ",", out));
    DNK_TRY(parse_sum_before(p, ")", &right));
    *out = is_min ? dnk_dim_min(p->dims, *out, right) : dnk_dim_max(p->dims, *out, right);
    return DNK_OK;
}

static dnk_status parse_any_factor(parser *p, const dnk_dim **out) {
    skip_spaces(p);
    if (is_digit(peek(p, peek(p, 0) == '-'))) return parse_number(p, out);
    if (accept(p, "(")) return parse_sum_before(p, ")", out);
    if (accept(p, "-")) {
        DNK_TRY(parse_factor(p, out));
        *out = dnk_dim_sub(p->dims, dnk_dim_constant(p->dims, 0), *out);
        return DNK_OK;
    }
    if (!accept(p, "\"")) return parse_word(p, out);
    DNK_TRY(parse_quoted(p));
    return find_symbol(p, dnk_buffer_str(&p->name), out);
}

static dnk_status parse_factor(parser *p, const dnk_dim **out) {
    if (++p->nesting > MAX_NESTING) {
        return dnk_fail(p->err, DNK_LIMIT_EXCEEDED, "it is past the limit of %d levels of brackets", MAX_NESTING);
    }
    if (++p->factors > MAX_FACTORS) {
        return dnk_fail(p->err, DNK_LIMIT_EXCEEDED, "it is past the limit of %d operands", MAX_FACTORS);
    }
    DNK_TRY(parse_any_factor(p, out));
    p->nesting--;
    return DNK_OK;
}

static dnk_status parse_product(parser *p, const dnk_dim **out) {
    DNK_TRY(parse_factor(p, out));
    for (bool times = false; (times = accept(p, "*")) || accept(p, "//");) {
        const dnk_dim *right = NULL;
        DNK_TRY(parse_factor(p, &right));
        *out = times ? dnk_dim_mul(p->dims, *out, right) : dnk_dim_div(p->dims, *out, right);
    }
    return DNK_OK;
}

static dnk_status parse_sum(parser *p, const dnk_dim **out) {
    DNK_TRY(parse_product(p, out));
    for (bool plus = false; (plus = accept(p, "+")) || accept(p, "-");) {
        const dnk_dim *right = NULL;
        DNK_TRY(parse_product(p, &right));
        *out = plus ? dnk_dim_add(p->dims, *out, right) : dnk_dim_sub(p->dims, *out, right);
    }
    return DNK_OK;
}

dnk_status dnk_dim_parse(dnk_dims *dims, dnk_str text, const dnk_dim **out, dnk_error *err) {
    parser p = {.dims = dims, .text = text.size > 0 ? text : dnk_str_of(""), .err = err};
    dnk_status status = parse_sum(&p, out);
    if (status == DNK_OK && p.at < p.text.size) status = fail_expected(&p, "an operator");
    if (status == DNK_OK) status = dnk_dims_status(dims, err);
    if (status != DNK_OK) *out = NULL;
    dnk_buffer_free(&p.name);
    return dnk_annotate(err, status, "dimension '%.*s'", DNK_STR_ARG(p.text));
}
