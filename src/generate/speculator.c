#include "generate/speculator.h"

#include <string.h>

#include "base/size.h"
#include "generate/shifting.h"

dnk_status dnk_speculator_init(dnk_speculator *speculator, dnk_history *history, dnk_draft draft,
                               const dnk_reply_options *options, dnk_error *err) {
    *speculator = (dnk_speculator){.history = history};
    if (!options->lookup && !draft.history) return DNK_OK;
    const dnk_program *program = history->program;
    speculator->most = dnk_min(DNK_MAX_GUESSES, program->chunk - 1);
    dnk_lookup_init(&speculator->lookup);
    if (draft.history) DNK_TRY(dnk_drafter_init(&speculator->drafter, draft.history, draft.cost, options, err));
    return dnk_region_create((1 + speculator->most) * program->vocabulary * sizeof(float), "the logits of guesses",
                             &speculator->memory, err);
}

void dnk_speculator_free(dnk_speculator *speculator) {
    dnk_drafter_free(&speculator->drafter);
    dnk_region_free(&speculator->memory);
}

bool dnk_speculator_has_run(const dnk_speculator *speculator, int32_t token) {
    const dnk_history *history = speculator->history;
    return (speculator->checked || speculator->adopted) && history->ahead && history->tokens[history->length] == token;
}

void dnk_speculator_adopt(dnk_speculator *speculator, const float *logits) {
    dnk_history *history = speculator->history;
    memcpy(history->draft, logits, history->program->vocabulary * sizeof *logits);
    history->ahead = 1;
    speculator->checked = 0;
    speculator->adopted = true;
}

void dnk_speculator_observe(dnk_speculator *speculator, int32_t token) {
    if (speculator->most == 0) return;
    speculator->accepted += dnk_speculator_has_run(speculator, token);
    if (speculator->drafter.history) {
        dnk_drafter_observe(&speculator->drafter, token);
    } else {
        dnk_lookup_observe(&speculator->lookup, speculator->history->tokens, speculator->history->length, token);
    }
}

/* How many guesses may follow the next token. None causes a shift, or a move to a dearer graph. */
static size_t room_for_guesses(const dnk_history *history) {
    const dnk_step_price *price = &history->program->price;
    size_t end = history->capacity;
    for (size_t i = 0; i < price->edge_count; i++) {
        if (price->edges[i] > history->length) end = dnk_min(end, price->edges[i]);
    }
    return end > history->length ? end - history->length - 1 : 0;
}

dnk_status dnk_speculator_append(dnk_speculator *speculator, int32_t token, size_t later, const dnk_sampler *sampler,
                                 dnk_error *err) {
    dnk_history *history = speculator->history;
    float *logits = (float *)speculator->memory.data;
    if (dnk_speculator_has_run(speculator, token)) {
        const size_t row = 1 + speculator->checked - history->ahead;
        dnk_history_accept(history, speculator->adopted ? history->draft : logits + row * history->program->vocabulary);
        return DNK_OK;
    }
    speculator->adopted = false;
    speculator->checked = history->ahead = 0;
    const size_t most = dnk_min(dnk_min(speculator->most, later), room_for_guesses(history));
    const size_t length = history->length + 1;
    size_t count = 0;
    if (most) {
        history->tokens[length - 1] = token;
        if (speculator->drafter.history) {
            DNK_TRY(dnk_drafter_guess(&speculator->drafter, history, sampler, length, most, &count, err));
        } else {
            count = dnk_lookup_guess(&speculator->lookup, &history->program->price, history->tokens, length, most);
        }
    }
    if (count == 0) return dnk_history_append(history, &token, 1, 0, NULL, err);
    DNK_TRY(dnk_history_look_ahead(history, count, logits, err));
    speculator->checked = count;
    speculator->guessed += count;
    return DNK_OK;
}
