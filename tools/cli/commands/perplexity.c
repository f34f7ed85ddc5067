/* dunnock perplexity: how well a model predicts a text, scored as llama-perplexity scores it.
 *
 * A window of W tokens starts from an empty cache. The logits at positions W/2 to W-2 are scored, against the tokens
 * that follow them. If the tokenizer adds a BOS, that replaces the first token of each window.
 *
 * With --shift the same tokens are scored, but the whole text goes through one sequence. */
#include <math.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/input.h"
#include "cli/model.h"

enum { DEFAULT_WINDOW = 512, MIN_WINDOW = 3, MAX_CONTENDERS = 2 };

typedef struct perplexity_settings {
    dnk_cli_model_settings model;
    const char *text;
    const char *against;
    uint32_t windows;
    bool json;
} perplexity_settings;

#define FIELD(name) offsetof(perplexity_settings, name)

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = FIELD(model)},
    {.name = "--text", .offset = FIELD(text), .required = true, .value = "FILE", .help = "The text to score"},
    {.name = "--windows",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(windows),
     .value = "N",
     .min = 1,
     .max = UINT32_MAX,
     .help = "Score at most N windows (default: all)"},
    {.name = "--against",
     .offset = FIELD(against),
     .value = "MODEL2",
     .help = "Compare the predictions with those of this model in f32"},
    DNK_CLI_JSON_FLAG(perplexity_settings),
    {.group = dnk_cli_model_flags, .offset = FIELD(model)},
    {0},
};

static uint32_t window_size(const perplexity_settings *settings) {
    return settings->model.options.context ? settings->model.options.context : DEFAULT_WINDOW;
}

static dnk_status check(const void *data, dnk_error *err) {
    if (window_size(data) >= MIN_WINDOW) return DNK_OK;
    return dnk_cli_fail_call(err, "--context must be at least %d for a window to have a token to score", MIN_WINDOW);
}

typedef struct contender {
    dnk_cli_model model;
    float *logits; /* [rows][vocabulary] */
    double loss;   /* The sum of -ln p over the scored tokens. */
} contender;

typedef struct scorer {
    contender contenders[MAX_CONTENDERS]; /* MODEL, then MODEL2 if there is one. */
    size_t contender_count;
    size_t vocabulary;
    size_t rows; /* Tokens scored in one call. */
    size_t window;
    int32_t *tokens;
    size_t token_count;
    bool has_bos; /* If so, it is tokens[0]. */

    size_t windows;
    size_t scored;
    size_t agreements;
    double divergence; /* A sum over the scored tokens. */
} scorer;

/* ln p(i) = logits[i] - log_total */
typedef struct distribution {
    const float *logits;
    double log_total;
    size_t best;
} distribution;

static distribution normalize(const float *logits, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++) best = logits[i] > logits[best] ? i : best;
    double total = 0;
    for (size_t i = 0; i < count; i++) total += expf(logits[i] - logits[best]);
    return (distribution){.logits = logits, .log_total = logits[best] + log(total), .best = best};
}

/* KL(base || other), in nats. */
static double divergence(distribution base, distribution other, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double log_p = base.logits[i] - base.log_total;
        const float p = expf((float)log_p);
        if (p > 0) sum += p * (log_p - (other.logits[i] - other.log_total));
    }
    return sum;
}

static void score_row(scorer *state, size_t row, int32_t target) {
    distribution predicted[MAX_CONTENDERS] = {{0}};
    for (size_t i = 0; i < state->contender_count; i++) {
        predicted[i] = normalize(state->contenders[i].logits + row * state->vocabulary, state->vocabulary);
        state->contenders[i].loss += predicted[i].log_total - predicted[i].logits[target];
    }
    state->scored++;
    if (state->contender_count < 2) return;
    state->divergence += divergence(predicted[1], predicted[0], state->vocabulary);
    state->agreements += predicted[0].best == predicted[1].best;
}

