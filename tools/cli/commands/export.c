/* dunnock export: writes static ONNX graphs. */
#include <signal.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/dims.h"
#include "cli/input.h"
#include "cli/model.h"
#include "cli/supervisor.h"

enum { MAX_CONTEXTS = 16 };

typedef struct export_settings {
    dnk_cli_model_settings model;
    const char *output;
    uint32_t window;
    const char *contexts;
    const char *activations;
    const char *calibration;
    const char *layout;
    dnk_cli_list dims;
    bool compile;
    bool json;
} export_settings;

/* Returns how many there are, or 0 for a text of another form. */
static size_t read_contexts(const char *text, size_t out[MAX_CONTEXTS]) {
    for (size_t count = 0; count < MAX_CONTEXTS; text++) {
        text += strspn(text, " ");
        const size_t digits = strspn(text, "0123456789");
        const unsigned long long value = digits ? strtoull(text, NULL, 10) : 0;
        if (value < 1 || value > DNK_CLI_MAX_CONTEXT) break;
        out[count++] = (size_t)value;
        text += digits + strspn(text + digits, " ");
        if (*text != ',') return *text ? 0 : count;
    }
    return 0;
}

static dnk_status check_contexts(const char *text, dnk_error *err) {
    size_t contexts[MAX_CONTEXTS];
    if (read_contexts(text, contexts)) return DNK_OK;
    return dnk_cli_fail_call(err, "--context takes up to %d whole numbers from 1 to %d, like 512,2048, not '%s'",
                             MAX_CONTEXTS, DNK_CLI_MAX_CONTEXT, text);
}

#define FIELD(name) offsetof(export_settings, name)

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = FIELD(model)},
    {.name = "--output",
     .alias = "-o",
     .offset = FIELD(output),
     .required = true,
     .value = "DIR",
     .help = "A new or empty folder, or an earlier export"},
    {.name = "--window",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(window),
     .value = "N",
     .min = 1,
     .max = DNK_CLI_MAX_CONTEXT,
     .help = "Tokens that the prompt's graph takes at once (default: 64)"},
    {.name = "--context",
     .offset = FIELD(contexts),
     .value = "N,N...",
     .check = check_contexts,
     .help = "Context sizes, each with its own graphs (default: 512,2048)"},
    {.name = "--activations",
     .offset = FIELD(activations),
     .choices = "float|uint16",
     .help = "uint16 has a uint8 cache, and needs --calibration (default: float)"},
    {.name = "--calibration",
     .offset = FIELD(calibration),
     .value = "FILE|self",
     .help = "A text for q4 weights and uint16 activations; self: the model writes it"},
    {.name = "--layout",
     .offset = FIELD(layout),
     .choices = "native|genai|aihub",
     .help = "For Dunnock, ONNX Runtime GenAI or Qualcomm AI Hub (default: native)"},
    {.name = "--compile",
     .type = DNK_CLI_SWITCH,
     .offset = FIELD(compile),
     .help = "Also write QNN context binaries, for the chip of --soc"},
    {.group = dnk_cli_dim_flag, .offset = FIELD(dims)},
    DNK_CLI_JSON_FLAG(export_settings),
    {.group = dnk_cli_model_flags, .offset = FIELD(model)},
    {0},
};

static dnk_status check(const void *data, dnk_error *err) {
    const export_settings *s = data;
    const bool aihub = s->layout && strcmp(s->layout, "aihub") == 0;
    const bool integers = s->activations ? strcmp(s->activations, "uint16") == 0 : aihub;
    if (aihub && !integers) return dnk_cli_fail_call(err, "--layout aihub has uint16 activations");
    if (integers && !s->calibration) {
        return dnk_cli_fail_call(err, "%s needs --calibration FILE, a few pages of typical text",
                                 aihub ? "--layout aihub" : "--activations uint16");
    }
    if (!integers) DNK_CLI_TRY(dnk_cli_model_check_calibration(&s->model, s->calibration, err));
    if (s->dims.count && (s->window || s->contexts || s->activations || s->calibration || s->layout)) {
        return dnk_cli_fail_call(err, "--dim is for plain graphs, which take no --window, --context, --activations, "
                                      "--calibration or --layout");
    }
    if (s->window && s->model.options.chunk && s->window != s->model.options.chunk) {
        return dnk_cli_fail_call(err, "--window and --chunk mean the same here; give one of them");
    }
    return dnk_cli_dims_check(&s->dims, err);
}

