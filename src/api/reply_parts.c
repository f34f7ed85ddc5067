#include "api/reply_parts.h"

#include <stdlib.h>

#include "api/sized.h"
#include "base/size.h"
#include "chat/splitter.h"
#include "generate/text_stream.h"

enum { SLICE_BYTES = 256 }; /* Of text, for one push to the stop strings. */

struct dnk_reply_parts {
    dnk_reply_plan plan;
    dnk_splitter splitter;
    dnk_text_stream *stops;
    bool single_call;
    bool has_called;
    bool ended;
    bool failed;
    /* What one piece lends. */
    dnk_buffer text;
    dnk_tool_call *calls;
    size_t call_count, call_capacity;
    dnk_arena arguments;
};

static dnk_status prepare(dnk_reply_parts *parts, const dnk_reply_options *options, const dnk_chat_settings *settings,
                          dnk_error *err) {
    dnk_chat chat;
    DNK_TRY(dnk_sized_read(options->chat, &chat, sizeof chat, "dnk_chat", err));
    DNK_TRY(dnk_reply_plan_make(&chat, settings, options, &parts->plan, err));
    dnk_splitter_init(&parts->splitter, &parts->plan);
    const dnk_reply_plan *plan = &parts->plan;
    parts->single_call = options->single_call || plan->outline.form_count > 0 || (plan->calls && plan->calls->single);
    return dnk_text_stream_create(options->stop, options->stop_count, SLICE_BYTES, &parts->stops, err);
}

dnk_status dnk_reply_parts_create(const dnk_reply_options *options, const dnk_chat_settings *settings,
                                  dnk_reply_parts **out, dnk_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out) return dnk_fail_memory(err);
    const dnk_status status = prepare(*out, options, settings, err);
    if (status == DNK_OK) return DNK_OK;
    dnk_reply_parts_destroy(*out);
    *out = NULL;
    return status;
}

void dnk_reply_parts_destroy(dnk_reply_parts *parts) {
    if (!parts) return;
    dnk_arena_free(&parts->arguments);
    free(parts->calls);
    dnk_buffer_free(&parts->text);
    dnk_text_stream_destroy(parts->stops);
    dnk_splitter_free(&parts->splitter);
    dnk_reply_plan_free(&parts->plan);
    free(parts);
}

const dnk_reply_plan *dnk_reply_parts_plan(const dnk_reply_parts *parts) {
    return &parts->plan;
}

/* Moves the splitter's text through the stop strings, and says whether one has ended it. */
static bool take_text(dnk_reply_parts *parts, bool last) {
    dnk_str rest = dnk_buffer_str(&parts->splitter.text);
    parts->splitter.text.size = 0;
    bool stopped = false;
    do {
        const dnk_str slice = {rest.data, dnk_min(rest.size, SLICE_BYTES)};
        rest = (dnk_str){rest.data + slice.size, rest.size - slice.size};
        dnk_str certain;
        stopped = dnk_text_stream_push(parts->stops, slice, last && rest.size == 0, &certain);
        dnk_buffer_append(&parts->text, certain.data, certain.size);
    } while (rest.size && !stopped);
    return stopped;
}

static void take_call(dnk_reply_parts *parts) {
    const dnk_call_reader *reader = &parts->splitter.reader;
    const char *arguments = dnk_arena_string(&parts->arguments, dnk_buffer_str(&reader->arguments));
    parts->failed |= !arguments || !DNK_RESERVE(parts->calls, parts->call_capacity, parts->call_count + 1);
    if (!parts->failed) parts->calls[parts->call_count++] = (dnk_tool_call){reader->tool->name.data, arguments};
    parts->has_called = true;
}

/* Returns whether a stop string or a single call has ended the reply. */
static bool take_parts(dnk_reply_parts *parts, bool last) {
    while (dnk_splitter_next(&parts->splitter, last)) {
        if (take_text(parts, parts->single_call)) return true;
        take_call(parts);
        if (parts->single_call) return true;
    }
    return take_text(parts, last);
}

dnk_status dnk_reply_parts_split(dnk_reply_parts *parts, dnk_piece *piece, dnk_error *err) {
    dnk_splitter *splitter = &parts->splitter;
    parts->text.size = splitter->reasoning.size = parts->call_count = 0;
    dnk_arena_free(&parts->arguments);
    if (!parts->ended && !parts->failed) {
        dnk_splitter_push(splitter, (dnk_str){piece->text, piece->size});
        if (take_parts(parts, piece->finish != DNK_FINISH_NONE)) piece->finish = DNK_FINISH_STOP;
        if (piece->finish == DNK_FINISH_STOP && parts->has_called) piece->finish = DNK_FINISH_CALLS;
        parts->ended = piece->finish != DNK_FINISH_NONE;
        parts->failed |= parts->text.failed || dnk_splitter_failed(splitter);
    }
    if (parts->failed) parts->text.size = splitter->reasoning.size = parts->call_count = 0;
    piece->size = parts->text.size;
    piece->text = piece->size ? parts->text.data : "";
    piece->reasoning_size = splitter->reasoning.size;
    piece->reasoning = piece->reasoning_size ? splitter->reasoning.data : "";
    piece->calls = parts->calls;
    piece->call_count = parts->call_count;
    return parts->failed ? dnk_fail_memory(err) : DNK_OK;
}
