#include "generate/batch.h"

#include "base/size.h"

/* Whether its next call would run exactly one token, with no shift before it. */
static bool can_join(const dnk_generator *generator) {
    const dnk_history *history = generator->history;
    return generator->finish == DNK_FINISH_NONE && generator->pending >= 0 &&
           generator->revision == history->revision && !atomic_load(&history->cancel) &&
           history->length < history->capacity && dnk_history_usable(history) == history->length &&
           !dnk_speculator_has_run(&generator->speculator, generator->pending);
}

static dnk_status run_together(dnk_generator *const *members, size_t count, float *logits, dnk_error *err) {
    dnk_segment segments[DNK_MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        dnk_history *history = members[i]->history;
        history->ahead = 0;
        history->tokens[history->length] = members[i]->pending;
        segments[i] = (dnk_segment){history->state, history->tokens + history->length, 1, history->length, 1};
        dnk_history_will_write(history, &segments[i]);
    }
    dnk_history *first = members[0]->history;
    const dnk_step step = {.segments = segments, .segment_count = count, .logits = logits};
    DNK_TRY(dnk_history_step(first, &step, err));
    for (size_t i = 0; i < count; i++) {
        dnk_speculator_adopt(&members[i]->speculator, logits + i * first->program->vocabulary);
    }
    return DNK_OK;
}

dnk_status dnk_batch_run(dnk_generator *const *generators, size_t count, dnk_region *scratch, dnk_error *err) {
    dnk_generator *members[DNK_MAX_BATCH];
    size_t joined = 0;
    for (size_t i = 0; i < count; i++) {
        if (can_join(generators[i])) members[joined++] = generators[i];
    }
    if (joined < 2) return DNK_OK; /* One alone does better with its own guesses. */

    const dnk_program *program = members[0]->history->program;
    const size_t most = dnk_min(joined, program->chunk);
    const size_t bytes = most * program->vocabulary * sizeof(float);
    if (scratch->size < bytes) {
        dnk_region_free(scratch);
        DNK_TRY(dnk_region_create(bytes, "the logits of a batch", scratch, err));
    }
    for (size_t done = 0; done < joined; done += most) {
        DNK_TRY(run_together(members + done, dnk_min(most, joined - done), (float *)scratch->data, err));
    }
    return DNK_OK;
}
