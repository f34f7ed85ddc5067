/* dunnock bench: prefill and decode speed, measured as llama-bench measures them. */
#include <math.h>
#include <stdlib.h>

#include "api/tooling.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/model.h"
#include "common/clock.h"

enum { MAX_REPEATS = 1000 };

typedef struct bench_settings {
    dnk_cli_model_settings model;
    uint32_t prefill;
    uint32_t decode;
    uint32_t depth;
    uint32_t repeats;
    const char *profile;
    bool json;
} bench_settings;

#define FIELD(name) offsetof(bench_settings, name)

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = FIELD(model)},
    {.name = "--prefill",
     .alias = "-p",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(prefill),
     .value = "N",
     .max = DNK_CLI_MAX_CONTEXT,
     .fallback = "512",
     .help = "Tokens to prefill; 0 skips that part"},
    {.name = "--decode",
     .alias = "-n",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(decode),
     .value = "N",
     .max = DNK_CLI_MAX_CONTEXT,
     .fallback = "128",
     .help = "Single steps to decode; 0 skips that part"},
    {.name = "--depth",
     .alias = "-d",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(depth),
     .value = "N",
     .max = DNK_CLI_MAX_CONTEXT,
     .fallback = "0",
     .help = "Tokens in the context before each part"},
    {.name = "--repeats",
     .alias = "-r",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(repeats),
     .value = "N",
     .min = 1,
     .max = MAX_REPEATS,
     .fallback = "3",
     .help = "Samples of each part"},
    {.name = "--profile",
     .offset = FIELD(profile),
     .value = "FILE",
     .help = "Write a trace of every kernel, for Perfetto"},
    DNK_CLI_JSON_FLAG(bench_settings),
    {.group = dnk_cli_model_flags, .offset = FIELD(model)},
    {0},
};

static uint32_t needed_context(const bench_settings *settings) {
    return settings->depth + (settings->prefill > settings->decode ? settings->prefill : settings->decode);
}

static dnk_status check(const void *data, dnk_error *err) {
    const bench_settings *settings = data;
    const uint32_t context = settings->model.options.context;
    if (context == 0 || settings->model.shift || context >= needed_context(settings)) return DNK_OK;
    return dnk_cli_fail_call(err, "this run needs a context of %u tokens, but --context is %u",
                             needed_context(settings), context);
}

/* One of the two things measured: `tokens` tokens, appended `step` at a time. */
typedef struct part {
    const char *name;
    size_t tokens;
    size_t step;
    size_t sample_count;
    double samples[MAX_REPEATS]; /* Tokens a second, in the order taken. */
} part;

static int compare_doubles(const void *left, const void *right) {
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* NaN for a part that was skipped. */
static double median(const part *measured) {
    const size_t count = measured->sample_count;
    if (count == 0) return NAN;
    double sorted[MAX_REPEATS];
    memcpy(sorted, measured->samples, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

/* Each append yields its last token's logits, as it would before sampling. */
static dnk_status feed(dnk_sequence *sequence, const int32_t *tokens, size_t count, size_t step, dnk_error *err) {
    for (size_t done = 0; done < count; done += step) {
        const float *logits = NULL;
        DNK_CLI_TRY(dnk_sequence_append(sequence, tokens + done, step, err));
        DNK_CLI_TRY(dnk_sequence_logits(sequence, &logits, err));
    }
    return DNK_OK;
}

/* Each sample starts from the first `depth` tokens, which cost nothing to restore unless a shift has dropped some. */
static dnk_status measure(const bench_settings *settings, dnk_sequence *sequence, const int32_t *context,
                          part *measured, dnk_error *err) {
    if (measured->tokens == 0) return DNK_OK;
    const int32_t *tokens = context + settings->depth;
    DNK_CLI_TRY(dnk_sequence_assign(sequence, context, settings->depth, NULL, err));
    DNK_CLI_TRY(feed(sequence, tokens, measured->step, measured->step, err)); /* The warm-up. */
    while (measured->sample_count < settings->repeats) {
        DNK_CLI_TRY(dnk_sequence_assign(sequence, context, settings->depth, NULL, err));
        const double start = dnk_now();
        DNK_CLI_TRY(feed(sequence, tokens, measured->tokens, measured->step, err));
        measured->samples[measured->sample_count++] = (double)measured->tokens / (dnk_now() - start);
    }
    return DNK_OK;
}

static dnk_status measure_both(const bench_settings *settings, const dnk_cli_model *model, part parts[2],
                               dnk_error *err) {
    const size_t count = needed_context(settings);
    int32_t *tokens = calloc(count + 1, sizeof *tokens);
    if (!tokens) return dnk_cli_fail_memory(err);
    /* Knuth's multiplicative hash scatters the ids over the vocabulary, the same way in every run. */
    for (size_t i = 0; i < count; i++) tokens[i] = (int32_t)((uint32_t)(i * 2654435761U) % model->info.vocabulary);
    dnk_status status = DNK_OK;
    for (size_t i = 0; status == DNK_OK && i < 2; i++) {
        status = measure(settings, model->sequence, tokens, &parts[i], err);
    }
    free(tokens);
    return status;
}

static dnk_status measure_profiled(const bench_settings *settings, const dnk_cli_model *model, part parts[2],
                                   dnk_error *err) {
    dnk_tool_profile *profile = NULL;
    DNK_CLI_TRY(dnk_tool_profile_create(model->handle, settings->profile, &profile, err));
    size_t dropped = 0;
    dnk_status status = measure_both(settings, model, parts, err);
    if (status == DNK_OK) status = dnk_tool_profile_save(profile, &dropped, err);
    if (dropped) dnk_cli_note("note: the trace is full, and lacks the last %zu kernel runs", dropped);
    dnk_tool_profile_destroy(profile);
    return status;
}

/* getrusage will not do: its figure survives exec, so it can be that of the program that started us. */
static dnk_status read_peak_rss(uint64_t *out_bytes, dnk_error *err) {
    static const char path[] = "/proc/self/status";
    static const char key[] = "VmHWM:";
    FILE *file = fopen(path, "re");
    if (!file) return dnk_cli_fail_errno(err, "read", path);
    *out_bytes = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) == 0) *out_bytes = 1024 * strtoull(line + strlen(key), NULL, 10);
    }
    fclose(file);
    return *out_bytes ? DNK_OK : dnk_cli_fail(err, DNK_UNSUPPORTED, "%s does not give the peak memory use", path);
}

