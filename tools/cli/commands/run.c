/* dunnock run: answers one prompt, or chats. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/chat.h"
#include "cli/command.h"
#include "cli/console.h"

typedef struct run_settings {
    dnk_cli_model_settings model;
    const char *prompt;
    const char *system;
    const char *schema;
    const char *draft;
    const char *save;
    const char *resume;
    bool raw;
    bool json;
    dnk_reply_options sampling; /* Less the seed and the stop strings. */
    dnk_cli_seed seed;
    dnk_cli_list stop;
} run_settings;

#define FIELD(name) offsetof(run_settings, name)

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = FIELD(model)},
    {.name = "PROMPT", .type = DNK_CLI_PROSE, .offset = FIELD(prompt), .help = "The message to answer"},
    {.name = "--system",
     .type = DNK_CLI_PROSE,
     .offset = FIELD(system),
     .value = "TEXT",
     .help = "A system message to go first"},
    {.name = "--raw",
     .type = DNK_CLI_SWITCH,
     .offset = FIELD(raw),
     .help = "Continue the prompt as it is, with no chat template"},
    {.name = "--max-tokens",
     .alias = "-n",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(sampling.max_tokens),
     .value = "MAX",
     .min = 1,
     .max = UINT32_MAX,
     .help = "Most tokens in an answer (default: until it ends or the context is full)"},
    {.name = "--temperature",
     .type = DNK_CLI_REAL,
     .offset = FIELD(sampling.temperature),
     .value = "T",
     .max = 100,
     .fallback = "0.7",
     .help = "0 always takes the likeliest token"},
    {.name = "--top-k",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(sampling.top_k),
     .value = "K",
     .max = UINT32_MAX,
     .fallback = "40",
     .help = "Keep the K likeliest tokens; 0 keeps all"},
    {.name = "--top-p",
     .type = DNK_CLI_REAL,
     .offset = FIELD(sampling.top_p),
     .value = "P",
     .max = 1,
     .fallback = "0.95",
     .help = "Keep the fewest whose probabilities reach P; 1 or 0 keeps all"},
    {.name = "--min-p",
     .type = DNK_CLI_REAL,
     .offset = FIELD(sampling.min_p),
     .value = "P",
     .max = 1,
     .fallback = "0",
     .help = "Drop tokens under P times the top probability"},
    {.name = "--seed",
     .type = DNK_CLI_SEED,
     .offset = FIELD(seed),
     .value = "N",
     .help = "Makes sampling repeatable (default: a fresh one)"},
    {.name = "--stop",
     .type = DNK_CLI_LIST,
     .max = 64,
     .offset = FIELD(stop),
     .value = "TEXT",
     .help = "End the answer before this text; may repeat"},
    {.name = "--json-schema",
     .offset = FIELD(schema),
     .value = "FILE",
     .help = "Answer in JSON that satisfies this JSON Schema"},
    {.name = "--draft",
     .offset = FIELD(draft),
     .value = "none|lookup|MODEL2",
     .fallback = "none",
     .help = "Decode faster by checking guesses: from the text so far, or from a smaller model"},
    {.name = "--save",
     .offset = FIELD(save),
     .value = "FILE",
     .help = "Keep the conversation and its cache in this file"},
    {.name = "--resume", .offset = FIELD(resume), .value = "FILE", .help = "Go on from a file that --save wrote"},
    DNK_CLI_JSON_FLAG(run_settings),
    {.group = dnk_cli_model_flags, .offset = FIELD(model)},
    {0},
};

static bool is_chat(const run_settings *settings) {
    return !settings->prompt && isatty(STDIN_FILENO);
}

