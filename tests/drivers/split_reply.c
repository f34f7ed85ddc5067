/* Reads replies to chats without a model, from a JSON object on each line of standard input:
 *     {"template": ..., "chat": JSON text, "pieces": [text, ...], "stop": text, "single_call": true}
 * Each gets a line: {"prompt": ..., "reasoning": ..., "text": ..., "calls": [[name, arguments], ...], "finish": n}, or
 * {"error": ...}. The last piece ends the turn. */
#include <stdio.h>
#include <stdlib.h>

#include "api/reply_parts.h"
#include "chat/prompt.h"

static dnk_status render(const dnk_chat *chat, const dnk_chat_settings *settings, dnk_buffer *out, dnk_error *err) {
    dnk_prompt prompt;
    dnk_status status = dnk_prompt_open(chat, settings, NULL, &prompt, err);
    if (status == DNK_OK) status = dnk_template_render(prompt.compiled, prompt.variables, out, err);
    dnk_prompt_close(&prompt);
    return status;
}

static json_t *string_of(dnk_buffer *text) {
    json_t *string = json_stringn(dnk_buffer_str(text).data, text->size);
    dnk_buffer_free(text);
    return string;
}

static json_t *answer(const json_t *request) {
    const dnk_chat chat = {.struct_size = sizeof chat,
                           .json = json_string_value(json_object_get(request, "chat")),
                           .template_source = json_string_value(json_object_get(request, "template")),
                           .fit_tools = true};
    const char *stop = json_string_value(json_object_get(request, "stop"));
    const dnk_reply_options options = {.chat = &chat,
                                       .stop = &stop,
                                       .stop_count = stop != NULL,
                                       .single_call = json_is_true(json_object_get(request, "single_call"))};
    const json_t *pieces = json_object_get(request, "pieces");
    const dnk_chat_settings settings = {0};
    dnk_buffer prompt = {0}, reasoning = {0}, text = {0};
    json_t *calls = json_array();
    dnk_reply_parts *parts = NULL;
    dnk_error err;
    dnk_status status = render(&chat, &settings, &prompt, &err);
    if (status == DNK_OK && pieces) status = dnk_reply_parts_create(&options, &settings, &parts, &err);
    dnk_piece piece = {0};
    for (size_t i = 0; status == DNK_OK && !piece.finish && i < json_array_size(pieces); i++) {
        piece = (dnk_piece){.text = json_string_value(json_array_get(pieces, i)),
                            .size = json_string_length(json_array_get(pieces, i)),
                            .finish = i + 1 == json_array_size(pieces) ? DNK_FINISH_STOP : DNK_FINISH_NONE};
        status = dnk_reply_parts_split(parts, &piece, &err);
        dnk_buffer_append(&reasoning, piece.reasoning, piece.reasoning_size);
        dnk_buffer_append(&text, piece.text, piece.size);
        for (size_t j = 0; j < piece.call_count; j++) {
            json_array_append_new(calls, json_pack("[ss]", piece.calls[j].name, piece.calls[j].arguments));
        }
    }
    dnk_reply_parts_destroy(parts);
    json_t *result = json_pack("{so so so so si}", "prompt", string_of(&prompt), "reasoning", string_of(&reasoning),
                               "text", string_of(&text), "calls", calls, "finish", (int)piece.finish);
    if (status == DNK_OK) return result;
    json_decref(result);
    return json_pack("{ss}", "error", err.message);
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    for (ssize_t size = 0; ok && (size = getline(&line, &capacity, stdin)) > 0;) {
        json_t *request = json_loadb(line, (size_t)size, JSON_ALLOW_NUL, NULL);
        json_t *reply = request ? answer(request) : NULL;
        ok = reply && json_dumpf(reply, stdout, JSON_ENSURE_ASCII) == 0 && puts("") >= 0;
        json_decref(reply);
        json_decref(request);
    }
    free(line);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
