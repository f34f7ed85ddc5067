#include "api/reply.h"

#include <stdlib.h>

#include "api/sized.h"
#include "api/tokenizer.h"
#include "base/size.h"

/* Sizes of one family may differ in how many logits pad the vocabulary, and in a few special tokens at its end. */
static dnk_status compare_vocabularies(const dnk_vocabulary *ours, const dnk_vocabulary *draft, dnk_error *err) {
    const size_t sizes[] = {dnk_vocabulary_size(ours), dnk_vocabulary_size(draft)};
    for (int32_t id = 0; (size_t)id < dnk_max(sizes[0], sizes[1]); id++) {
        const dnk_str a = dnk_vocabulary_piece(ours, id);
        const dnk_str b = dnk_vocabulary_piece(draft, id);
        const bool is_spare =
            (!b.size && dnk_vocabulary_is_special(ours, id)) || (!a.size && dnk_vocabulary_is_special(draft, id));
        if (dnk_str_equal(a, b) || is_spare) continue;
        return dnk_fail(err, DNK_INVALID_ARGUMENT,
                        "the draft model has another vocabulary: its token %d is '%.*s', not '%.*s'", (int)id,
                        DNK_STR_ARG(b), DNK_STR_ARG(a));
    }
    return DNK_OK;
}

/* A decode step reads all the weights, and the draft's has some work of its own besides. */
static float estimate_cost(const dnk_model *model, const dnk_model *draft) {
    dnk_model_info ours = {.struct_size = sizeof ours};
    dnk_model_info theirs = {.struct_size = sizeof theirs};
    dnk_model_describe(model, &ours, NULL);
    dnk_model_describe(draft, &theirs, NULL);
    const bool known = ours.weight_bytes && theirs.weight_bytes;
    return 0.03F + (known ? (float)theirs.weight_bytes / (float)ours.weight_bytes : 0.25F);
}

static dnk_status read_draft(const dnk_sequence *sequence, const dnk_vocabulary *vocabulary,
                             const dnk_reply_options *options, dnk_draft *out, dnk_error *err) {
    *out = (dnk_draft){0};
    dnk_sequence *draft = options->draft;
    if (!draft) return DNK_OK;
    if (options->lookup) return dnk_fail(err, DNK_INVALID_ARGUMENT, "give lookup or a draft, not both");
    if (draft == sequence) return dnk_fail(err, DNK_INVALID_ARGUMENT, "a sequence cannot be its own draft");
    const dnk_tokenizer *tokenizer = NULL;
    const dnk_status status = dnk_model_tokenizer(draft->model, &tokenizer, err);
    DNK_TRY(dnk_annotate(err, status, "the draft model"));
    DNK_TRY(compare_vocabularies(vocabulary, dnk_text_vocabulary(tokenizer), err));
    *out = (dnk_draft){&draft->history, estimate_cost(sequence->model, draft->model)};
    return DNK_OK;
}

static dnk_status start(dnk_reply *reply, dnk_history *history, dnk_draft draft, const dnk_tokenizer *tokenizer,
                        dnk_reply_options options, dnk_error *err) {
    dnk_lexicon lexicon = {.vocabulary = dnk_text_vocabulary(tokenizer)};
    lexicon.end_ids = dnk_text_end_ids(tokenizer, &lexicon.end_count);
    if (!options.chat) {
        if (options.tool_name || options.tool_required || options.single_call) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "tool_name, tool_required and single_call need a chat");
        }
        return dnk_generator_init(&reply->generator, history, draft, lexicon, NULL, &options, err);
    }
    DNK_TRY(dnk_reply_parts_create(&options, dnk_text_settings(tokenizer), &reply->parts, err));
    const dnk_reply_plan *plan = dnk_reply_parts_plan(reply->parts);
    const dnk_outline *outline = plan->outline.form_count ? &plan->outline : NULL;
    options.stop_count = 0; /* The parts look for them, in the text alone. */
    DNK_TRY(dnk_generator_init(&reply->generator, history, draft, lexicon, outline, &options, err));
    reply->generator.markers = plan->markers.data;
    return DNK_OK;
}

dnk_status dnk_reply_create(dnk_sequence *sequence, const dnk_reply_options *options, dnk_reply **out, dnk_error *err) {
    if (!out) return dnk_fail(err, DNK_INVALID_ARGUMENT, "out is NULL");
    *out = NULL;
    if (!sequence) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the sequence is NULL");
    dnk_reply_options settings;
    DNK_TRY(dnk_sized_read(options, &settings, sizeof settings, "dnk_reply_options", err));
    const dnk_tokenizer *tokenizer = NULL;
    DNK_TRY(dnk_model_tokenizer(sequence->model, &tokenizer, err));
    dnk_draft draft;
    DNK_TRY(read_draft(sequence, dnk_text_vocabulary(tokenizer), &settings, &draft, err));

    dnk_reply *reply = calloc(1, sizeof *reply);
    if (!reply) return dnk_fail_memory(err);
    const dnk_status status = start(reply, &sequence->history, draft, tokenizer, settings, err);
    if (status != DNK_OK) {
        dnk_generator_free(&reply->generator);
        dnk_reply_parts_destroy(reply->parts);
        free(reply);
        return status;
    }
    reply->sequence = sequence;
    atomic_fetch_add(&sequence->owners, 1);
    reply->draft = settings.draft;
    if (reply->draft) atomic_fetch_add(&reply->draft->owners, 1);
    *out = reply;
    return DNK_OK;
}

void dnk_reply_destroy(dnk_reply *reply) {
    if (!reply) return;
    dnk_generator_free(&reply->generator);
    dnk_reply_parts_destroy(reply->parts);
    dnk_region_free(&reply->batch_logits);
    atomic_store(&reply->sequence->history.cancel, false);
    dnk_sequence_destroy(reply->sequence);
    dnk_sequence_destroy(reply->draft);
    free(reply);
}

dnk_status dnk_reply_next(dnk_reply *reply, dnk_piece *piece, dnk_error *err) {
    if (!reply) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the reply is NULL");
    DNK_TRY(dnk_sized_check(piece, "dnk_piece", err));
    dnk_piece result;
    dnk_status status = dnk_generator_next(&reply->generator, &result, err);
    if (status == DNK_OK && reply->parts) {
        status = dnk_reply_parts_split(reply->parts, &result, err);
        reply->generator.finish = result.finish;
    }
    result.guessed = reply->generator.speculator.guessed;
    result.accepted = reply->generator.speculator.accepted;
    dnk_sized_write(piece, &result, sizeof result);
    return status;
}