/* A signal that would end the program waits until the export has stopped and removed its draft. */
static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
enum { ENDING_COUNT = sizeof endings / sizeof *endings };

static void hold_signals(sigset_t *held) {
    for (size_t i = 0; i < ENDING_COUNT; i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL) sigaddset(held, endings[i]);
    }
    sigprocmask(SIG_BLOCK, held, NULL);
}

static bool go_on(void *progress, uint64_t done, uint64_t total) {
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < ENDING_COUNT; i++) {
        if (sigismember(&pending, endings[i])) return false;
    }
    return dnk_cli_progress_update(progress, done, total);
}

static dnk_status export_path(const export_settings *settings, const char *path, dnk_cli_text calibration,
                              json_t **report, dnk_error *err) {
    size_t contexts[MAX_CONTEXTS];
    dnk_tool_size *sizes = NULL;
    dnk_status status = dnk_cli_dims_read(&settings->dims, &sizes, err);
    const dnk_tool_exporting exporting = {.sizes = sizes,
                                          .size_count = settings->dims.count,
                                          .compile = settings->compile,
                                          .window = settings->window ? settings->window : settings->model.options.chunk,
                                          .contexts = contexts,
                                          .context_count =
                                              settings->contexts ? read_contexts(settings->contexts, contexts) : 0,
                                          .activations = settings->activations,
                                          .layout = settings->layout,
                                          .calibration = calibration.data,
                                          .calibration_size = calibration.size};
    dnk_cli_progress progress = {.label = "Exporting"};
    dnk_model_options options = settings->model.options;
    options.struct_size = sizeof options;
    options.progress = go_on;
    options.user_data = &progress;
    sigset_t held;
    sigemptyset(&held);
    if (!settings->compile) hold_signals(&held);
    if (status == DNK_OK) status = dnk_tool_export(path, &options, &exporting, settings->output, report, err);
    dnk_cli_progress_end(&progress);
    sigprocmask(SIG_UNBLOCK, &held, NULL);
    dnk_cli_dims_free(sizes);
    return status;
}

static dnk_status print(const export_settings *settings, json_t *report, dnk_error *err) {
    const json_t *notes = json_object_get(report, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        dnk_cli_print_notes(json_string_value(json_array_get(notes, i)));
    }
    if (settings->json) return dnk_cli_print_json(err, "O", report);
    dnk_cli_note("Wrote %s, %.1f MB", settings->output, json_number_value(json_object_get(report, "bytes")) / 1e6);
    return DNK_OK;
}

static dnk_status run(const void *data, dnk_error *err) {
    const export_settings *settings = data;
    /* The compiler cannot be stopped, and takes minutes. */
    if (settings->compile) DNK_CLI_TRY(dnk_cli_supervise(dnk_tool_export_clean_up, settings->output, err));
    dnk_cli_text calibration = {0};
    DNK_CLI_TRY(dnk_cli_read_calibration(settings->calibration, &calibration, err));
    char *path = NULL;
    json_t *report = NULL;
    dnk_status status = dnk_cli_model_locate(settings->model.source, DNK_HUB_MODEL, &path, err);
    if (status == DNK_OK) status = export_path(settings, path, calibration, &report, err);
    if (status == DNK_OK) status = print(settings, report, err);
    json_decref(report);
    free(path);
    free(calibration.data);
    return status;
}

const dnk_cli_command dnk_cli_command_export = {
    .name = "export",
    .summary = "Write a model or an ONNX graph as static graphs, for an NPU",
    .details = "A language model gets a window graph and a one-token graph for each context, over one weights file.\n"
               "Any other graph becomes DIR/model.onnx. The folder appears whole or not at all.\n",
    .flags = flags,
    .settings_size = sizeof(export_settings),
    .check = check,
    .run = run,
};
