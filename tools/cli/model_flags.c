#include "cli/model_flags.h"

enum { MAX_THREADS = 256 }; /* The library's limit. */

static bool lists(const char *list, const char *name) {
    for (const char *item = list; *item; item += *item == ',') {
        const size_t size = strcspn(item, ",");
        if (size == strlen(name) && strncmp(item, name, size) == 0) return true;
        item += size;
    }
    return false;
}

static dnk_status check_variant(const char *name, dnk_error *err) {
    dnk_device_info device = {.struct_size = sizeof device};
    for (size_t i = 0; dnk_device_describe(i, &device, NULL) == DNK_OK; i++) {
        if (lists(device.variants, name)) return DNK_OK;
    }
    return dnk_cli_fail_call(err, "--variant '%s' is not among the kernel sets that 'dunnock devices' lists", name);
}

#define FIELD(name) offsetof(dnk_cli_model_settings, name)

const dnk_cli_flag dnk_cli_model_operand[] = {
    {.name = "MODEL",
     .offset = FIELD(source),
     .required = true,
     .help = "A Hugging Face id (org/name[:Q4_K_M]), a safetensors folder, a GGUF, ONNX or .dnk file, or an export"},
    {0},
};

const dnk_cli_flag dnk_cli_model_flags[] = {
    {.name = "--device",
     .offset = FIELD(options.device),
     .choices = "auto|cpu|gpu|npu|reference",
     .fallback = "auto",
     .help = "Where the model runs"},
    {.name = "--weights",
     .offset = FIELD(options.weights),
     .choices = "auto|e0m4|q4|q8|f16|f32",
     .fallback = "auto",
     .help = "Format of the weights; auto is q8 below 0.5B parameters, else q4"},
    {.name = "--kv",
     .offset = FIELD(options.kv),
     .choices = "auto|q8|f16|f32",
     .fallback = "auto",
     .help = "Format of the KV cache; auto is q8 for quantized weights on the CPU"},
    {.name = "--group",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(options.group),
     .choices = "16|32|64|128|256",
     .max = 256,
     .help = "Weights per scale (default: the format's own)"},
    {.name = "--threads",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(options.threads),
     .value = "N",
     .min = 1,
     .max = MAX_THREADS,
     .help = "CPU threads (default: one for each fast core)"},
    {.name = "--context",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(options.context),
     .value = "N",
     .min = 1,
     .max = DNK_CLI_MAX_CONTEXT,
     .help = "Most tokens that the model holds at once"},
    {.name = "--memory",
     .type = DNK_CLI_BYTES,
     .offset = FIELD(options.memory_limit),
     .value = "SIZE",
     .help = "Most memory for the model and a full context, such as 1.5GB"},
    {.name = "--shift",
     .type = DNK_CLI_SWITCH,
     .offset = FIELD(shift),
     .help = "Go on past a full context, dropping the oldest tokens but the first"},
    {.name = "--chunk",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(options.chunk),
     .value = "N",
     .min = 1,
     .max = DNK_CLI_MAX_CONTEXT,
     .help = "Tokens per prefill step (default: what suits the device)"},
    {.name = "--variant",
     .offset = FIELD(options.variant),
     .value = "NAME",
     .check = check_variant,
     .help = "Force one of the kernel sets that 'dunnock devices' lists"},
    {.name = "--priority",
     .offset = FIELD(options.priority),
     .choices = "auto|low|normal|high",
     .fallback = "auto",
     .help = "Priority of the work; auto is low on a GPU, normal on an NPU"},
    {.name = "--responsiveness",
     .type = DNK_CLI_REAL,
     .offset = FIELD(options.responsiveness),
     .value = "MS",
     .min = 0.01,
     .max = 60000,
     .help = "Longest that one submission may occupy the GPU (default: 8)"},
    {.name = "--soc",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(options.soc),
     .value = "N",
     .min = 1,
     .max = UINT16_MAX,
     .help = "QNN's number for the NPU's chip (default: this one; 69 if simulated)"},
    {.name = "--npu-mode",
     .offset = FIELD(options.npu_mode),
     .value = "MODE",
     .help = "QNN's performance mode, such as burst or power_saver"},
    {.name = "--no-cache",
     .type = DNK_CLI_SWITCH,
     .offset = FIELD(no_cache),
     .help = "Pack the weights in memory, and keep no copy on disk"},
    {.name = "--no-mmap",
     .type = DNK_CLI_SWITCH,
     .offset = FIELD(options.no_mmap),
     .help = "Copy the weights into memory, so that their file may change"},
    {0},
};

dnk_status dnk_cli_model_check_calibration(const dnk_cli_model_settings *settings, const char *calibration,
                                           dnk_error *err) {
    const char *weights = settings->options.weights;
    if (!calibration || !weights || strcmp(weights, "auto") == 0 || strcmp(weights, "q4") == 0) return DNK_OK;
    return dnk_cli_fail_call(err, "--calibration makes q4 weights, not %s", weights);
}
