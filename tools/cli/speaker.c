#include "cli/speaker.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/console.h"
#include "common/clock.h"

enum { LEAST_KEPT = 4 }; /* What a shift keeps by default. */

double dnk_cli_tally_rate(dnk_cli_tally tally) {
    return tally.tokens ? (double)tally.tokens / tally.seconds : NAN;
}

static void count_since(dnk_cli_tally *tally, size_t tokens, double start) {
    tally->tokens += tokens;
    if (tokens) tally->seconds += dnk_now() - start;
}

static dnk_status prefill(dnk_cli_speaker *speaker, const int32_t *prompt, size_t count, dnk_cli_answer *answer,
                          dnk_error *err) {
    DNK_CLI_TRY(dnk_cli_model_check_room(&speaker->model, "the prompt", count, err));
    const double start = dnk_now();
    const float *logits = NULL;
    DNK_CLI_TRY(dnk_sequence_assign(speaker->model.sequence, prompt, count, &answer->reused_tokens, err));
    DNK_CLI_TRY(dnk_sequence_logits(speaker->model.sequence, &logits, err));
    count_since(&speaker->prefill, count - answer->reused_tokens, start);
    return DNK_OK;
}

static dnk_status keep_piece(const dnk_piece *piece, FILE *text, dnk_cli_answer *answer, dnk_error *err) {
    answer->finish = piece->finish;
    if (piece->token >= 0 && json_array_append_new(answer->tokens, json_integer(piece->token)) != 0) {
        return dnk_cli_fail_memory(err);
    }
    return fwrite(piece->text, 1, piece->size, text) == piece->size ? DNK_OK : dnk_cli_fail_memory(err);
}

static dnk_status decode(dnk_cli_speaker *speaker, dnk_reply *reply, FILE *text, dnk_cli_answer *answer,
                         dnk_error *err) {
    const uint64_t guessed = speaker->guessed;
    const uint64_t accepted = speaker->accepted;
    while (answer->finish == DNK_FINISH_NONE) {
        const size_t steps = json_array_size(answer->tokens) > 0; /* The first call only samples. */
        const double start = dnk_now();
        dnk_piece piece = {.struct_size = sizeof piece};
        const dnk_status status = dnk_reply_next(reply, &piece, err);
        if (status != DNK_OK) return status == DNK_CANCELLED ? DNK_OK : status;
        count_since(&speaker->decode, steps, start);
        speaker->guessed = guessed + piece.guessed;
        speaker->accepted = accepted + piece.accepted;
        speaker->talk.has_next = piece.token >= 0;
        speaker->talk.next = piece.token;
        DNK_CLI_TRY(keep_piece(&piece, text, answer, err));
        if (speaker->streams) DNK_CLI_TRY(dnk_cli_write(piece.text, piece.size, err));
    }
    return DNK_OK;
}

static dnk_status generate(dnk_cli_speaker *speaker, dnk_cli_answer *answer, dnk_error *err) {
    dnk_reply *reply = NULL;
    DNK_CLI_TRY(dnk_reply_create(speaker->model.sequence, &speaker->sampling, &reply, err));
    speaker->sampling.seed++;
    answer->tokens = json_array();
    FILE *text = open_memstream(&answer->text.data, &answer->text.size);
    dnk_status status = text && answer->tokens ? decode(speaker, reply, text, answer, err) : dnk_cli_fail_memory(err);
    if (text && (fclose(text) != 0 || !answer->text.data)) status = dnk_cli_fail_memory(err);
    dnk_reply_destroy(reply);
    return status;
}

