/* dunnock verify: whether a device computes what the CPU does. */
#include <math.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/model.h"

typedef struct verify_settings {
    dnk_cli_model_settings model;
    bool json;
} verify_settings;

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = offsetof(verify_settings, model)},
    DNK_CLI_JSON_FLAG(verify_settings),
    {.group = dnk_cli_model_flags, .offset = offsetof(verify_settings, model)},
    {0},
};

static dnk_status print_json(const dnk_verification *result, dnk_error *err) {
    return dnk_cli_print_json(err, "{sb so so so so ss ss ss}", "ok", result->ok,                     //
                              "max_error", dnk_cli_json_measure(result->max_error),                   //
                              "cache_error", dnk_cli_json_measure(result->cache_error),               //
                              "tolerance", dnk_cli_json_measure(result->tolerance),                   //
                              "layer", result->layer < 0 ? json_null() : json_integer(result->layer), //
                              "device", result->device,                                               //
                              "judge", result->judge,                                                 //
                              "detail", result->detail);
}

static dnk_status print_table(const dnk_verification *result, dnk_error *err) {
    DNK_CLI_TRY(dnk_cli_print(err, "device        %s\njudge         %s\nlogits error  %.2g\n", result->device,
                              result->judge, result->max_error));
    if (!isnan(result->cache_error)) DNK_CLI_TRY(dnk_cli_print(err, "cache error   %.2g\n", result->cache_error));
    return dnk_cli_print(err, "tolerance     %.2g\n%s%s%s", result->tolerance, result->ok ? "ok: " : "",
                         result->ok ? result->detail : "", result->ok ? "\n" : "");
}

static dnk_status run(const void *data, dnk_error *err) {
    const verify_settings *settings = data;
    dnk_verification result = {.struct_size = sizeof result};
    DNK_CLI_TRY(dnk_cli_model_verify(&settings->model, &result, err));
    const dnk_status printed = (settings->json ? print_json : print_table)(&result, err);
    return result.ok ? printed : dnk_cli_fail(err, DNK_DEVICE_ERROR, "on %s, %s", result.device, result.detail);
}

const dnk_cli_command dnk_cli_command_verify = {
    .name = "verify",
    .summary = "Check that a device computes what the CPU does",
    .details = "Compares logits and each layer's keys and values, over several chunks, decode steps and a rewind.\n"
               "Exits with 1 if they differ. Needs no tokenizer.\n",
    .flags = flags,
    .settings_size = sizeof(verify_settings),
    .run = run,
};
