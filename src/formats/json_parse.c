/* Builds Jansson's trees from text. Jansson's own lexer does not notice when its buffer fails to grow: it then drops a
 * character, reads past the buffer or aborts. This accepts the same texts and gives the same trees. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/size.h"
#include "formats/json.h"

enum { MAX_DEPTH = JSON_PARSER_MAX_DEPTH };

typedef struct parser {
    const char *at;
    const char *end;
    size_t flags;
    size_t max_nesting; /* Of lists and objects. */
    bool too_deep;
    dnk_buffer texts; /* A stack: the key in each open object, then the string or number in hand. */
    dnk_error fault;  /* Empty if memory has run out instead. */
} parser;

#define REFUSE(p, ...) (dnk_error_set(&(p)->fault, __VA_ARGS__), false)

static bool take(parser *p, char c) {
    const bool found = p->at < p->end && *p->at == c;
    p->at += found;
    return found;
}

static bool take_word(parser *p, const char *word) {
    const bool found = (size_t)(p->end - p->at) >= strlen(word) && memcmp(p->at, word, strlen(word)) == 0;
    if (found) p->at += strlen(word);
    return found;
}

static void skip_blanks(parser *p) {
    while (take(p, ' ') || take(p, '\n') || take(p, '\r') || take(p, '\t')) {
    }
}

static bool expected(parser *p, const char *what) {
    if (p->at == p->end) return REFUSE(p, "expected %s, but the text ends", what);
    int size = 1;
    while (size < 20 && p->at + size < p->end && (uint8_t)p->at[size] >= ' ') size++;
    return REFUSE(p, "expected %s near '%.*s'", what, size, p->at);
}

/* ---- Strings ---- */

static bool take_hex(parser *p, int32_t *out) {
    char digits[5] = "";
    memcpy(digits, p->at, dnk_min(4, (size_t)(p->end - p->at)));
    if (strspn(digits, "0123456789abcdefABCDEF") < 4) return expected(p, "four hexadecimal digits");
    p->at += 4;
    *out = (int32_t)strtol(digits, NULL, 16);
    return true;
}

