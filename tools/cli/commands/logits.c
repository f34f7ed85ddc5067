/* dunnock logits: the logits of given tokens, as a NumPy file. */
#include <stdlib.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/model.h"
#include "cli/npy.h"

typedef struct logits_settings {
    dnk_cli_model_settings model;
    const char *tokens;
    const char *output;
    bool json;
} logits_settings;

/* Reads the id at *cursor and moves past it and its separator, which goes in *out_separator: ',', ';' or NUL. */
static bool read_id(const char **cursor, int32_t *out_id, char *out_separator) {
    static const char spaces[] = " \t\r\n";
    const char *text = *cursor + strspn(*cursor, spaces);
    if (*text < '0' || *text > '9') return false;
    char *end = NULL;
    const long long id = strtoll(text, &end, 10);
    end += strspn(end, spaces);
    if (id > INT32_MAX || (*end && *end != ',' && *end != ';')) return false;
    *out_id = (int32_t)id;
    *out_separator = *end;
    *cursor = *end ? end + 1 : end;
    return true;
}

static dnk_status check_tokens(const char *text, dnk_error *err) {
    int32_t id = 0;
    const char *cursor = text;
    for (char separator = ','; separator;) {
        if (!read_id(&cursor, &id, &separator)) {
            return dnk_cli_fail_call(err, "--tokens takes ids like '1,2,3;4', and has no valid id at character %td",
                                     cursor - text + 1);
        }
    }
    return DNK_OK;
}

static size_t count_tokens(const char *text) {
    size_t count = 1;
    for (; *text; text++) count += *text == ',' || *text == ';';
    return count;
}

#define FIELD(name) offsetof(logits_settings, name)

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = FIELD(model)},
    {.name = "--tokens",
     .offset = FIELD(tokens),
     .required = true,
     .value = "IDS",
     .check = check_tokens,
     .help = "Token ids, such as '1,2,3;4;5,6'; each group between semicolons is one append"},
    {.name = "--output",
     .alias = "-o",
     .offset = FIELD(output),
     .required = true,
     .value = "FILE.npy",
     .help = "Gets float32 [tokens, vocabulary]"},
    DNK_CLI_JSON_FLAG(logits_settings),
    {.group = dnk_cli_model_flags, .offset = FIELD(model)},
    {0},
};

/* Scores each group in turn; one with more than `rows` tokens goes in several calls. */
static dnk_status score_groups(const dnk_cli_model *model, const char *tokens, dnk_cli_output *output, dnk_error *err) {
    const size_t rows = dnk_cli_model_score_rows(model);
    const size_t row_bytes = model->info.vocabulary * sizeof(float);
    int32_t *ids = malloc(rows * sizeof *ids);
    float *logits = malloc(rows * row_bytes);
    dnk_status status = ids && logits ? DNK_OK : dnk_cli_fail_memory(err);
    size_t count = 0;
    for (char separator = ','; status == DNK_OK && separator && read_id(&tokens, &ids[count++], &separator);) {
        if (separator == ',' && count < rows) continue;
        status = dnk_sequence_score(model->sequence, ids, count, count, logits, err);
        if (status == DNK_OK) status = dnk_cli_output_write(output, logits, count * row_bytes, err);
        count = 0;
    }
    free(logits);
    free(ids);
    return status;
}

static dnk_status write_logits(const logits_settings *settings, const dnk_cli_model *model, dnk_cli_output *output,
                               dnk_error *err) {
    const size_t count = count_tokens(settings->tokens);
    DNK_CLI_TRY(dnk_cli_model_check_room(model, "--tokens", count, err));
    const dnk_tool_array header = {.type = "F32", .rank = 2, .shape = {count, model->info.vocabulary}};
    DNK_CLI_TRY(dnk_cli_npy_write_header(output, &header, err));
    DNK_CLI_TRY(score_groups(model, settings->tokens, output, err));
    DNK_CLI_TRY(dnk_cli_output_commit(output, err));
    if (!settings->json) return DNK_OK;
    return dnk_cli_print_json(err, "{s[II] ss}", "shape", (json_int_t)count, (json_int_t)model->info.vocabulary,
                              "device", model->info.device);
}

static dnk_status run(const void *data, dnk_error *err) {
    const logits_settings *settings = data;
    dnk_cli_output output;
    dnk_cli_model model = {0};
    dnk_status status = dnk_cli_output_open(settings->output, &output, err);
    if (status == DNK_OK) status = dnk_cli_model_open(&settings->model, &model, err);
    if (status == DNK_OK) status = write_logits(settings, &model, &output, err);
    dnk_cli_model_close(&model);
    dnk_cli_output_close(&output);
    return status;
}

const dnk_cli_command dnk_cli_command_logits = {
    .name = "logits",
    .summary = "Write every token's logits to a NumPy file",
    .details = "Needs no tokenizer. The file appears whole or not at all.\n",
    .flags = flags,
    .settings_size = sizeof(logits_settings),
    .run = run,
};
