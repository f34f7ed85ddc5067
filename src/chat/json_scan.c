#include "chat/json_scan.h"

#include "formats/json.h"

enum {
    VALUE,
    FIRST_ITEM,
    FIRST_KEY,
    KEY,
    COLON,
    AFTER_VALUE,
    STRING,
    ESCAPE,
    HEX,
    WORD,
    MINUS,
    ZERO,
    INTEGER,
    POINT,
    FRACTION,
    EXPONENT_MARK,
    EXPONENT_SIGN,
    EXPONENT,
    WRONG
};

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static bool may_end_number(int state) {
    return state == ZERO || state == INTEGER || state == FRACTION || state == EXPONENT;
}

static int in_number(int state, char c) {
    if (c >= '0' && c <= '9') {
        if (state == MINUS) return c == '0' ? ZERO : INTEGER;
        if (state == ZERO) return WRONG;
        if (state == INTEGER) return INTEGER;
        return state == POINT || state == FRACTION ? FRACTION : EXPONENT;
    }
    if (c == '.') return state == ZERO || state == INTEGER ? POINT : WRONG;
    if (c == 'e' || c == 'E') return may_end_number(state) && state != EXPONENT ? EXPONENT_MARK : WRONG;
    return (c == '+' || c == '-') && state == EXPONENT_MARK ? EXPONENT_SIGN : WRONG;
}

static int in_string(dnk_json_scanner *s, char c) {
    if (s->state == HEX) {
        if (!is_one_of(c, "0123456789abcdefABCDEF")) return WRONG;
        return ++s->matched < 4 ? HEX : STRING;
    }
    if (s->state == ESCAPE) {
        s->matched = 0;
        if (c == 'u') return HEX;
        return is_one_of(c, "\"\\/bfnrt") ? STRING : WRONG;
    }
    if (c == '"') return s->in_key ? COLON : AFTER_VALUE;
    if (c == '\\') return ESCAPE;
    return (uint8_t)c < ' ' ? WRONG : STRING;
}

static int begin_word(dnk_json_scanner *s, const char *word) {
    memcpy(s->word, word, strlen(word) + 1);
    s->matched = 1;
    return WORD;
}

static int begin_value(dnk_json_scanner *s, char c) {
    s->in_key = false;
    switch (c) {
    case '"': return STRING;
    case '-': return MINUS;
    case 't': return begin_word(s, "true");
    case 'f': return begin_word(s, "false");
    case 'n': return begin_word(s, "null");
    case '{':
    case '[':
        if (s->depth == DNK_SCAN_NESTING) return WRONG;
        s->closers[s->depth++] = c == '{' ? '}' : ']';
        return c == '{' ? FIRST_KEY : FIRST_ITEM;
    default: return in_number(MINUS, c);
    }
}

static int between_tokens(dnk_json_scanner *s, char c) {
    if (dnk_is_blank(c)) return s->state;
    if (s->state == VALUE) return begin_value(s, c);
    if (s->state == COLON) return c == ':' ? VALUE : WRONG;
    const char closer = s->closers[s->depth - 1];
    if (c == closer && s->state != KEY) {
        s->depth--;
        return AFTER_VALUE;
    }
    if (s->state == FIRST_ITEM) return begin_value(s, c);
    if (s->state != AFTER_VALUE) {
        s->in_key = true;
        return c == '"' ? STRING : WRONG;
    }
    if (c != ',') return WRONG;
    return closer == '}' ? KEY : VALUE;
}

static int next_state(dnk_json_scanner *s, char c) {
    if (s->state <= AFTER_VALUE) return between_tokens(s, c);
    if (s->state <= HEX) return in_string(s, c);
    if (s->state != WORD) return in_number(s->state, c);
    if (c != s->word[s->matched]) return WRONG;
    return s->word[++s->matched] ? WORD : AFTER_VALUE;
}

dnk_scan dnk_json_scan(dnk_json_scanner *s, dnk_str text, bool last, size_t *at) {
    while (s->state != AFTER_VALUE || s->depth > 0) {
        if (*at == text.size && !last) return DNK_SCAN_MORE;
        const int next = *at < text.size ? next_state(s, text.data[*at]) : WRONG;
        if (next == WRONG && !may_end_number(s->state)) return DNK_SCAN_FAILED;
        s->state = next == WRONG ? AFTER_VALUE : next;
        *at += next != WRONG;
    }
    return DNK_SCAN_DONE;
}

bool dnk_json_is_value(dnk_str text) {
    dnk_json_scanner scanner = {0};
    size_t at = 0;
    return dnk_json_scan(&scanner, text, true, &at) == DNK_SCAN_DONE && at == text.size;
}

void dnk_json_quote(dnk_str text, dnk_buffer *out) {
    json_t *string = json_stringn_nocheck(text.data, text.size);
    if (!string || !dnk_json_write(string, out)) out->failed = true;
    json_decref(string);
}