static bool take_escape(parser *p) {
    static const char names[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; names[i]; i++) {
        if (take(p, names[i])) return dnk_buffer_append(&p->texts, &meanings[i], 1);
    }
    if (!take(p, 'u')) return expected(p, "a valid escape");
    int32_t code = 0;
    int32_t low = 0;
    if (!take_hex(p, &code)) return false;
    if (code >= 0xD800 && code < 0xDC00 && take_word(p, "\\u") && !take_hex(p, &low)) return false;
    if (low >= 0xDC00 && low < 0xE000) code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    if (code >= 0xD800 && code < 0xE000) return REFUSE(p, "\\u%04X is a lone surrogate", (unsigned)code);
    uint8_t bytes[4];
    return dnk_buffer_append(&p->texts, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

/* Follows the opening quote. Appends to `texts`. */
static bool take_string(parser *p) {
    for (;;) {
        const char *start = p->at;
        while (p->at < p->end && *p->at != '"' && *p->at != '\\' && (uint8_t)*p->at >= ' ') {
            int32_t code = 0;
            const ptrdiff_t size =
                (uint8_t)*p->at < 0x80 ? 1 : utf8proc_iterate((const uint8_t *)p->at, p->end - p->at, &code);
            if (size < 0) return REFUSE(p, "the byte 0x%02X is not UTF-8", (uint8_t)*p->at);
            p->at += size;
        }
        if (!dnk_buffer_append(&p->texts, start, (size_t)(p->at - start))) return false;
        if (take(p, '"')) return true;
        if (p->at == p->end) return expected(p, "a closing quote");
        if (!take(p, '\\')) return REFUSE(p, "a string holds the control character 0x%02X", (uint8_t)*p->at);
        if (!take_escape(p)) return false;
    }
}

/* ---- Numbers ---- */

/* Appends at least one to `texts`. */
static bool take_digits(parser *p) {
    const char *start = p->at;
    while (p->at < p->end && *p->at >= '0' && *p->at <= '9') p->at++;
    return p->at > start ? dnk_buffer_append(&p->texts, start, (size_t)(p->at - start)) : expected(p, "a digit");
}

static bool take_exponent(parser *p, long long *out) {
    const size_t start = p->texts.size;
    const bool negative = !take(p, '+') && take(p, '-');
    if (!take_digits(p)) return false;
    const long long far = 1LL << 60;
    const long long size = strtoll(p->texts.data + start, NULL, 10);
    *out += (negative ? -1 : 1) * (size < far ? size : far);
    p->texts.size = start;
    return true;
}

/* 1.25e3 goes to strtod as 125e1, so the locale's decimal point does not matter. */
static bool take_number(parser *p, json_t **out) {
    const size_t start = p->texts.size;
    if (take(p, '-') && !dnk_buffer_append(&p->texts, "-", 1)) return false;
    if (!(take(p, '0') ? dnk_buffer_append(&p->texts, "0", 1) : take_digits(p))) return false;
    const char *whole_end = p->at;
    const size_t point = p->texts.size;
    if (take(p, '.') && !take_digits(p)) return false;
    long long exponent = -(long long)(p->texts.size - point);
    if ((take(p, 'e') || take(p, 'E')) && !take_exponent(p, &exponent)) return false;
    if (p->at == whole_end && !(p->flags & JSON_DECODE_INT_AS_REAL)) {
        errno = 0;
        const json_int_t integer = strtoll(p->texts.data + start, NULL, 10);
        if (errno) return REFUSE(p, "too big integer %.40s", p->texts.data + start);
        *out = json_integer(integer);
        return true;
    }
    if (!dnk_buffer_printf(&p->texts, "e%lld", exponent)) return false;
    const double real = strtod(p->texts.data + start, NULL);
    if (isinf(real)) return REFUSE(p, "real number overflow");
    *out = json_real(real);
    return true;
}

/* ---- Values ---- */

static json_t *take_value(parser *p, size_t depth);

static bool take_member(parser *p, json_t *object, size_t depth) {
    const size_t start = p->texts.size;
    skip_blanks(p);
    if (!take(p, '"')) return expected(p, "a key in double quotes");
    if (!take_string(p)) return false;
    const char *key = p->texts.data + start;
    if (strlen(key) < p->texts.size - start) return REFUSE(p, "a key holds a NUL");
    if ((p->flags & JSON_REJECT_DUPLICATES) && json_object_get(object, key)) {
        return REFUSE(p, "duplicate key '%.100s'", key);
    }
    skip_blanks(p);
    if (!take(p, ':')) return expected(p, "':'");
    if (!dnk_buffer_append(&p->texts, "", 1)) return false;
    json_t *value = take_value(p, depth);
    p->texts.size = start;
    return json_object_set_new_nocheck(object, p->texts.data + start, value) == 0;
}

static bool take_items(parser *p, json_t *container, char closer, size_t depth) {
    if (!container) return false;
    p->too_deep = depth - 1 > p->max_nesting;
    if (p->too_deep) return false;
    skip_blanks(p);
    if (take(p, closer)) return true;
    do {
        const bool taken = closer == '}' ? take_member(p, container, depth)
                                         : json_array_append_new(container, take_value(p, depth)) == 0;
        if (!taken) return false;
    } while (take(p, ','));
    return take(p, closer) || expected(p, closer == '}' ? "',' or '}'" : "',' or ']'");
}

/* *out is the caller's even after a failure. It may be NULL after a success, when memory has run out. */
static bool take_bare_value(parser *p, size_t depth, json_t **out) {
    if (depth > MAX_DEPTH) return REFUSE(p, "the nesting is over the limit of %d", MAX_DEPTH);
    if (take(p, '{')) return take_items(p, *out = json_object(), '}', depth + 1);
    if (take(p, '[')) return take_items(p, *out = json_array(), ']', depth + 1);
    if (depth == 1 && !(p->flags & JSON_DECODE_ANY)) return expected(p, "'{' or '['");
    if (take(p, '"')) {
        const size_t start = p->texts.size;
        if (!take_string(p)) return false;
        *out = json_stringn_nocheck(p->texts.data + start, p->texts.size - start);
        return true;
    }
    if (p->at < p->end && (*p->at == '-' || (*p->at >= '0' && *p->at <= '9'))) return take_number(p, out);
    if (take_word(p, "true")) {
        *out = json_true();
    } else if (take_word(p, "false")) {
        *out = json_false();
    } else if (take_word(p, "null")) {
        *out = json_null();
    }
    return *out || expected(p, "a value");
}

/* With the blanks around it. NULL on failure. */
static json_t *take_value(parser *p, size_t depth) {
    const size_t held = p->texts.size;
    json_t *value = NULL;
    skip_blanks(p);
    if (!take_bare_value(p, depth, &value)) {
        json_decref(value);
        return NULL;
    }
    p->texts.size = held;
    skip_blanks(p);
    return value;
}

static dnk_status parse(dnk_bytes text, size_t flags, size_t max_nesting, json_t **out, dnk_error *err) {
    const dnk_str source = text.size ? dnk_text_of(text) : dnk_str_of("");
    parser p = {.at = source.data, .end = source.data + source.size, .flags = flags, .max_nesting = max_nesting};
    *out = take_value(&p, 1);
    dnk_buffer_free(&p.texts);
    if (*out && (p.at == p.end || expected(&p, "the end of the text"))) return DNK_OK;
    json_decref(*out);
    *out = NULL;
    if (p.too_deep) return dnk_fail(err, DNK_LIMIT_EXCEEDED, "it is over the JSON nesting limit of %zu", max_nesting);
    if (!p.fault.message[0]) return dnk_fail_memory(err);
    size_t line = 1;
    size_t column = 1;
    for (const char *at = source.data; at < p.at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xC0) != 0x80);
    }
    return dnk_fail(err, DNK_INVALID_MODEL, "invalid JSON at line %zu, column %zu: %s", line, column, p.fault.message);
}

dnk_status dnk_json_parse(dnk_bytes text, size_t flags, json_t **out, dnk_error *err) {
    return parse(text, flags, SIZE_MAX, out, err);
}

dnk_status dnk_json_parse_limited(dnk_bytes text, size_t flags, json_t **out, dnk_error *err) {
    return parse(text, flags, DNK_JSON_MAX_NESTING, out, err);
}