static dnk_status speak(dnk_cli_speaker *speaker, const int32_t *prompt, size_t count, dnk_cli_answer *answer,
                        dnk_error *err) {
    if (count == 0) {
        return dnk_cli_fail(err, DNK_INVALID_ARGUMENT, "the prompt is empty, and this model has no BOS to start from");
    }
    answer->prompt_tokens = count;
    const dnk_status status = prefill(speaker, prompt, count, answer, err);
    if (status == DNK_OK) DNK_CLI_TRY(generate(speaker, answer, err));
    if (status != DNK_OK && status != DNK_CANCELLED) return status;
    if (speaker->streams) DNK_CLI_TRY(dnk_cli_write("\n", 1, err));
    if (answer->finish == DNK_FINISH_CONTEXT) {
        dnk_cli_note("note: the answer stops here, because the context of %u tokens is full (--context, --shift)",
                     speaker->model.info.context);
    }
    if (answer->finish == DNK_FINISH_LENGTH && speaker->sampling.json_schema) {
        dnk_cli_note("note: the answer stops at --max-tokens, so its JSON may be unfinished");
    }
    const uint32_t draft_context = speaker->draft.info.context;
    if (draft_context && !speaker->draft.shifts && dnk_sequence_length(speaker->model.sequence) > draft_context) {
        dnk_cli_note("note: the draft model makes no guess past its context of %u tokens (--shift)", draft_context);
    }
    const size_t dropped = dnk_sequence_dropped(speaker->model.sequence);
    if (dropped > speaker->dropped) {
        dnk_cli_note("note: %zu older tokens no longer fit the context of %u (--context)", dropped,
                     speaker->model.info.context);
    }
    speaker->dropped = dropped;
    return DNK_OK;
}

/* The tokens before the first message's text: those that two conversations with different ones have in common. */
static dnk_status measure_opening(const dnk_tokenizer *tokenizer, const char *system, size_t *out, dnk_error *err) {
    int32_t *ids[2] = {NULL, NULL};
    size_t counts[2] = {0, 0};
    const size_t first = system ? 0 : 1;
    dnk_status status = DNK_OK;
    for (size_t i = 0; i < 2 && status == DNK_OK; i++) {
        const dnk_message messages[] = {{"system", system}, {"user", i ? "A" : "1"}};
        const dnk_chat chat = {.struct_size = sizeof chat, .messages = messages + first, .message_count = 2 - first};
        status = dnk_tokenizer_encode_chat(tokenizer, &chat, &ids[i], &counts[i], NULL, NULL, err);
    }
    *out = 0;
    while (*out < counts[0] && *out < counts[1] && ids[0][*out] == ids[1][*out]) ++*out;
    dnk_free(ids[0]);
    dnk_free(ids[1]);
    return status;
}

dnk_status dnk_cli_speaker_keep_system(dnk_cli_speaker *speaker, dnk_error *err) {
    if (!speaker->model.shifts) return DNK_OK;
    size_t opening = 0;
    DNK_CLI_TRY(measure_opening(speaker->tokenizer, dnk_cli_conversation_system(&speaker->talk), &opening, err));
    if (opening <= LEAST_KEPT) return DNK_OK;
    const uint32_t context = speaker->model.info.context;
    if (opening <= (size_t)context * 3 / 4) return dnk_cli_model_keep(&speaker->model, opening, err);
    dnk_cli_note(
        "note: a shift will not keep the system prompt: its %zu tokens are over three quarters of the context of %u",
        opening, context);
    return DNK_OK;
}

dnk_status dnk_cli_speaker_resume(dnk_cli_speaker *speaker, const char *path, dnk_error *err) {
    dnk_saved report = {.struct_size = sizeof report};
    DNK_CLI_TRY(dnk_sequence_restore(speaker->model.sequence, path, &report, err));
    if (report.note[0]) dnk_cli_note("note: %s", report.note);
    return DNK_OK;
}

/* 0 if a prompt may be of any length. */
static size_t room_of(const dnk_cli_speaker *speaker) {
    return speaker->model.shifts ? 0 : speaker->model.info.context;
}

static dnk_status name_the_flag(dnk_status status, dnk_error *err) {
    if (status != DNK_CONTEXT_FULL) return status;
    const dnk_error cause = *err;
    return dnk_cli_fail(err, status, "%s (--context)", cause.message);
}

