/* Oniguruma's Ruby syntax to PCRE2's. Only constructs known to mean the same pass through, because PCRE2 accepts many
 * of the others and reads them differently. */
#include "tokenizer/pattern.h"
#include "tokenizer/unicode.h"

#include "base/size.h"

/* Spelled out, because PCRE2's \s takes U+180E as well. */
#define SPACES "\\t-\\r \\x{85}\\x{A0}\\x{1680}\\x{2000}-\\x{200A}\\x{2028}\\x{2029}\\x{202F}\\x{205F}\\x{3000}"
#define NOT_SPACES \
    "\\x{0}-\\x{8}\\x{E}-\\x{1F}!-\\x{84}\\x{86}-\\x{9F}\\x{A1}-\\x{167F}\\x{1681}-\\x{1FFF}\\x{200B}-\\x{2027}" \
    "\\x{202A}-\\x{202E}\\x{2030}-\\x{205E}\\x{2060}-\\x{2FFF}\\x{3001}-\\x{10FFFF}"

enum { PATTERN_BYTES = 1 << 20 }; /* After translation. PCRE2 compiles far less. */

typedef struct translator {
    dnk_str source;
    size_t at;
    size_t depth; /* Character classes open at this point. */
    dnk_buffer *out;
    dnk_error *err;
} translator;

static void put(translator *t, const char *text) {
    dnk_buffer_append(t->out, text, strlen(text));
}

static char peek(const translator *t) {
    return (char)(t->at < t->source.size ? t->source.data[t->at] : 0);
}

static bool among(char c, const char *set) {
    return c != 0 && strchr(set, c) != NULL;
}

static bool take(translator *t, const char *text) {
    const size_t size = strlen(text);
    if (t->source.size - t->at < size || memcmp(t->source.data + t->at, text, size) != 0) return false;
    t->at += size;
    return true;
}

static dnk_str take_span(translator *t, const char *set, size_t most) {
    const size_t start = t->at;
    while (t->at - start < most && among(peek(t), set)) t->at++;
    return (dnk_str){t->source.data + start, t->at - start};
}

static dnk_status refuse(const translator *t, const char *what) {
    return dnk_fail(t->err, DNK_UNSUPPORTED, "%s is not supported (near byte %zu)", what, t->at);
}

/* A named set is a class of its own, or becomes part of the class around it. */
static void open_set(translator *t, bool negated) {
    if (t->depth == 0) put(t, negated ? "[^" : "[");
}

static void close_set(translator *t) {
    if (t->depth == 0) put(t, "]");
}

static void put_property(translator *t, dnk_str name) {
    dnk_buffer_printf(t->out, "\\p{%.*s}", DNK_STR_ARG(name));
    dnk_unicode_append_recent(t->out, name);
}

static void put_word_set(translator *t, bool negated) {
    static const char *const categories[] = {"L", "M", "Nd", "Nl", "Pc"};
    open_set(t, negated);
    for (size_t i = 0; i < DNK_COUNT_OF(categories); i++) put_property(t, dnk_str_of(categories[i]));
    put(t, "\\x{24B6}-\\x{24E9}\\x{1F130}-\\x{1F149}\\x{1F150}-\\x{1F169}\\x{1F170}-\\x{1F189}");
    /* Oniguruma counts Latin-1's superscripts and fractions, but only outside a class. */
    if (t->depth == 0) put(t, "\\x{B2}\\x{B3}\\x{B9}\\x{BC}-\\x{BE}");
    close_set(t);
}

static void put_boundary(translator *t, bool negated) {
    put(t, "(?(?<=");
    put_word_set(t, false);
    put(t, negated ? ")(?=" : ")(?!");
    put_word_set(t, false);
    put(t, negated ? ")|(?!" : ")|(?=");
    put_word_set(t, false);
    put(t, "))");
}

