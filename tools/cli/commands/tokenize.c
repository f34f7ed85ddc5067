/* dunnock tokenize: text, or a rendered chat, to token ids. */
#include <stdlib.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/input.h"
#include "cli/model.h"

typedef struct tokenize_settings {
    dnk_cli_model_settings model;
    const char *messages;
    const char *template_path;
    bool parse_special;
    bool json;
} tokenize_settings;

#define FIELD(name) offsetof(tokenize_settings, name)

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = FIELD(model)},
    {.name = "--messages",
     .offset = FIELD(messages),
     .value = "FILE",
     .help = "A JSON list of messages, or an object of messages, tools and variables"},
    {.name = "--template",
     .offset = FIELD(template_path),
     .value = "FILE",
     .help = "A Jinja chat template to use in place of the model's"},
    {.name = "--parse-special",
     .type = DNK_CLI_SWITCH,
     .offset = FIELD(parse_special),
     .help = "Let any message spell special tokens, as transformers does"},
    DNK_CLI_JSON_FLAG(tokenize_settings),
    {0},
};

static dnk_status check(const void *data, dnk_error *err) {
    const tokenize_settings *settings = data;
    if (settings->messages || !(settings->template_path || settings->parse_special)) return DNK_OK;
    return dnk_cli_fail_call(err, "%s needs --messages", settings->template_path ? "--template" : "--parse-special");
}

typedef struct encoding {
    const char *text;
    size_t size;
    int32_t *ids;
    size_t count;
} encoding;

static dnk_status print_json(const dnk_tokenizer *tokenizer, const encoding *result, dnk_error *err) {
    char *decoded = NULL;
    size_t decoded_size = 0;
    DNK_CLI_TRY(dnk_tokenizer_decode(tokenizer, result->ids, result->count, &decoded, &decoded_size, err));
    json_t *ids = json_array();
    dnk_status status = ids ? DNK_OK : dnk_cli_fail_memory(err);
    for (size_t i = 0; status == DNK_OK && i < result->count; i++) {
        if (json_array_append_new(ids, json_integer(result->ids[i])) != 0) status = dnk_cli_fail_memory(err);
    }
    if (status == DNK_OK) {
        status = dnk_cli_print_json(err, "{sO ss% ss%}", "ids", ids, "text", result->text, result->size, "decoded",
                                    decoded, decoded_size);
    }
    json_decref(ids);
    dnk_free(decoded);
    return status;
}

static dnk_status print_ids(const encoding *result, dnk_error *err) {
    for (size_t i = 0; i < result->count && !ferror(stdout); i++) printf(i ? ",%d" : "%d", result->ids[i]);
    putchar('\n');
    return dnk_cli_flush(err);
}

static dnk_status tokenize(const tokenize_settings *settings, const dnk_tokenizer *tokenizer, const dnk_cli_text *input,
                           const char *template_source, dnk_error *err) {
    encoding result = {.text = input->data, .size = input->size};
    char *rendered = NULL;
    if (settings->messages) {
        const dnk_chat chat = {.struct_size = sizeof chat,
                               .parse_special = settings->parse_special,
                               .json = input->data,
                               .template_source = template_source};
        DNK_CLI_TRY(
            dnk_tokenizer_encode_chat(tokenizer, &chat, &result.ids, &result.count, &rendered, &result.size, err));
        result.text = rendered;
    } else {
        DNK_CLI_TRY(dnk_tokenizer_encode(tokenizer, input->data, input->size, 0, &result.ids, &result.count, err));
    }
    const dnk_status status = settings->json ? print_json(tokenizer, &result, err) : print_ids(&result, err);
    dnk_free(result.ids);
    dnk_free(rendered);
    return status;
}

static dnk_status run(const void *data, dnk_error *err) {
    const tokenize_settings *settings = data;
    dnk_cli_text input = {0};
    dnk_cli_text template_source = {0};
    char *path = NULL;
    dnk_tokenizer *tokenizer = NULL;
    dnk_status status =
        settings->messages ? dnk_cli_read_text(settings->messages, &input, err) : dnk_cli_read_bytes("-", &input, err);
    if (status == DNK_OK && settings->template_path) {
        status = dnk_cli_read_text(settings->template_path, &template_source, err);
    }
    if (status == DNK_OK) status = dnk_cli_model_locate(settings->model.source, DNK_HUB_TOKENIZER, &path, err);
    if (status == DNK_OK) status = dnk_tokenizer_open(path, &tokenizer, err);
    if (status == DNK_OK) status = tokenize(settings, tokenizer, &input, template_source.data, err);
    dnk_tokenizer_close(tokenizer);
    free(path);
    free(template_source.data);
    free(input.data);
    return status;
}

const dnk_cli_command dnk_cli_command_tokenize = {
    .name = "tokenize",
    .summary = "Turn standard input, or a chat, into token ids",
    .details = "Takes the input byte for byte, and adds no special tokens. With --messages, renders that\n"
               "chat, ready for the reply. Needs only the tokenizer's files.\n",
    .flags = flags,
    .settings_size = sizeof(tokenize_settings),
    .check = check,
    .run = run,
};