static dnk_status score_window(scorer *state, int32_t *tokens, dnk_error *err) {
    const bool continues = state->contenders[0].model.shifts && state->windows > 0;
    const size_t left_over = continues; /* A window's last token is only a target, so it has not been run. */
    if (state->has_bos && !continues) tokens[0] = state->tokens[0];
    const size_t first = state->window / 2;
    const size_t end = state->window - 1;
    for (size_t i = 0; i < state->contender_count; i++) {
        dnk_sequence *sequence = state->contenders[i].model.sequence;
        if (!continues) DNK_CLI_TRY(dnk_sequence_rewind(sequence, 0, err));
        DNK_CLI_TRY(dnk_sequence_append(sequence, tokens - left_over, first + left_over, err));
    }
    for (size_t start = first; start < end; start += state->rows) {
        const size_t count = end - start < state->rows ? end - start : state->rows;
        for (size_t i = 0; i < state->contender_count; i++) {
            const contender *each = &state->contenders[i];
            DNK_CLI_TRY(dnk_sequence_score(each->model.sequence, tokens + start, count, count, each->logits, err));
        }
        for (size_t row = 0; row < count; row++) {
            const int32_t target = tokens[start + row + 1];
            if ((size_t)target >= state->vocabulary) {
                return dnk_cli_fail(err, DNK_INVALID_MODEL, "the tokenizer gives id %d, but the model has %zu logits",
                                    target, state->vocabulary);
            }
            score_row(state, row, target);
        }
    }
    if (isfinite(state->contenders[0].loss + state->contenders[1].loss + state->divergence)) return DNK_OK;
    return dnk_cli_fail(err, DNK_INVALID_MODEL, "the logits of window %zu are not all finite", state->windows + 1);
}

static dnk_status score_windows(scorer *state, size_t limit, dnk_error *err) {
    size_t total = state->token_count / state->window;
    if (limit && limit < total) total = limit;
    dnk_cli_progress progress = {.label = "Scoring"};
    dnk_status status = DNK_OK;
    for (; status == DNK_OK && state->windows < total; state->windows++) {
        dnk_cli_progress_update(&progress, state->windows, total);
        status = score_window(state, state->tokens + state->windows * state->window, err);
    }
    dnk_cli_progress_end(&progress);
    return status;
}

/* A tokenizer has a BOS if adding special tokens changes how a text begins. */
static dnk_status detect_bos(const dnk_tokenizer *tokenizer, bool *out, dnk_error *err) {
    int32_t first[2] = {-1, -1};
    for (int special = 0; special < 2; special++) {
        int32_t *ids = NULL;
        size_t count = 0;
        DNK_CLI_TRY(dnk_tokenizer_encode(tokenizer, "a", 1, special ? DNK_ENCODE_ADD_SPECIAL : 0, &ids, &count, err));
        if (count > 0) first[special] = ids[0];
        dnk_free(ids);
    }
    *out = first[0] != first[1];
    return DNK_OK;
}

static dnk_status encode_text(scorer *state, const char *name, const dnk_cli_text *text, dnk_error *err) {
    const dnk_tokenizer *tokenizer = NULL;
    DNK_CLI_TRY(dnk_model_tokenizer(state->contenders[0].model.handle, &tokenizer, err));
    DNK_CLI_TRY(detect_bos(tokenizer, &state->has_bos, err));
    const dnk_status status =
        dnk_tokenizer_encode(tokenizer, text->data, text->size, DNK_ENCODE_ADD_SPECIAL | DNK_ENCODE_PLAIN,
                             &state->tokens, &state->token_count, err);
    if (status != DNK_OK) {
        dnk_cli_error_prefix(err, name);
        return status;
    }
    if (state->token_count >= state->window) return DNK_OK;
    return dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "%s has %zu tokens, too few for one window of %zu (--context)", name,
                        state->token_count, state->window);
}

