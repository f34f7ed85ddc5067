#include "chat/splitter.h"

#include "chat/markers.h"

enum { START, REASONING, ANSWER, TEXT, CALLS };

void dnk_splitter_init(dnk_splitter *s, const dnk_reply_plan *plan) {
    static const int states[] = {
        [DNK_REASONING_UNOPENED] = START, [DNK_REASONING_OPENED] = REASONING, [DNK_REASONING_CLOSED] = ANSWER};
    *s = (dnk_splitter){.plan = plan,
                        .reader = {.format = plan->calls, .tools = &plan->tools},
                        .state = states[plan->prompt],
                        .trims = plan->trims};
}

void dnk_splitter_free(dnk_splitter *s) {
    dnk_buffer_free(&s->reasoning);
    dnk_buffer_free(&s->text);
    dnk_buffer_free(&s->input);
    dnk_buffer_free(&s->blanks);
    dnk_call_reader_free(&s->reader);
}

bool dnk_splitter_failed(const dnk_splitter *s) {
    return s->reasoning.failed || s->text.failed || s->input.failed || s->blanks.failed || s->reader.arguments.failed;
}

static dnk_str unread(const dnk_splitter *s) {
    return (dnk_str){dnk_buffer_str(&s->input).data + s->at, s->input.size - s->at};
}

void dnk_splitter_push(dnk_splitter *s, dnk_str text) {
    if (s->at > 0) memmove(s->input.data, s->input.data + s->at, s->input.size - s->at);
    s->input.size -= s->at;
    s->at = 0;
    dnk_buffer_append(&s->input, text.data, text.size);
}

static void release_blanks(dnk_splitter *s, dnk_buffer *out) {
    dnk_buffer_append(out, s->blanks.data, s->blanks.size);
    s->blanks.size = 0;
}

static bool is_break(char c) {
    return c == '\n' || c == '\r';
}

/* Whether a marker that came next could remove this character. */
static bool must_wait(const dnk_splitter *s, char c) {
    if (s->state == REASONING) return is_break(c);
    if (!s->has_text || s->after_call) return dnk_is_blank(c);
    return s->plan->calls && c == '\n';
}

/* Templates strip only line breaks from reasoning and from the start of an answer, so other white space must stay. */
static void pass(dnk_splitter *s, size_t size) {
    const bool reasons = s->state == REASONING;
    dnk_buffer *out = reasons ? &s->reasoning : &s->text;
    for (const size_t end = s->at + size; s->at < end; s->at++) {
        const char c = s->input.data[s->at];
        if (is_break(c) && s->trims) continue;
        s->trims = false;
        if (must_wait(s, c)) {
            dnk_buffer_append(&s->blanks, &c, 1);
            continue;
        }
        if (s->after_call && !s->has_text) s->blanks.size = 0;
        release_blanks(s, out);
        dnk_buffer_append(out, &c, 1);
        s->has_text |= !reasons;
        s->after_call = false;
    }
}

/* False if more text is needed to see what follows them. */
static bool pass_blanks(dnk_splitter *s, bool last) {
    const dnk_str text = unread(s);
    size_t size = 0;
    while (size < text.size && dnk_is_blank(text.data[size])) size++;
    pass(s, size);
    return size < text.size || last;
}

static void cross(dnk_splitter *s, const char *marker, int state) {
    s->at += strlen(marker);
    s->state = state;
    s->blanks.size = 0;
    s->trims = true;
}

/* Passes the text before a marker, or before what may become one. */
static bool reach(dnk_splitter *s, const char *marker, bool last) {
    size_t size = 0;
    const bool found = dnk_marker_find(unread(s), &size, dnk_str_of(marker), last) == DNK_SCAN_DONE;
    pass(s, size);
    return found;
}

/* Each of these four returns false if it has dealt with all that it can. */
static bool at_start(dnk_splitter *s, bool last) {
    if (!pass_blanks(s, last)) return false;
    const dnk_scan opens = dnk_marker_at(unread(s), 0, dnk_str_of(s->plan->reasoning.open), last);
    if (opens == DNK_SCAN_DONE) cross(s, s->plan->reasoning.open, REASONING);
    if (opens == DNK_SCAN_FAILED) s->state = ANSWER;
    return opens != DNK_SCAN_MORE;
}

static bool in_reasoning(dnk_splitter *s, bool last) {
    if (!reach(s, s->plan->reasoning.close, last)) return false;
    cross(s, s->plan->reasoning.close, ANSWER);
    return true;
}

static bool at_answer(dnk_splitter *s, bool last) {
    const dnk_call_format *format = s->plan->calls;
    if (!pass_blanks(s, last)) return false;
    const dnk_scan marked = format ? dnk_marker_at(unread(s), 0, dnk_str_of(format->marker), last) : DNK_SCAN_FAILED;
    if (marked == DNK_SCAN_MORE) return false;
    s->state = format && (marked == DNK_SCAN_DONE || format->bare) ? CALLS : TEXT;
    if (s->state == CALLS) dnk_call_reader_begin(&s->reader, marked == DNK_SCAN_DONE ? strlen(format->marker) : 0);
    return true;
}

static bool in_text(dnk_splitter *s, bool last) {
    const dnk_call_format *format = s->plan->calls;
    if (!format || s->plan->outline.form_count) { /* A marker within constrained JSON is part of a string. */
        pass(s, unread(s).size);
        return false;
    }
    if (!reach(s, format->marker, last)) return false;
    dnk_call_reader_begin(&s->reader, strlen(format->marker));
    s->state = CALLS;
    return true;
}

/* The text keeps the white space before a call that the template would not put back. */
static void end_text(dnk_splitter *s) {
    for (size_t i = 0; i < s->plan->calls->gap && s->blanks.size && s->blanks.data[s->blanks.size - 1] == '\n'; i++) {
        s->blanks.size--;
    }
    if (!s->has_text || s->after_call) s->blanks.size = 0;
    release_blanks(s, &s->text);
    s->after_call = true;
}

static bool advance(dnk_splitter *s, bool last, bool *out_called) {
    if (s->state == START) return at_start(s, last);
    if (s->state == REASONING) return in_reasoning(s, last);
    if (s->state == ANSWER) return at_answer(s, last);
    if (s->state == TEXT) return in_text(s, last);

    const dnk_call_result result = dnk_call_reader_read(&s->reader, unread(s), last);
    if (result == DNK_CALL_MORE) return false;
    if (result == DNK_CALL_MALFORMED) {
        pass(s, s->reader.at);
    } else {
        s->at += s->reader.at;
    }
    *out_called = result == DNK_CALL_WHOLE;
    if (!*out_called) s->state = TEXT;
    return !*out_called;
}

bool dnk_splitter_next(dnk_splitter *s, bool last) {
    bool called = false;
    while (advance(s, last, &called)) continue;
    if (called) {
        end_text(s);
    } else if (last && s->state != REASONING && !s->after_call) {
        release_blanks(s, &s->text);
    }
    return called;
}
