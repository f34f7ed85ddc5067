#include "chat/call_reader.h"

#include "chat/markers.h"
#include "formats/json.h"

enum { OPEN, CALL, CALLED, AFTER_CALL, BETWEEN, CLOSE };

static const char BLANKS[] = " \n";

static dnk_str first_literal(const char *pattern) {
    for (pattern += strspn(pattern, BLANKS); pattern[0] == '%' && pattern[1] == ')';) pattern += 2;
    size_t size = strcspn(pattern, "% \n");
    if (size > 1 && (*pattern == ']' || *pattern == '>')) size = 1; /* White space may follow these too. */
    return (dnk_str){pattern, size};
}

static dnk_str step_text(const dnk_call_reader *r, dnk_str text) {
    return (dnk_str){text.data + r->start, r->at - r->start};
}

static bool starts_a_name(const dnk_tools *tools, dnk_str text) {
    for (size_t i = 0; i < tools->count; i++) {
        if (dnk_marker_at(tools->items[i].name, 0, text, true) == DNK_SCAN_DONE) return true;
    }
    return false;
}

static dnk_scan read_name(dnk_call_reader *r, dnk_str text, bool last) {
    while (r->at < text.size && starts_a_name(r->tools, (dnk_str){text.data + r->start, r->at + 1 - r->start})) r->at++;
    if (r->at == text.size && !last) return DNK_SCAN_MORE;
    r->tool = dnk_tools_find(r->tools, step_text(r, text));
    if (!r->tool) r->at = r->start; /* Not the middle of a character. */
    return r->tool ? DNK_SCAN_DONE : DNK_SCAN_FAILED;
}

/* NULL unless `text` is a string without a NUL. */
static json_t *unquote(dnk_call_reader *r, dnk_str text) {
    if (text.data[0] != '"') return NULL;
    json_t *string = NULL;
    const dnk_bytes bytes = {(const uint8_t *)text.data, text.size};
    if (dnk_json_parse(bytes, JSON_DECODE_ANY, &string, NULL) == DNK_OUT_OF_MEMORY) r->arguments.failed = true;
    if (dnk_json_text(string)) return string;
    json_decref(string);
    return NULL;
}

/* Some models write the arguments as OpenAI's protocol does: JSON within a string. */
static bool take_arguments(dnk_call_reader *r, dnk_str value) {
    json_t *string = unquote(r, value);
    if (string) value = dnk_trim_blanks(dnk_str_of(json_string_value(string)));
    const bool taken = r->arguments.size == 0 && value.size && value.data[0] == '{' && dnk_json_is_value(value) &&
                       dnk_buffer_append(&r->arguments, value.data, value.size);
    json_decref(string);
    return taken;
}

/* Any other member, or one that comes twice, would be lost, so it makes the object no call. */
static bool take_member(dnk_call_reader *r, dnk_str key, dnk_str value) {
    if (dnk_str_is(key, "\"arguments\"") || dnk_str_is(key, "\"parameters\"")) return take_arguments(r, value);
    if (!dnk_str_is(key, "\"name\"")) return dnk_str_is(key, "\"id\"") || dnk_str_is(key, "\"type\"");
    if (r->tool) return false;
    json_t *name = unquote(r, value);
    if (name) r->tool = dnk_tools_find(r->tools, dnk_str_of(json_string_value(name)));
    json_decref(name);
    return r->tool != NULL;
}

/* The next key or value of a valid object. Empty at its end. */
static dnk_str next_piece(dnk_str object, size_t *at) {
    while (dnk_is_blank(object.data[*at]) || object.data[*at] == ':' || object.data[*at] == ',') ++*at;
    const size_t start = *at;
    dnk_json_scanner scanner = {0};
    dnk_json_scan(&scanner, object, true, at);
    return (dnk_str){object.data + start, *at - start};
}

static bool take_object(dnk_call_reader *r, dnk_str object) {
    size_t at = 1;
    for (dnk_str key = next_piece(object, &at); key.size; key = next_piece(object, &at)) {
        if (!take_member(r, key, next_piece(object, &at))) return false;
    }
    return r->tool && (r->tagged || r->arguments.size);
}

static dnk_scan read_json(dnk_call_reader *r, dnk_str text, bool last, bool has_name) {
    if (r->start == text.size || text.data[r->start] != '{') return DNK_SCAN_FAILED;
    const dnk_scan scan = dnk_json_scan(&r->scanner, text, last, &r->at);
    if (scan != DNK_SCAN_DONE) return scan;
    const bool taken = has_name ? take_object(r, step_text(r, text)) : take_arguments(r, step_text(r, text));
    return taken ? DNK_SCAN_DONE : DNK_SCAN_FAILED;
}

/* Where the pattern puts a value on lines of its own, those two line feeds are not part of it. */
static void take_value(dnk_call_reader *r, dnk_str value) {
    if (r->step[-1] == '\n' && value.size && value.data[0] == '\n') value = (dnk_str){value.data + 1, value.size - 1};
    if (r->step[2] == '\n' && value.size && value.data[value.size - 1] == '\n') value.size--;
    dnk_buffer_printf(&r->arguments, "%s", r->arguments.size ? ", " : "{");
    dnk_json_quote(dnk_buffer_str(&r->key), &r->arguments);
    dnk_buffer_printf(&r->arguments, ": ");
    dnk_tool_write_value(r->tool, dnk_buffer_str(&r->key).data, value, &r->arguments);
}

