#include "api/calibrate_weights.h"

#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "base/size.h"
#include "calibrate/calibrate.h"
#include "passes/passes.h"

enum { MOST_TEXT_BYTES = 4 << 20 }; /* The rest of a text is not read. */

/* A format of 4 bits or fewer that some of the weights arrive in, or NULL. */
static const dnk_format *find_narrow_source(const dnk_graph *graph) {
    if (graph->calibrated_group) return &dnk_format_q4;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            const dnk_value *value = node->inputs[i];
            const dnk_format *source = value && value->matrix ? value->matrix->format : NULL;
            if (source && source->bits > 0 && source->bits <= 4) return source;
        }
    }
    return NULL;
}

dnk_status dnk_weights_can_be_calibrated(const dnk_packer *packer, dnk_error *err) {
    const dnk_format *format = packer->settings->format;
    if (format && format != &dnk_format_q4) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "calibration makes q4 weights, not %s", format->name);
    }
    const dnk_format *source = find_narrow_source(packer->imported.graph);
    if (!source) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT,
                    "the weights are %s already, and calibration cannot undo that; give the original model",
                    source->name);
}

/* ---- Tokens ---- */

typedef struct texts {
    dnk_ids text;
    dnk_ids opening;
    dnk_ids chat_opening;
} texts;

/* What two conversations share, if they differ from the user's first word on. A model with no template has none. */
static dnk_status find_chat_opening(const dnk_tokenizer *tokenizer, dnk_ids *out, dnk_error *err) {
    static const dnk_message messages[] = {{"user", "A"}, {"user", "7"}};
    dnk_ids ids[2] = {0};
    dnk_status status = DNK_OK;
    for (size_t i = 0; i < 2 && status == DNK_OK; i++) {
        const dnk_chat chat = {.struct_size = sizeof chat, .messages = &messages[i], .message_count = 1};
        status = dnk_tokenizer_encode_chat(tokenizer, &chat, &ids[i].items, &ids[i].count, NULL, NULL, NULL);
    }
    *out = (dnk_ids){.items = ids[0].items};
    while (status == DNK_OK && out->count < dnk_min(ids[0].count, ids[1].count) &&
           out->items[out->count] == ids[1].items[out->count]) {
        out->count++;
    }
    free(ids[1].items);
    return status == DNK_OUT_OF_MEMORY ? dnk_fail_memory(err) : DNK_OK;
}

static dnk_status encode(const dnk_tokenizer *tokenizer, const dnk_weights_calibration *calibration, texts *out,
                         dnk_error *err) {
    const dnk_vocabulary *vocabulary = dnk_text_vocabulary(tokenizer);
    DNK_TRY(dnk_vocabulary_encode(vocabulary, dnk_str_of(""), NULL, DNK_ENCODE_ADD_SPECIAL, &out->opening, err));
    DNK_TRY(find_chat_opening(tokenizer, &out->chat_opening, err));
    if (dnk_str_is(calibration->text, DNK_CALIBRATION_SELF)) return DNK_OK;
    const dnk_status status =
        dnk_vocabulary_encode(vocabulary, dnk_str_cut(calibration->text, MOST_TEXT_BYTES), NULL, 0, &out->text, err);
    DNK_TRY(dnk_annotate(err, status, "the calibration text"));
    if (out->text.count >= calibration->least_tokens) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_ARGUMENT,
                    "the calibration text has %zu tokens, under the %zu that it needs; give a few pages, or 'self'",
                    out->text.count, calibration->least_tokens);
}

/* With no tokenizer, a model can still write for itself, from random tokens. */
static dnk_status read_texts(const dnk_stored_text *stored, const dnk_weights_calibration *calibration, texts *out,
                             dnk_error *err) {
    if (stored->status != DNK_OK) {
        if (dnk_str_is(calibration->text, DNK_CALIBRATION_SELF)) return DNK_OK;
        return dnk_fail(err, stored->status, "calibration needs the tokenizer: %s", stored->error.message);
    }
    dnk_tokenizer *tokenizer = NULL;
    dnk_status status = dnk_text_open(stored->vocabulary, stored->chat, &tokenizer, err);
    if (status == DNK_OK) status = encode(tokenizer, calibration, out, err);
    dnk_tokenizer_close(tokenizer);
    return status;
}

/* ---- Weights ---- */

static dnk_status choose_q4(dnk_imported *imported, size_t group, dnk_error *err) {
    dnk_weights_summary weights;
    DNK_TRY(dnk_pass_quantize(imported->graph, &dnk_format_q4, group, err));
    DNK_TRY(dnk_weights_summarize(imported->graph, &weights, err));
    const bool noted =
        !weights.changed || dnk_buffer_printf(&imported->notes,
                                              "these weights were calibrated from %s ones, so they are "
                                              "quantized twice; the original model would give better ones\n",
                                              weights.changed->name);
    return noted ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status calibrate(dnk_packer *packer, const dnk_weights_calibration *calibration, const texts *t,
                            dnk_error *err) {
    dnk_imported *imported = &packer->imported;
    if (!calibration->only_tokens) DNK_TRY(choose_q4(imported, packer->settings->options.group, err));
    if (!DNK_RESERVE(imported->mappings, imported->mapping_capacity, imported->mapping_count + 1)) {
        return dnk_fail_memory(err);
    }
    const dnk_calibrating options = {.backend = &dnk_backend_cpu,
                                     .packing = dnk_packer_export_options(packer),
                                     .folder = calibration->folder,
                                     .for_npu = calibration->for_npu,
                                     .only_tokens = calibration->only_tokens,
                                     .text = {t->text.items, t->text.count},
                                     .opening = {t->opening.items, t->opening.count},
                                     .chat_opening = {t->chat_opening.items, t->chat_opening.count}};
    dnk_calibrated result = {0};
    const dnk_status status = dnk_calibrate(imported->graph, &options, &result, err);
    imported->mappings[imported->mapping_count++] = result.scratch;
    if (calibration->tokens) {
        *calibration->tokens = (dnk_ids){result.tokens, result.token_count, .capacity = result.token_count};
    } else {
        free(result.tokens);
    }
    DNK_TRY(status);
    packer->repack = true;
    if (t->text.count == 0 || result.sampled == 0) return DNK_OK;
    const bool noted = dnk_buffer_printf(
        &imported->notes, "the calibration text was short, so the model wrote %zu of the %zu tokens for its weights\n",
        result.sampled, result.token_count);
    return noted ? DNK_OK : dnk_fail_memory(err);
}

dnk_status dnk_weights_calibrate(dnk_packer *packer, const dnk_weights_calibration *calibration, dnk_error *err) {
    if (!calibration->only_tokens) DNK_TRY(dnk_weights_can_be_calibrated(packer, err));
    texts t = {0};
    dnk_status status = read_texts(&packer->imported.text, calibration, &t, err);
    if (status == DNK_OK) status = calibrate(packer, calibration, &t, err);
    free(t.text.items);
    free(t.opening.items);
    free(t.chat_opening.items);
    return status;
}
