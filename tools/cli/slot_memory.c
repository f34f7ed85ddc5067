#include "cli/slot_memory.h"

#include <stdlib.h>

#include "cli/console.h"

enum {
    STEP = 64,            /* A lowered context is a multiple of this. */
    USEFUL_CONTEXT = 512, /* What the system has free lowers it no further. */
    LOGIT_BYTES = 24,     /* For each id: a sequence's logits and sampler, and its row of a batch. */
    POSITION_BYTES = 8
};

typedef struct survey {
    dnk_cli_model_settings settings; /* Its source is a local path. */
    dnk_memory_prediction alone;     /* From before the load, which changes what is available. */
    uint32_t slots;
    uint32_t vocabulary;
    double shared_bytes;
} survey;

typedef struct layout {
    uint32_t context;
    double bytes;
} layout;

static dnk_status predict(const survey *s, uint32_t context, dnk_memory_prediction *out, dnk_error *err) {
    dnk_model_options options = s->settings.options;
    options.struct_size = sizeof options;
    options.context = context;
    *out = (dnk_memory_prediction){.struct_size = sizeof *out};
    return dnk_model_predict(s->settings.source, &options, out, err);
}

/* Local attention and static graphs keep a cache from being proportional to its context, so each size is asked for. */
static dnk_status measure(const survey *s, uint32_t context, layout *out, dnk_error *err) {
    dnk_memory_prediction one = s->alone;
    if (context != one.context) DNK_CLI_TRY(predict(s, context, &one, err));
    const double slot =
        (double)one.cache_bytes + (double)s->vocabulary * LOGIT_BYTES + (double)context * POSITION_BYTES;
    *out = (layout){context, s->shared_bytes + s->slots * slot};
    return DNK_OK;
}

/* To the largest context that is within `room`, or to `floor` if none is. */
static dnk_status lower(const survey *s, double room, uint32_t floor, layout *chosen, dnk_error *err) {
    if (chosen->bytes <= room || chosen->context <= floor) return DNK_OK;
    uint32_t low = floor / STEP, high = (chosen->context + STEP - 1) / STEP;
    DNK_CLI_TRY(measure(s, floor, chosen, err));
    while (chosen->bytes <= room && high - low > 1) {
        const uint32_t middle = low + (high - low) / 2;
        layout trial;
        DNK_CLI_TRY(measure(s, middle * STEP, &trial, err));
        if (trial.bytes <= room) {
            low = middle;
            *chosen = trial;
        } else {
            high = middle;
        }
    }
    return DNK_OK;
}

static dnk_status choose(const survey *s, uint32_t *context, dnk_error *err) {
    const dnk_model_options *options = &s->settings.options;
    const double available = (double)s->alone.available_bytes, limit = (double)options->memory_limit;
    const bool is_limited = options->memory_limit == s->alone.available_bytes;
    layout wanted;
    DNK_CLI_TRY(measure(s, *context, &wanted, err));
    layout chosen = wanted;
    if (!options->context) {
        if (!is_limited) DNK_CLI_TRY(lower(s, 0.9 * available, USEFUL_CONTEXT, &chosen, err));
        if (options->memory_limit) DNK_CLI_TRY(lower(s, limit, STEP, &chosen, err));
    }
    if (options->memory_limit && chosen.bytes > limit) {
        return dnk_cli_fail(err, DNK_OUT_OF_MEMORY,
                            "--parallel %u with a context of %u tokens needs %.1f MB, but --memory allows %.1f MB",
                            s->slots, chosen.context, chosen.bytes / 1e6, limit / 1e6);
    }
    if (chosen.context < wanted.context) {
        dnk_cli_note("note: each slot holds %u tokens, since --parallel %u with %u would need %.1f MB and %.1f MB are "
                     "available",
                     chosen.context, s->slots, wanted.context, wanted.bytes / 1e6, available / 1e6);
    }
    if (chosen.bytes > available) {
        dnk_cli_note("note: --parallel %u needs %.1f MB once all slots are full, and %.1f MB are available; the server "
                     "may run out of memory",
                     s->slots, chosen.bytes / 1e6, available / 1e6);
    }
    *context = chosen.context;
    return DNK_OK;
}

static dnk_status open_and_choose(survey *s, dnk_cli_model *model, uint32_t *out_context, dnk_error *err) {
    DNK_CLI_TRY(predict(s, s->settings.options.context, &s->alone, err));
    DNK_CLI_TRY(dnk_cli_model_open(&s->settings, model, err));
    dnk_sequence_destroy(model->sequence);
    model->sequence = NULL;
    s->vocabulary = model->info.vocabulary;
    /* The prediction's one sequence stands for the server's trial, whose cache is short. */
    s->shared_bytes = (double)(s->alone.peak_bytes - s->alone.cache_bytes + STEP * s->alone.cache_bytes_per_token);
    *out_context = model->info.context;
    return choose(s, out_context, err);
}

dnk_status dnk_cli_model_open_for_slots(const dnk_cli_model_settings *settings, uint32_t slots, dnk_cli_model *out,
                                        uint32_t *out_context, dnk_error *err) {
    *out = (dnk_cli_model){0};
    char *path = NULL;
    DNK_CLI_TRY(dnk_cli_model_locate(settings->source, DNK_HUB_MODEL, &path, err));
    survey s = {.settings = *settings, .slots = slots};
    s.settings.source = path;
    const dnk_status status = open_and_choose(&s, out, out_context, err);
    if (status != DNK_OK) dnk_cli_model_close(out);
    free(path);
    return status;
}
