#include "generate/drafter.h"

#include <math.h>

#include "base/size.h"
#include "generate/shifting.h"

enum { FIRST_PAUSE = 2, LONGEST_PAUSE = 64 };

/* The least lead in logits of each class, and how often such a guess holds before anything is known of the pair. */
static const struct {
    float lead;
    float prior;
} classes[DNK_DRAFT_CLASSES] = {{-INFINITY, 0.35F}, {0.5F, 0.5F}, {1, 0.6F}, {2, 0.75F}, {3, 0.85F}, {5, 0.95F}};

static const float typical_prior = 0.7F;

dnk_status dnk_drafter_init(dnk_drafter *drafter, dnk_history *history, float cost, const dnk_reply_options *options,
                            dnk_error *err) {
    *drafter =
        (dnk_drafter){.history = history, .cost = cost, .typical = dnk_odds_start(typical_prior), .pause = FIRST_PAUSE};
    for (size_t i = 0; i < DNK_DRAFT_CLASSES; i++) drafter->odds[i] = dnk_odds_start(classes[i].prior);
    return dnk_sampler_create(options, history->program->vocabulary, &drafter->sampler, err);
}

void dnk_drafter_free(dnk_drafter *drafter) {
    dnk_sampler_destroy(drafter->sampler);
    drafter->sampler = NULL;
}

static uint8_t class_of(const float *logits, size_t vocabulary, size_t token) {
    float rival = -INFINITY;
    for (size_t i = 0; i < vocabulary; i++) {
        if (logits[i] > rival && i != token) rival = logits[i];
    }
    uint8_t index = DNK_DRAFT_CLASSES - 1;
    while (logits[token] - rival < classes[index].lead) index--;
    return index;
}

/* The best count of guesses, if those that are not made yet each have this chance. */
static size_t plan(const dnk_drafter *drafter, const dnk_step_price *price, size_t most, float chance) {
    dnk_wager wager = {.price = price, .count = most, .made = drafter->count, .guess_cost = drafter->cost};
    for (size_t i = 0; i < most; i++) {
        wager.chances[i] = i < drafter->count ? drafter->odds[drafter->classes[i]].chance : chance;
    }
    return dnk_wager_best(&wager);
}

static bool should_start(dnk_drafter *drafter, const dnk_step_price *price, size_t most) {
    if (plan(drafter, price, most, drafter->typical.chance)) return true;
    if (!plan(drafter, price, most, 1) || drafter->rested++ < drafter->pause) return false;
    drafter->rested = 0;
    drafter->pause = dnk_min(2 * drafter->pause, LONGEST_PAUSE);
    return true;
}

/* Adds one guess, unless the draft model has no room for it or picks an id that the target lacks. */
static dnk_status guess_one(dnk_drafter *drafter, size_t target_vocabulary, dnk_error *err) {
    dnk_history *history = drafter->history;
    if (drafter->count) {
        if (history->length == history->capacity) return DNK_OK;
        DNK_TRY(dnk_history_extend(history, &drafter->tokens[drafter->count - 1], 1, 0, NULL, err));
    }
    const float *logits = NULL;
    int32_t token = 0;
    DNK_TRY(dnk_history_logits(history, &logits, err));
    DNK_TRY(dnk_sampler_pick(drafter->sampler, logits, &token, err));
    if ((size_t)token >= target_vocabulary) return DNK_OK;
    drafter->classes[drafter->count] = class_of(logits, history->program->vocabulary, (size_t)token);
    drafter->tokens[drafter->count++] = token;
    return DNK_OK;
}

static dnk_status draft(dnk_drafter *drafter, const dnk_history *target, size_t length, size_t most, dnk_error *err) {
    size_t reused = 0;
    DNK_TRY(dnk_history_assign(drafter->history, target->tokens, length, &reused, err));
    size_t before = 0;
    do {
        before = drafter->count;
        DNK_TRY(guess_one(drafter, target->program->vocabulary, err));
    } while (drafter->count > before &&
             plan(drafter, &target->program->price, most, drafter->typical.chance) > drafter->count);
    return DNK_OK;
}

dnk_status dnk_drafter_guess(dnk_drafter *drafter, dnk_history *target, const dnk_sampler *sampler, size_t length,
                             size_t most, size_t *out_count, dnk_error *err) {
    *out_count = drafter->count = drafter->judged = 0;
    const dnk_step_price *price = &target->program->price;
    most = dnk_min(most, drafter->history->program->chunk); /* Its rings can go back that far. */
    if (!should_start(drafter, price, most)) return DNK_OK;
    if (dnk_history_check(drafter->history, 0, target->tokens, length, NULL) != DNK_OK) return DNK_OK;

    dnk_sampler_follow(drafter->sampler, sampler);
    drafter->history->leader = target;
    const dnk_status status = draft(drafter, target, length, most, err);
    drafter->history->leader = NULL;
    if (status != DNK_OK) return status == DNK_CANCELLED ? status : dnk_annotate(err, status, "in the draft model");
    *out_count = plan(drafter, price, drafter->count, 0);
    memcpy(target->tokens + length, drafter->tokens, *out_count * sizeof *drafter->tokens);
    return DNK_OK;
}

void dnk_drafter_observe(dnk_drafter *drafter, int32_t token) {
    if (drafter->judged == drafter->count) return;
    const bool held = drafter->tokens[drafter->judged] == token;
    dnk_odds_record(&drafter->odds[drafter->classes[drafter->judged]], held);
    dnk_odds_record(&drafter->typical, held);
    drafter->judged = held ? drafter->judged + 1 : drafter->count;
    if (held) drafter->pause = dnk_max(drafter->pause / 4, 1);
}