static dnk_status add_contender(scorer *state, const dnk_cli_model_settings *settings, dnk_error *err) {
    dnk_cli_model model;
    DNK_CLI_TRY(dnk_cli_model_open(settings, &model, err));
    contender *added = &state->contenders[state->contender_count++];
    added->model = model;
    if (added == state->contenders) {
        state->vocabulary = added->model.info.vocabulary;
        state->rows = dnk_cli_model_score_rows(&added->model);
    } else if (added->model.info.vocabulary != state->vocabulary) {
        return dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "--against needs the same vocabulary: %s has %u tokens, not %zu",
                            settings->source, added->model.info.vocabulary, state->vocabulary);
    }
    added->logits = malloc(state->rows * state->vocabulary * sizeof(float));
    return added->logits ? DNK_OK : dnk_cli_fail_memory(err);
}

static dnk_status prepare(const perplexity_settings *settings, const dnk_cli_text *text, scorer *state,
                          dnk_error *err) {
    dnk_cli_model_settings model = settings->model;
    model.options.context = window_size(settings);
    DNK_CLI_TRY(add_contender(state, &model, err));
    DNK_CLI_TRY(encode_text(state, dnk_cli_input_name(settings->text), text, err));
    if (!settings->against) return DNK_OK;
    model.source = settings->against;
    model.options = (dnk_model_options){.device = "cpu",
                                        .weights = "f32",
                                        .kv = "f32",
                                        .threads = model.options.threads,
                                        .context = model.options.context};
    return add_contender(state, &model, err);
}

static dnk_status print_result(const scorer *state, bool json, dnk_error *err) {
    const bool compared = state->contender_count == 2;
    const double scored = (double)state->scored;
    const double perplexity = exp(state->contenders[0].loss / scored);
    const double against = compared ? exp(state->contenders[1].loss / scored) : NAN;
    const double kl = compared ? fmax(0, state->divergence / scored) : NAN; /* Rounding can take it just below 0. */
    const double agreement = compared ? (double)state->agreements / scored : NAN;
    const dnk_model_info *info = &state->contenders[0].model.info;
    if (json) {
        return dnk_cli_print_json(err, "{so sI sI so so so ss ss}", "perplexity", dnk_cli_json_measure(perplexity), //
                                  "tokens", (json_int_t)state->scored,                                              //
                                  "windows", (json_int_t)state->windows,                                            //
                                  "kl_divergence", dnk_cli_json_measure(kl),                                        //
                                  "top1_agreement", dnk_cli_json_measure(agreement),                                //
                                  "against_perplexity", dnk_cli_json_measure(against),                              //
                                  "device", info->device,                                                           //
                                  "weights", info->weights);
    }
    DNK_CLI_TRY(dnk_cli_print(err,
                              "device           %s\nweights          %s\nscored           %zu tokens in %zu x %zu\n"
                              "perplexity       %.4f\n",
                              info->device, info->weights, state->scored, state->windows, state->window, perplexity));
    if (!compared) return DNK_OK;
    return dnk_cli_print(err, "f32 perplexity   %.4f\nKL divergence    %.6f\ntop-1 agreement  %.2f%%\n", against, kl,
                         100 * agreement);
}

static dnk_status run(const void *data, dnk_error *err) {
    const perplexity_settings *settings = data;
    dnk_cli_text text;
    DNK_CLI_TRY(dnk_cli_read_text(settings->text, &text, err));
    dnk_cli_text_drop_final_newline(&text);
    scorer state = {.window = window_size(settings)};
    dnk_status status = prepare(settings, &text, &state, err);
    free(text.data);
    if (status == DNK_OK) status = score_windows(&state, settings->windows, err);
    if (status == DNK_OK) status = print_result(&state, settings->json, err);
    for (size_t i = 0; i < MAX_CONTENDERS; i++) {
        free(state.contenders[i].logits);
        dnk_cli_model_close(&state.contenders[i].model);
    }
    dnk_free(state.tokens);
    return status;
}

const dnk_cli_command dnk_cli_command_perplexity = {
    .name = "perplexity",
    .summary = "Score a text, and compare two models on it",
    .details = "Cuts the text into windows of --context tokens (default: 512), and scores the second half\n"
               "of each, as llama-perplexity does. --shift scores the same tokens, in one sequence that shifts.\n",
    .flags = flags,
    .settings_size = sizeof(perplexity_settings),
    .check = check,
    .run = run,
};