static dnk_scan read_free_text(dnk_call_reader *r, dnk_str text, bool last) {
    const dnk_scan scan = dnk_marker_find(text, &r->at, first_literal(r->step + 2), last);
    if (scan != DNK_SCAN_DONE) return scan;
    if (r->step[1] == 'v') take_value(r, step_text(r, text));
    if (r->step[1] == 'k') {
        const dnk_str key = dnk_trim_blanks(step_text(r, text));
        r->key.size = 0;
        if (!dnk_buffer_append(&r->key, key.data, key.size)) r->arguments.failed = true;
    }
    return DNK_SCAN_DONE;
}

/* False if more text is needed to see what follows them. */
static bool skip_blanks(dnk_call_reader *r, dnk_str text, bool last) {
    while (r->at < text.size && dnk_is_blank(text.data[r->at])) r->at++;
    return r->at < text.size || last;
}

static dnk_scan read_field(dnk_call_reader *r, dnk_str text, bool last) {
    const char field = r->step[1];
    if (!r->in_step) {
        if (field != 'v' && !skip_blanks(r, text, last)) return DNK_SCAN_MORE;
        r->start = r->at;
        r->scanner = (dnk_json_scanner){0};
        r->in_step = true;
    }
    if (field == 'n') return read_name(r, text, last);
    if (field == 'o' || field == 'a') return read_json(r, text, last, field == 'o');
    return read_free_text(r, text, last);
}

static dnk_scan peek(dnk_call_reader *r, dnk_str text, bool last, const char *pattern) {
    return skip_blanks(r, text, last) ? dnk_marker_at(text, r->at, first_literal(pattern), last) : DNK_SCAN_MORE;
}

static dnk_scan read_step(dnk_call_reader *r, dnk_str text, bool last) {
    if (r->step[0] != '%') {
        const dnk_scan scan = peek(r, text, last, r->step);
        const size_t size = scan == DNK_SCAN_DONE ? first_literal(r->step).size : 0;
        r->at += size;
        r->step += size;
        return scan;
    }
    if (r->step[1] == ')') {
        r->step = r->group;
    } else if (r->step[1] == '(') {
        const dnk_scan scan = peek(r, text, last, r->step + 2);
        if (scan == DNK_SCAN_MORE) return scan;
        r->group = r->step;
        r->step = (scan == DNK_SCAN_DONE ? r->step : strstr(r->step, "%)")) + 2;
    } else {
        const dnk_scan scan = read_field(r, text, last);
        if (scan != DNK_SCAN_DONE) return scan;
        r->in_step = false;
        r->step += 2;
    }
    return DNK_SCAN_DONE;
}

static void enter(dnk_call_reader *r, int phase, const char *pattern) {
    r->phase = phase;
    r->step = pattern ? pattern : "";
    r->in_step = false;
    r->tool = NULL;
    r->arguments.size = 0;
}

void dnk_call_reader_begin(dnk_call_reader *r, size_t marker_size) {
    r->at = marker_size;
    r->tagged = marker_size > 0;
    enter(r, OPEN, r->format->open);
}

static dnk_call_result end_call(dnk_call_reader *r) {
    if (r->arguments.size == 0) {
        dnk_buffer_printf(&r->arguments, "{}");
    } else if (strstr(r->format->call, "%v")) {
        dnk_buffer_printf(&r->arguments, "}");
    }
    r->phase = CALLED;
    return DNK_CALL_WHOLE;
}

dnk_call_result dnk_call_reader_read(dnk_call_reader *r, dnk_str text, bool last) {
    const dnk_call_format *format = r->format;
    if (r->phase == CALLED) {
        r->at = 0;
        if (!format->close) return DNK_CALL_CLOSED;
        r->phase = AFTER_CALL;
    }
    if (r->phase == AFTER_CALL) {
        const dnk_scan closes = peek(r, text, last, format->close);
        if (closes == DNK_SCAN_MORE) return DNK_CALL_MORE;
        enter(r, closes == DNK_SCAN_DONE ? CLOSE : BETWEEN, closes == DNK_SCAN_DONE ? format->close : format->between);
    }
    for (;;) {
        r->step += strspn(r->step, BLANKS);
        if (*r->step) {
            const dnk_scan scan = read_step(r, text, last);
            if (scan == DNK_SCAN_MORE) return DNK_CALL_MORE;
            if (scan == DNK_SCAN_FAILED) return r->phase == CLOSE ? DNK_CALL_CLOSED : DNK_CALL_MALFORMED;
        } else if (r->phase == CALL) {
            return end_call(r);
        } else if (r->phase == CLOSE) {
            return DNK_CALL_CLOSED;
        } else {
            enter(r, CALL, format->call);
        }
    }
}

void dnk_call_reader_free(dnk_call_reader *r) {
    dnk_buffer_free(&r->arguments);
    dnk_buffer_free(&r->key);
}