static dnk_status answer_conversation(dnk_cli_speaker *speaker, dnk_cli_answer *out, dnk_error *err) {
    const dnk_cli_conversation *talk = &speaker->talk;
    const dnk_chat chat = {.struct_size = sizeof chat,
                           .messages = talk->messages,
                           .message_count = talk->count,
                           .context = room_of(speaker)};
    int32_t *ids = NULL;
    size_t count = 0;
    DNK_CLI_TRY(
        name_the_flag(dnk_tokenizer_encode_chat(speaker->tokenizer, &chat, &ids, &count, NULL, NULL, err), err));
    const dnk_status status = speak(speaker, ids, count, out, err);
    dnk_free(ids);
    return status;
}

dnk_status dnk_cli_speaker_answer(dnk_cli_speaker *speaker, const char *message, dnk_cli_answer *out, dnk_error *err) {
    *out = (dnk_cli_answer){0};
    dnk_cli_conversation *talk = &speaker->talk;
    const size_t before = talk->count;
    DNK_CLI_TRY(dnk_cli_conversation_add(talk, "user", message, err));
    talk->has_next = false;
    dnk_status status = answer_conversation(speaker, out, err);
    if (status == DNK_OK && (out->text.size > 0 || out->finish != DNK_FINISH_NONE)) {
        status = dnk_cli_conversation_add(talk, "assistant", out->text.data, err);
    }
    if (talk->count != before + 2) dnk_cli_conversation_keep_first(talk, before);
    return status;
}

/* Speaks from what the sequence holds, the token that it lacks, and `ids`. */
static dnk_status speak_after(dnk_cli_speaker *speaker, const int32_t *ids, size_t count, dnk_cli_answer *out,
                              dnk_error *err) {
    size_t held = dnk_sequence_length(speaker->model.sequence);
    int32_t *prompt = calloc(held + 1 + count, sizeof *prompt);
    if (!prompt) return dnk_cli_fail_memory(err);
    memcpy(prompt, dnk_sequence_tokens(speaker->model.sequence), held * sizeof *prompt);
    if (speaker->talk.has_next) prompt[held++] = speaker->talk.next;
    if (count) memcpy(prompt + held, ids, count * sizeof *ids);
    const dnk_status status = speak(speaker, prompt, held + count, out, err);
    free(prompt);
    return status;
}

dnk_status dnk_cli_speaker_continue(dnk_cli_speaker *speaker, const char *text, dnk_cli_answer *out, dnk_error *err) {
    *out = (dnk_cli_answer){0};
    int32_t *ids = NULL;
    size_t count = 0;
    const uint32_t flags = dnk_sequence_length(speaker->model.sequence) ? 0 : DNK_ENCODE_ADD_SPECIAL;
    DNK_CLI_TRY(name_the_flag(
        dnk_tokenizer_encode_within(speaker->tokenizer, text, strlen(text), flags, room_of(speaker), &ids, &count, err),
        err));
    const dnk_status status = speak_after(speaker, ids, count, out, err);
    dnk_free(ids);
    return status;
}

void dnk_cli_answer_release(dnk_cli_answer *answer) {
    free(answer->text.data);
    json_decref(answer->tokens);
    *answer = (dnk_cli_answer){0};
}

typedef struct phrase {
    char text[64];
} phrase;

static phrase describe(dnk_cli_tally tally) {
    phrase result = {"0 tokens"};
    if (tally.tokens) {
        snprintf(result.text, sizeof result.text, "%zu token%s, %.1f tokens/s", tally.tokens,
                 tally.tokens == 1 ? "" : "s", dnk_cli_tally_rate(tally));
    }
    return result;
}

void dnk_cli_speaker_report(const dnk_cli_speaker *speaker) {
    const phrase prefilled = describe(speaker->prefill);
    const phrase decoded = describe(speaker->decode);
    phrase guesses = {""};
    if (speaker->sampling.lookup || speaker->sampling.draft) {
        snprintf(guesses.text, sizeof guesses.text, " | %" PRIu64 " of %" PRIu64 " guesses held", speaker->accepted,
                 speaker->guessed);
    }
    dnk_cli_note("[%s | %s weights | prefill %s | decode %s%s]", speaker->model.info.device,
                 speaker->model.info.weights, prefilled.text, decoded.text, guesses.text);
}