static dnk_status check(const void *data, dnk_error *err) {
    const run_settings *settings = data;
    if (settings->raw && settings->system) {
        return dnk_cli_fail_call(err, "--system needs the chat template, which --raw skips");
    }
    if (settings->resume && settings->system) {
        return dnk_cli_fail_call(err, "--system opens a conversation, and --resume continues one");
    }
    if (settings->schema && strcmp(settings->schema, "-") == 0 && !settings->prompt) {
        return dnk_cli_fail_call(err, "--json-schema - takes standard input, so the prompt must be an argument");
    }
    if (settings->schema && settings->stop.count) {
        return dnk_cli_fail_call(err, "--json-schema ends the answer with its JSON, which --stop could only cut short");
    }
    if (is_chat(settings) && (settings->raw || settings->json)) {
        return dnk_cli_fail_call(err, "%s needs a prompt, as an argument or from a pipe",
                                 settings->raw ? "--raw" : "--json");
    }
    return DNK_OK;
}

static dnk_status read_piped_prompt(bool raw, dnk_cli_text *out, dnk_error *err) {
    DNK_CLI_TRY(dnk_cli_read_text("-", out, err));
    if (raw) return DNK_OK;
    dnk_cli_text_drop_final_newline(out);
    return out->size ? DNK_OK : dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "no prompt: standard input is empty");
}

/* A draft model runs where the other does, but in the formats and the chunk that suit it. */
static dnk_status open_draft(const run_settings *settings, dnk_cli_speaker *speaker, dnk_error *err) {
    speaker->sampling.lookup = strcmp(settings->draft, "lookup") == 0;
    if (speaker->sampling.lookup || strcmp(settings->draft, "none") == 0) return DNK_OK;
    dnk_cli_model_settings draft = settings->model;
    draft.source = settings->draft;
    draft.options.weights = draft.options.kv = NULL;
    draft.options.group = draft.options.chunk = 0;
    const dnk_status status = dnk_cli_model_open(&draft, &speaker->draft, err);
    if (status != DNK_OK) dnk_cli_error_prefix(err, "--draft");
    speaker->sampling.draft = speaker->draft.sequence;
    return status;
}

/* Refuses a bad schema now, rather than after a long prompt or at each message of a chat. A reply needs a token. */
static dnk_status try_schema(const char *path, const dnk_cli_speaker *speaker, dnk_error *err) {
    dnk_sequence *sequence = speaker->model.sequence;
    const dnk_reply_options options = {.struct_size = sizeof options, .json_schema = speaker->sampling.json_schema};
    DNK_CLI_TRY(dnk_sequence_append(sequence, &(int32_t){0}, 1, err));
    dnk_reply *reply = NULL;
    const dnk_status status = dnk_reply_create(sequence, &options, &reply, err);
    dnk_reply_destroy(reply);
    if (status == DNK_OK) return dnk_sequence_rewind(sequence, 0, err);
    dnk_cli_error_prefix(err, dnk_cli_input_name(path));
    return status;
}

static dnk_status open_speaker(const run_settings *settings, const char *schema, dnk_cli_speaker *speaker,
                               dnk_error *err) {
    speaker->streams = !settings->json;
    dnk_reply_options *sampling = &speaker->sampling;
    *sampling = settings->sampling;
    sampling->struct_size = sizeof *sampling;
    sampling->stop = settings->stop.items;
    sampling->stop_count = settings->stop.count;
    sampling->json_schema = schema;
    sampling->seed = settings->seed.value;
    if (!settings->seed.given && getentropy(&sampling->seed, sizeof sampling->seed) != 0) {
        return dnk_cli_fail_errno(err, "draw", "a seed");
    }
    if (settings->system) DNK_CLI_TRY(dnk_cli_conversation_add(&speaker->talk, "system", settings->system, err));
    if (settings->resume) DNK_CLI_TRY(dnk_cli_conversation_read(&speaker->talk, settings->resume, settings->raw, err));
    if (settings->raw && settings->resume && settings->save) {
        DNK_CLI_TRY(dnk_cli_conversation_check_raw_save(settings->resume, settings->save, err));
    }
    DNK_CLI_TRY(dnk_cli_model_open(&settings->model, &speaker->model, err));
    DNK_CLI_TRY(dnk_model_tokenizer(speaker->model.handle, &speaker->tokenizer, err));
    if (schema) DNK_CLI_TRY(try_schema(settings->schema, speaker, err));
    DNK_CLI_TRY(open_draft(settings, speaker, err));
    if (!settings->raw) DNK_CLI_TRY(dnk_cli_speaker_keep_system(speaker, err));
    return settings->resume ? dnk_cli_speaker_resume(speaker, settings->resume, err) : DNK_OK;
}

