/* The part "reply" is split as the answer to "chat" under "template", with the stop string "stop". It must come apart
 * alike whole and a character at a time, into UTF-8 and calls whose arguments are JSON objects. */
#include <stdlib.h>

#include "api/reply_parts.h"
#include "fuzz/fuzz.h"

enum { REASONING, TEXT, CALLS, KINDS };

static void take_call(const dnk_tool_call *call, dnk_buffer *calls) {
    json_error_t error;
    json_t *arguments = json_loads(call->arguments, JSON_ALLOW_NUL, &error);
    /* Jansson has limits that JSON lacks, and refuses half a surrogate pair. */
    require(json_is_object(arguments) || json_error_code(&error) == json_error_numeric_overflow ||
            json_error_code(&error) == json_error_null_byte_in_key || strstr(error.text, "invalid Unicode"));
    json_decref(arguments);
    dnk_buffer_printf(calls, "%s %s\n", call->name, call->arguments);
}

static bool split(const dnk_reply_options *options, dnk_str reply, bool whole, dnk_buffer out[KINDS]) {
    const dnk_chat_settings settings = {0};
    dnk_reply_parts *parts = NULL;
    if (!fuzz_passed(dnk_reply_parts_create(options, &settings, &parts, &test_error))) return false;
    for (dnk_piece piece = {0}; !piece.finish;) {
        size_t size = whole ? reply.size : reply.size > 0;
        while (size < reply.size && (reply.data[size] & 0xC0) == 0x80) size++;
        piece = (dnk_piece){.text = reply.data, .size = size, .finish = size ? DNK_FINISH_NONE : DNK_FINISH_STOP};
        reply = (dnk_str){reply.data + size, reply.size - size};
        assert_ok(dnk_reply_parts_split(parts, &piece, &test_error));
        require(fuzz_is_utf8((dnk_str){piece.text, piece.size}));
        require(fuzz_is_utf8((dnk_str){piece.reasoning, piece.reasoning_size}));
        dnk_buffer_append(&out[REASONING], piece.reasoning, piece.reasoning_size);
        dnk_buffer_append(&out[TEXT], piece.text, piece.size);
        for (size_t i = 0; i < piece.call_count; i++) take_call(&piece.calls[i], &out[CALLS]);
    }
    dnk_reply_parts_destroy(parts);
    return true;
}

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    size_t size = 0;
    char *source = fuzz_text(&parts, "template", NULL), *json = fuzz_text(&parts, "chat", NULL);
    char *stop = fuzz_text(&parts, "stop", NULL), *text = fuzz_text(&parts, "reply", &size);
    const dnk_chat chat = {.struct_size = sizeof chat, .json = json, .template_source = source, .fit_tools = true};
    const dnk_reply_options options = {
        .chat = &chat, .stop = &(const char *){stop}, .stop_count = stop != NULL, .single_call = input.size % 4 == 0};
    const dnk_str reply = {text, size};
    dnk_buffer whole[KINDS] = {0}, single[KINDS] = {0};
    const bool used = text && fuzz_is_utf8(reply) && split(&options, reply, true, whole);
    require(!used || split(&options, reply, false, single));
    for (int kind = 0; kind < KINDS; kind++) {
        require(dnk_str_equal(dnk_buffer_str(&whole[kind]), dnk_buffer_str(&single[kind])));
        dnk_buffer_free(&whole[kind]);
        dnk_buffer_free(&single[kind]);
    }
    free(source);
    free(json);
    free(stop);
    free(text);
    return used;
}
