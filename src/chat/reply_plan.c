#include "chat/reply_plan.h"

#include "chat/markers.h"
#include "chat/prompt.h"
#include "constrain/constraint.h"

static bool ends_with(dnk_str text, const char *marker) {
    const size_t size = strlen(marker);
    return text.size >= size && memcmp(text.data + text.size - size, marker, size) == 0;
}

/* A model may reason although its template never says so. Only one whose template does may keep a schema waiting. */
static void plan_reasoning(dnk_reply_plan *plan, dnk_str source, dnk_str prompt) {
    const dnk_reasoning_format *format = dnk_reasoning_format_of(source);
    plan->reasoning = format ? *format : (dnk_reasoning_format){"<think>", "</think>"};
    prompt = dnk_trim_blanks(prompt);
    if (format && ends_with(prompt, format->open)) plan->prompt = DNK_REASONING_OPENED;
    if (format && ends_with(prompt, format->close)) plan->prompt = DNK_REASONING_CLOSED;
    if (!format || plan->prompt == DNK_REASONING_CLOSED) return;
    plan->outline = (dnk_outline){
        .aside_open = format->open, .aside_close = format->close, .in_aside = plan->prompt == DNK_REASONING_OPENED};
}

/* Sizes are compared, since a template may print the time. */
static dnk_status check_tools_show(dnk_prompt *prompt, size_t size_with_tools, dnk_error *err) {
    if (json_object_set_new(prompt->variables, "tools", json_null()) != 0) return dnk_fail_memory(err);
    dnk_buffer without = {0};
    const dnk_status status = dnk_template_render(prompt->compiled, prompt->variables, &without, err);
    const bool same = status == DNK_OK && without.size == size_with_tools;
    dnk_buffer_free(&without);
    if (same) return dnk_fail(err, DNK_UNSUPPORTED, "the chat template does not show tools to the model");
    return status == DNK_TEMPLATE_ERROR ? DNK_OK : status; /* It cannot do without them. */
}

/* Otherwise a template may drop or garble the calls that this reply gives, once they are sent back. */
static dnk_status check_fitted(const dnk_chat *chat, const dnk_prompt *prompt, dnk_error *err) {
    if (chat->fit_tools || json_array_size(json_object_get(prompt->variables, "tools")) == 0) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "a chat with tools needs fit_tools, for its encoding and for its reply");
}

static dnk_status read_prompt(dnk_prompt *prompt, dnk_reply_plan *plan, dnk_error *err) {
    DNK_TRY(dnk_tools_read(json_object_get(prompt->variables, "tools"), &plan->tools, err));
    dnk_buffer text = {0};
    const dnk_status status = dnk_template_render(prompt->compiled, prompt->variables, &text, err);
    plan_reasoning(plan, prompt->source, dnk_buffer_str(&text));
    const size_t size = text.size;
    dnk_buffer_free(&text);
    const dnk_call_format *format = dnk_call_format_of(prompt->source);
    plan->trims = plan->prompt != DNK_REASONING_UNOPENED || (format && format->in_headers);
    if (status != DNK_OK || plan->tools.count == 0) return status;
    if (!prompt->has_tools_in_message) DNK_TRY(check_tools_show(prompt, size, err));
    plan->calls = format;
    if (plan->calls) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "the chat template asks for tool calls in a format that is not supported");
}

static const char *keep(dnk_reply_plan *plan, dnk_buffer *text) {
    const char *kept = text->failed ? NULL : dnk_arena_string(&plan->arena, dnk_buffer_str(text));
    dnk_buffer_free(text);
    return kept;
}

static dnk_status form_of_call(dnk_reply_plan *plan, const dnk_tool *tool, dnk_form *out, dnk_error *err) {
    dnk_buffer before = {0}, after = {0}, name = {0};
    dnk_call_format_write(plan->calls, tool->name.data, true, true, &before, &after);
    dnk_buffer_printf(&name, "the tool '%s'", tool->name.data);
    *out = (dnk_form){keep(plan, &before), tool->parameters, keep(plan, &after), keep(plan, &name)};
    if (!out->before || !out->after || !out->name) return dnk_fail_memory(err);
    if (!tool->parameters) return DNK_OK;

    const json_t *type = json_object_get(tool->parameters, "type");
    if (type) {
        if (dnk_json_text(type) && strcmp(dnk_json_text(type), "object") == 0) return DNK_OK;
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the parameters of %s must have the type \"object\"", out->name);
    }
    return json_object_set_new(tool->parameters, "type", json_string("object")) == 0 ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status check_choice(const dnk_tools *tools, const dnk_reply_options *options, dnk_error *err) {
    if (!options->tool_name && !options->tool_required) return DNK_OK;
    if (tools->count == 0) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "a tool call is required, but the chat has no tools");
    }
    if (options->json_schema) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "a required tool call leaves no text for json_schema; give one");
    }
    if (!options->tool_name || dnk_tools_find(tools, dnk_str_of(options->tool_name))) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "the chat has no tool named '%s'", options->tool_name);
}

static dnk_status plan_outline(dnk_reply_plan *plan, const dnk_reply_options *options, dnk_error *err) {
    DNK_TRY(check_choice(&plan->tools, options, err));
    if (!options->tool_name && !options->tool_required && !options->json_schema) return DNK_OK;
    dnk_form *forms = dnk_arena_alloc(&plan->arena, plan->tools.count + 1, sizeof *forms);
    if (!forms) return dnk_fail_memory(err);
    plan->outline.forms = forms;
    size_t *count = &plan->outline.form_count;
    if (options->json_schema) {
        DNK_TRY(dnk_schema_parse(options->json_schema, &plan->schema, err));
        forms[(*count)++] = (dnk_form){.schema = plan->schema};
    }
    if (plan->calls) plan->calls = dnk_call_format_in_json(plan->calls);
    for (size_t i = 0; i < plan->tools.count; i++) {
        const dnk_tool *tool = &plan->tools.items[i];
        if (options->tool_name && !dnk_str_is(tool->name, options->tool_name)) continue;
        DNK_TRY(form_of_call(plan, tool, &forms[(*count)++], err));
    }
    return DNK_OK;
}

dnk_status dnk_reply_plan_make(const dnk_chat *chat, const dnk_chat_settings *settings,
                               const dnk_reply_options *options, dnk_reply_plan *out, dnk_error *err) {
    *out = (dnk_reply_plan){0};
    dnk_prompt prompt;
    dnk_status status = dnk_prompt_open(chat, settings, NULL, &prompt, err);
    if (status == DNK_OK) status = check_fitted(chat, &prompt, err);
    if (status == DNK_OK) status = read_prompt(&prompt, out, err);
    dnk_prompt_close(&prompt);
    DNK_TRY(status);
    DNK_TRY(plan_outline(out, options, err));

    dnk_buffer_printf(&out->markers, "%s %s", out->reasoning.open, out->reasoning.close);
    const dnk_call_format *calls = out->calls;
    if (calls) {
        dnk_buffer_printf(&out->markers, " %s %s %s", calls->marker, calls->call, calls->close ? calls->close : "");
    }
    return out->markers.failed ? dnk_fail_memory(err) : DNK_OK;
}

void dnk_reply_plan_free(dnk_reply_plan *plan) {
    dnk_tools_free(&plan->tools);
    dnk_buffer_free(&plan->markers);
    json_decref(plan->schema);
    dnk_arena_free(&plan->arena);
}