static dnk_status property(translator *t, bool negated) {
    if (!take(t, "{")) return refuse(t, "\\p without braces");
    if (take(t, "^")) negated = !negated;
    const dnk_str name = take_span(t, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_", 64);
    if (name.size == 0 || !take(t, "}")) return refuse(t, "this property name");
    const bool script = name.size > 2 && !dnk_str_is(name, "Any");
    if (script || (negated && t->depth > 0)) {
        /* Without "sc:", PCRE2 also takes the characters that a script merely shares with others. */
        dnk_buffer_printf(t->out, "\\%c{%s%.*s}", negated ? 'P' : 'p', script ? "sc:" : "", DNK_STR_ARG(name));
        return DNK_OK;
    }
    open_set(t, negated);
    put_property(t, name);
    close_set(t);
    return DNK_OK;
}

static dnk_status code_point(translator *t, char letter) {
    const bool braced = letter == 'x' && take(t, "{");
    const size_t most = braced ? 8 : letter == 'u' ? 4 : 2;
    const dnk_str digits = take_span(t, "0123456789abcdefABCDEF", most);
    if (braced ? !take(t, "}") : digits.size != most) return refuse(t, "an incomplete hexadecimal escape");
    if (most == 2 && digits.data[0] > '7') return refuse(t, "an escape for a byte above 7F");
    dnk_buffer_printf(t->out, "\\x{%.*s}", DNK_STR_ARG(digits));
    return DNK_OK;
}

static dnk_status escape(translator *t) {
    if (t->at == t->source.size) return refuse(t, "a final backslash");
    const char letter = peek(t);
    const int32_t character = dnk_unicode_next(t->source.data, &t->at);
    if (among(letter, "pP")) return property(t, letter == 'P');
    if (among(letter, "xu")) return code_point(t, letter);
    if (among(letter, "sS")) {
        open_set(t, false);
        put(t, letter == 's' ? SPACES : NOT_SPACES);
        close_set(t);
    } else if (letter == 'd' || (letter == 'D' && t->depth == 0)) {
        open_set(t, letter == 'D');
        put_property(t, dnk_str_of("Nd"));
        close_set(t);
    } else if (letter == 'w' || (letter == 'W' && t->depth == 0)) {
        put_word_set(t, letter == 'W');
    } else if (among(letter, "bB") && t->depth == 0) {
        put_boundary(t, letter == 'B');
    } else if (letter == 'v') {
        put(t, "\\x{B}");
    } else if (among(letter, "tnrfae") || (among(letter, "AzZ") && t->depth == 0)) {
        dnk_buffer_printf(t->out, "\\%c", letter);
    } else if ((letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z')) {
        return dnk_fail(t->err, DNK_UNSUPPORTED, "the escape \\%c is not supported here (near byte %zu)", letter,
                        t->at);
    } else {
        dnk_buffer_printf(t->out, "\\x{%X}", (unsigned)character);
    }
    return DNK_OK;
}

/* A class inside a class is a union, so its members join the outer one's. */
static dnk_status open_class(translator *t) {
    const bool negated = take(t, "^");
    if (t->depth > 0 && negated) return refuse(t, "a negated class inside a class");
    if (t->depth > 0 && peek(t) == ':') return refuse(t, "a POSIX bracket");
    open_set(t, negated);
    t->depth++;
    /* PCRE2 would read these as a range, the end of the class or a POSIX bracket. */
    if (among(peek(t), "-]:.=")) dnk_buffer_printf(t->out, "\\%c", t->source.data[t->at++]);
    return DNK_OK;
}

static dnk_status open_group(translator *t) {
    static const char *const same[] = {"?:", "?=", "?!", "?<=", "?<!", "?>", "?i:", "?-i:"};
    const bool first = t->at == 1;
    put(t, "(");
    for (size_t i = 0; i < DNK_COUNT_OF(same); i++) {
        if (!take(t, same[i])) continue;
        put(t, same[i]);
        return DNK_OK;
    }
    if (first && take(t, "?i)")) {
        put(t, "?i)");
    } else if (among(peek(t), "?*")) {
        return refuse(t, "this kind of group");
    } else {
        put(t, "?:");
    }
    return DNK_OK;
}

static dnk_status interval(translator *t) {
    const size_t start = t->at;
    const dnk_str least = take_span(t, "0123456789", 16);
    const bool comma = take(t, ",");
    const dnk_str most = take_span(t, "0123456789", 16);
    if (least.size + most.size == 0 || !take(t, "}")) {
        t->at = start;
        put(t, "\\{");
        return DNK_OK;
    }
    /* Oniguruma repeats the whole interval, where PCRE2 would make it possessive or lazy. */
    if (peek(t) == '+' || (peek(t) == '?' && !comma)) return refuse(t, "a repeat right after an interval");
    dnk_buffer_printf(t->out, "{%s%.*s%s%.*s}", least.size ? "" : "0", DNK_STR_ARG(least), comma ? "," : "",
                      DNK_STR_ARG(most));
    return DNK_OK;
}

static dnk_status element(translator *t) {
    if (take(t, "\\")) return escape(t);
    if (take(t, "[")) return open_class(t);
    if (t->depth == 0 && take(t, "(")) return open_group(t);
    if (t->depth == 0 && take(t, "{")) return interval(t);
    if (t->depth > 0 && take(t, "&&")) return refuse(t, "&& in a class");
    if (t->depth > 0 && take(t, "]")) {
        t->depth--;
        close_set(t);
        return DNK_OK;
    }
    const char c = t->source.data[t->at++];
    if (t->depth > 0 && c == '-' && peek(t) == ']') put(t, "\\");
    dnk_buffer_append(t->out, &c, 1);
    return DNK_OK;
}

dnk_status dnk_pattern_translate(dnk_str source, dnk_buffer *out, dnk_error *err) {
    translator t = {.source = source, .out = out, .err = err};
    while (t.at < source.size) {
        DNK_TRY(element(&t));
        if (out->size > PATTERN_BYTES) return refuse(&t, "a pattern this long");
    }
    return out->failed ? dnk_fail_memory(err) : DNK_OK;
}
