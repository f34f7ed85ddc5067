#include "chat/prompt.h"

#include "chat/conversation.h"
#include "chat/disguise.h"
#include "chat/past_calls.h"

static dnk_status choose_template(const dnk_chat *chat, const dnk_chat_settings *settings, const json_t *variables,
                                  dnk_str *out, dnk_error *err) {
    if (chat->template_source) {
        *out = dnk_text_of((dnk_bytes){(const uint8_t *)chat->template_source, strlen(chat->template_source)});
        return DNK_OK;
    }
    const json_t *source = json_object_get(settings->templates, "tool_use");
    if (!source || json_is_null(json_object_get(variables, "tools"))) {
        source = json_object_get(settings->templates, "default");
    }
    if (!json_is_string(source)) {
        return dnk_fail(err, DNK_TEMPLATE_ERROR,
                        "the model has no %schat template; use a raw prompt, or supply a template",
                        json_object_size(settings->templates) > 0 ? "default " : "");
    }
    *out = (dnk_str){json_string_value(source), json_string_length(source)};
    return DNK_OK;
}

/* Renders the conversation and its disguised copy, if it has one. */
static dnk_status render(const dnk_prompt *prompt, dnk_buffer *text, dnk_buffer *disguised, dnk_error *err) {
    /* Twice, because a template that prints the time may see it change between the two renderings. */
    for (int attempt = 0; attempt < 2; attempt++) {
        text->size = disguised->size = 0;
        DNK_TRY(dnk_template_render(prompt->compiled, prompt->variables, text, err));
        if (!prompt->disguised) return DNK_OK;
        const dnk_status status = dnk_template_render(prompt->compiled, prompt->disguised, disguised, err);
        if (status != DNK_OK && status != DNK_TEMPLATE_ERROR) return status;
        if (status == DNK_OK && dnk_disguise_lines_up(dnk_buffer_str(text), dnk_buffer_str(disguised))) return DNK_OK;
    }
    return dnk_fail(err, DNK_TEMPLATE_ERROR,
                    "a message spells a special token that the chat template acts on, so it cannot stay plain text; "
                    "remove it, or set parse_special");
}

dnk_status dnk_prompt_open(const dnk_chat *chat, const dnk_chat_settings *settings, const dnk_vocabulary *vocabulary,
                           dnk_prompt *out, dnk_error *err) {
    *out = (dnk_prompt){0};
    DNK_TRY(dnk_conversation_read(chat, settings, &out->variables, err));
    DNK_TRY(choose_template(chat, settings, out->variables, &out->source, err));
    if (out->source.size == 0) return dnk_fail(err, DNK_TEMPLATE_ERROR, "the chat template is empty");
    DNK_TRY(dnk_template_compile(out->source, &out->compiled, err));
    if (chat->fit_tools) DNK_TRY(dnk_past_calls_adapt(out, err));
    if (vocabulary && !chat->parse_special) {
        DNK_TRY(dnk_disguise_variables(vocabulary, out->variables, chat->fit_tools, &out->disguised, err));
    }
    /* Only now, since the markers around a call must be tokens and what is within it must not. */
    return chat->fit_tools ? dnk_past_calls_write(out, err) : DNK_OK;
}

void dnk_prompt_close(dnk_prompt *prompt) {
    dnk_template_destroy(prompt->compiled);
    json_decref(prompt->variables);
    json_decref(prompt->disguised);
}

dnk_status dnk_prompt_build(const dnk_chat *chat, const dnk_chat_settings *settings, const dnk_vocabulary *vocabulary,
                            dnk_buffer *text, dnk_ids *ids, dnk_error *err) {
    dnk_buffer disguised = {0};
    dnk_prompt prompt;
    ids->context = chat->context;
    dnk_status status = dnk_prompt_open(chat, settings, vocabulary, &prompt, err);
    if (status == DNK_OK) status = render(&prompt, text, &disguised, err);
    if (status == DNK_OK) status = dnk_vocabulary_encode(vocabulary, dnk_buffer_str(text), disguised.data, 0, ids, err);
    dnk_buffer_free(&disguised);
    dnk_prompt_close(&prompt);
    return status;
}