static dnk_status print_json(const dnk_cli_speaker *speaker, const dnk_cli_answer *answer, dnk_error *err) {
    return dnk_cli_print_json(err, "{ss% sO sI sI sI sI ss ss ss so so}", "text", answer->text.data,
                              answer->text.size,                                                                  //
                              "tokens", answer->tokens,                                                           //
                              "prompt_tokens", (json_int_t)answer->prompt_tokens,                                 //
                              "reused_tokens", (json_int_t)answer->reused_tokens,                                 //
                              "guessed_tokens", (json_int_t)speaker->guessed,                                     //
                              "accepted_tokens", (json_int_t)speaker->accepted,                                   //
                              "finish_reason", answer->finish == DNK_FINISH_STOP ? "stop" : "length",             //
                              "device", speaker->model.info.device,                                               //
                              "weights", speaker->model.info.weights,                                             //
                              "prefill_tokens_per_s", dnk_cli_json_measure(dnk_cli_tally_rate(speaker->prefill)), //
                              "decode_tokens_per_s", dnk_cli_json_measure(dnk_cli_tally_rate(speaker->decode)));
}

static dnk_status answer_once(const run_settings *settings, dnk_cli_speaker *speaker, const char *prompt,
                              dnk_error *err) {
    dnk_cli_answer answer;
    dnk_status status = settings->raw ? dnk_cli_speaker_continue(speaker, prompt, &answer, err)
                                      : dnk_cli_speaker_answer(speaker, prompt, &answer, err);
    if (status == DNK_OK && settings->json) status = print_json(speaker, &answer, err);
    dnk_cli_answer_release(&answer);
    if (status == DNK_OK && settings->save) {
        status = dnk_cli_conversation_save(&speaker->talk, speaker->model.sequence, settings->save, err);
    }
    return status;
}

static dnk_status run(const void *data, dnk_error *err) {
    const run_settings *settings = data;
    const bool chat = is_chat(settings);
    dnk_cli_text piped = {0};
    dnk_cli_text schema = {0};
    dnk_cli_speaker speaker = {0};
    dnk_status status = chat || settings->prompt ? DNK_OK : read_piped_prompt(settings->raw, &piped, err);
    if (status == DNK_OK && settings->schema) status = dnk_cli_read_text(settings->schema, &schema, err);
    if (status == DNK_OK) status = open_speaker(settings, schema.data, &speaker, err);
    if (status == DNK_OK) {
        status = chat ? dnk_cli_chat(&speaker, settings->save, err)
                      : answer_once(settings, &speaker, settings->prompt ? settings->prompt : piped.data, err);
    }
    if (status == DNK_OK) dnk_cli_speaker_report(&speaker);
    dnk_cli_model_close(&speaker.draft);
    dnk_cli_model_close(&speaker.model);
    dnk_cli_conversation_free(&speaker.talk);
    free(piped.data);
    free(schema.data);
    return status;
}

const dnk_cli_command dnk_cli_command_run = {
    .name = "run",
    .summary = "Answer a prompt, or chat",
    .details = "With no PROMPT, reads it from a pipe, or chats on a terminal.\n"
               "The context defaults to the model's own, up to 8192 tokens.\n",
    .flags = flags,
    .settings_size = sizeof(run_settings),
    .check = check,
    .run = run,
};
