#include "chat/call_formats.h"

#include "base/size.h"
#include "chat/markers.h"

/* The first row whose sign a template has is its format. */
static const dnk_call_format CALL_FORMATS[] = {
    /* Qwen3-Coder */
    {.sign = "<parameter=",
     .also = "<tool_call>",
     .marker = "<tool_call>",
     .call = "\n<function=%n>\n%(<parameter=%k>\n%v\n</parameter>\n%)</function>\n</tool_call>",
     .gap = 2},
    /* GLM-4.5 and later */
    {.sign = "<arg_key>",
     .also = "<tool_call>",
     .marker = "<tool_call>",
     .call = "%n\n%(<arg_key>%k</arg_key>\n<arg_value>%v</arg_value>\n%)</tool_call>",
     .gap = 1},
    /* Hermes, Qwen2.5, Qwen3, SmolLM3 */
    {.sign = "<tool_call>", .marker = "<tool_call>", .call = "\n%o\n</tool_call>", .gap = 1},
    /* Mistral Small 3.2 and later */
    {.sign = "[ARGS]",
     .also = "[TOOL_CALLS]",
     .marker = "[TOOL_CALLS]",
     .call = "%n%([CALL_ID]%i%)[ARGS]%a",
     .short_ids = true},
    /* Mistral 7B v0.3, Nemo, Ministral 8B */
    {.sign = "[TOOL_CALLS]",
     .marker = "[TOOL_CALLS]",
     .open = "[",
     .call = "%o",
     .between = ", ",
     .close = "]",
     .short_ids = true},
    /* Llama 3.1 to 3.3 */
    {.sign = "\"parameters\": dictionary",
     .marker = "<|python_tag|>",
     .call = "%o",
     .key = "parameters",
     .bare = true,
     .single = true},
    /* GLM-4, GLM-4-0414, GLM-Z1 */
    {.sign = "# 可用工具",
     .also = "metadata",
     .marker = "<|assistant|>",
     .call = "%n\n%a",
     .bare = true,
     .in_headers = true},
    /* Phi-4-mini */
    {.sign = "<|/tool|>",
     .marker = "<|tool_call|>",
     .open = "[",
     .call = "%o",
     .between = ", ",
     .close = "]<|/tool_call|>"},
    /* DeepSeek-R1 and its distills */
    {.sign = "<｜tool▁sep｜>",
     .also = "```json",
     .marker = "<｜tool▁calls▁begin｜>",
     .open = "",
     .call = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>%n\n```json\n%a\n```<｜tool▁call▁end｜>",
     .between = "\n",
     .close = "<｜tool▁calls▁end｜>"},
};

static const dnk_reasoning_format REASONING_FORMATS[] = {
    {"<think>", "</think>"},
    {"[THINK]", "[/THINK]"}, /* Magistral, Ministral */
    {"<thought>", "</thought>"},
};

const dnk_call_format *dnk_call_format_of(dnk_str source) {
    for (size_t i = 0; i < DNK_COUNT_OF(CALL_FORMATS); i++) {
        const dnk_call_format *format = &CALL_FORMATS[i];
        if (dnk_marker_occurs(source, format->sign) && (!format->also || dnk_marker_occurs(source, format->also))) {
            return format;
        }
    }
    return NULL;
}

const dnk_reasoning_format *dnk_reasoning_format_of(dnk_str source) {
    for (size_t i = 0; i < DNK_COUNT_OF(REASONING_FORMATS); i++) {
        const dnk_reasoning_format *format = &REASONING_FORMATS[i];
        if (dnk_marker_occurs(source, format->open) || dnk_marker_occurs(source, format->close)) return format;
    }
    return NULL;
}

const dnk_call_format *dnk_call_format_in_json(const dnk_call_format *format) {
    return strstr(format->call, "%v") ? dnk_call_format_of(dnk_str_of("<tool_call>")) : format;
}

void dnk_call_format_write(const dnk_call_format *format, const char *name, bool first, bool last, dnk_buffer *before,
                           dnk_buffer *after) {
    if (first) dnk_buffer_printf(before, "%s", format->bare ? "" : format->marker);
    if (format->close) dnk_buffer_printf(before, "%s", first ? format->open : format->between);
    dnk_buffer *out = before;
    for (const char *at = format->call; *at; at++) {
        if (*at != '%') {
            dnk_buffer_append(out, at, 1);
        } else if (*++at == '(') {
            at = strstr(at, "%)") + 1;
        } else if (*at == 'n') {
            dnk_buffer_printf(out, "%s", name);
        } else if (*at == 'o') {
            dnk_buffer_printf(before, "{\"name\": ");
            dnk_json_quote(dnk_str_of(name), before);
            dnk_buffer_printf(before, ", \"%s\": ", format->key ? format->key : "arguments");
            dnk_buffer_printf(out = after, "}");
        } else {
            out = after;
        }
    }
    dnk_buffer_printf(after, "%s", last && format->close ? format->close : "");
}