/* NULL without memory. */
static json_t *samples_json(const part *measured) {
    json_t *list = json_array();
    for (size_t i = 0; i < measured->sample_count; i++) {
        if (json_array_append_new(list, dnk_cli_json_measure(measured->samples[i])) == 0) continue;
        json_decref(list);
        return NULL;
    }
    return list;
}

static dnk_status print_json(const dnk_cli_model *model, const part parts[2], uint64_t peak_rss, dnk_error *err) {
    return dnk_cli_print_json(err, "{so so so so sI sf sI ss ss ss sI sI}", "prefill_tokens_per_s",
                              dnk_cli_json_measure(median(&parts[0])),                        //
                              "decode_tokens_per_s", dnk_cli_json_measure(median(&parts[1])), //
                              "prefill_samples", samples_json(&parts[0]),                     //
                              "decode_samples", samples_json(&parts[1]),                      //
                              "weight_bytes", (json_int_t)model->info.weight_bytes,           //
                              "load_s", model->load_seconds,                                  //
                              "peak_rss_bytes", (json_int_t)peak_rss,                         //
                              "device", model->info.device,                                   //
                              "weights", model->info.weights,                                 //
                              "kv", model->info.kv,                                           //
                              "threads", (json_int_t)model->info.threads,                     //
                              "context", (json_int_t)model->info.context);
}

static dnk_status print_table(const dnk_cli_model *model, const part parts[2], uint64_t peak_rss, dnk_error *err) {
    const dnk_model_info *info = &model->info;
    DNK_CLI_TRY(dnk_cli_print(err,
                              "device    %s\nthreads   %u\nweights   %s, %.1f MB\nKV cache  %s, %u tokens\n"
                              "load      %.3f s\npeak RSS  %.1f MB\n",
                              info->device, info->threads, info->weights, (double)info->weight_bytes / 1e6, info->kv,
                              info->context, model->load_seconds, (double)peak_rss / 1e6));
    for (const part *each = parts; each < parts + 2; each++) {
        if (each->sample_count == 0) continue;
        printf("%-9s %.1f tokens/s over %zu tokens; median of", each->name, median(each), each->tokens);
        for (size_t i = 0; i < each->sample_count; i++) printf(" %.1f", each->samples[i]);
        putchar('\n');
    }
    return dnk_cli_flush(err);
}

static dnk_status run(const void *data, dnk_error *err) {
    const bench_settings *settings = data;
    dnk_cli_model_settings sized = settings->model;
    if (sized.options.context == 0) sized.options.context = needed_context(settings);
    dnk_cli_model model;
    DNK_CLI_TRY(dnk_cli_model_open(&sized, &model, err));

    part parts[2] = {
        {.name = "prefill", .tokens = settings->prefill, .step = settings->prefill},
        {.name = "decode", .tokens = settings->decode, .step = 1},
    };
    uint64_t peak_rss = 0;
    dnk_status status = (settings->profile ? measure_profiled : measure_both)(settings, &model, parts, err);
    if (status == DNK_OK) status = read_peak_rss(&peak_rss, err);
    if (status == DNK_OK) status = (settings->json ? print_json : print_table)(&model, parts, peak_rss, err);
    dnk_cli_model_close(&model);
    return status;
}

const dnk_cli_command dnk_cli_command_bench = {
    .name = "bench",
    .summary = "Measure prefill and decode speed",
    .details = "Times each part after a warm-up, as llama-bench does, and gives medians. The context defaults\n"
               "to what the run needs. Needs no tokenizer.\n",
    .flags = flags,
    .settings_size = sizeof(bench_settings),
    .check = check,
    .run = run,
};
