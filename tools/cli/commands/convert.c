/* dunnock convert: packs a model into a .dnk file. */
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/input.h"
#include "cli/model.h"

typedef struct convert_settings {
    dnk_cli_model_settings model;
    const char *output;
    const char *calibration;
    bool json;
} convert_settings;

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = offsetof(convert_settings, model)},
    {.name = "--output",
     .alias = "-o",
     .offset = offsetof(convert_settings, output),
     .required = true,
     .value = "FILE.dnk",
     .help = "Gets the graph, weights, tokenizer and chat template"},
    {.name = "--calibration",
     .offset = offsetof(convert_settings, calibration),
     .value = "FILE|self",
     .help = "Choose q4 weights by running a text; self: the model writes it"},
    DNK_CLI_JSON_FLAG(convert_settings),
    {.group = dnk_cli_model_flags, .offset = offsetof(convert_settings, model)},
    {0},
};

static dnk_status check(const void *data, dnk_error *err) {
    const convert_settings *settings = data;
    return dnk_cli_model_check_calibration(&settings->model, settings->calibration, err);
}

static dnk_status convert(const convert_settings *settings, dnk_error *err) {
    dnk_cli_text calibration;
    DNK_CLI_TRY(dnk_cli_read_calibration(settings->calibration, &calibration, err));
    dnk_cli_model_settings model = settings->model;
    model.options.calibration = calibration.data;
    const dnk_status status = dnk_cli_model_convert(&model, settings->output, err);
    free(calibration.data);
    return status;
}

static dnk_status run(const void *data, dnk_error *err) {
    const convert_settings *settings = data;
    DNK_CLI_TRY(convert(settings, err));
    struct stat file;
    if (stat(settings->output, &file) != 0) return dnk_cli_fail_errno(err, "find", settings->output);
    if (settings->json) return dnk_cli_print_json(err, "{sI}", "bytes", (json_int_t)file.st_size);
    dnk_cli_note("Wrote %s, %.1f MB", settings->output, (double)file.st_size / 1e6);
    return DNK_OK;
}

const dnk_cli_command dnk_cli_command_convert = {
    .name = "convert",
    .summary = "Quantize a model and pack it into one .dnk file",
    .details = "--weights, --group and --calibration decide what is written. The file appears whole or not at all.\n",
    .flags = flags,
    .settings_size = sizeof(convert_settings),
    .check = check,
    .run = run,
};
