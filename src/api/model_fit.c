/* Free memory changes from one moment to the next, mapped weights can be evicted, and a cache is touched only as it
 * fills. So what is free now only lowers the default context and gives notes. A load is refused if it could not take
 * its first chunk, or would break the caller's own limit. */
#include "api/model_fit.h"

#include "api/devices.h"
#include "base/size.h"
#include "platform/cpu.h"
#include "platform/pool.h"

enum {
    STEP = 64,           /* A lowered context is a multiple of this. */
    USEFUL_CONTEXT = 512 /* A passing shortage lowers it no further. */
};

typedef struct fitting {
    const dnk_demand *demand;
    dnk_room limit;     /* The caller's. */
    dnk_room addresses; /* Less what takes addresses and no memory. */
    dnk_room available, obtainable, ceiling;
} fitting;

static dnk_room callers_room(const dnk_model_options *options) {
    return (dnk_room){options->memory_limit ? options->memory_limit : UINT64_MAX, "the memory limit that was given"};
}

static fitting survey(const dnk_demand *demand, const dnk_needs *needs) {
    const dnk_model_options *options = &demand->settings->options;
    const dnk_budget *budget = &demand->settings->budget;
    const dnk_room unbounded = {UINT64_MAX, ""};
    fitting f = {demand,         callers_room(options), budget->addresses, budget->available, budget->obtainable,
                 budget->ceiling};
    const size_t threads = options->threads ? options->threads : dnk_cpu_fast_cores();
    const uint64_t untouched = demand->source + (uint64_t)threads * DNK_WORKER_STACK_BYTES;
    if (f.addresses.bytes != UINT64_MAX) {
        f.addresses.bytes -= untouched < f.addresses.bytes ? untouched : f.addresses.bytes;
    }
    if (needs->device.own_memory) f.available = f.obtainable = f.ceiling = unbounded;
    f.ceiling = dnk_room_least(f.ceiling, dnk_room_least(f.limit, f.addresses));
    f.available = dnk_room_least(f.available, f.ceiling);
    return f;
}

/* Lowers *needs to the largest context whose peak is within `room`, or to `floor` if none is. */
static dnk_status lower(const dnk_demand *demand, uint64_t room, size_t floor, dnk_needs *needs, dnk_error *err) {
    if (dnk_needs_peak(needs) <= room || needs->program.context <= floor) return DNK_OK;
    size_t low = floor / STEP;
    size_t high = dnk_divide_up(needs->program.context, STEP); /* Too large. */
    DNK_TRY(dnk_needs_measure(demand, floor, needs, err));
    while (dnk_needs_peak(needs) <= room && high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        dnk_needs trial;
        DNK_TRY(dnk_needs_measure(demand, middle * STEP, &trial, err));
        if (dnk_needs_peak(&trial) <= room) {
            low = middle;
            *needs = trial;
        } else {
            high = middle;
        }
    }
    return DNK_OK;
}

/* A tenth of what the system has is left to the rest of the app. A limit of the caller's is the model's alone. */
static dnk_status choose_context(const fitting *f, dnk_needs *needs, dnk_error *err) {
    const bool is_callers = f->available.bytes == f->limit.bytes;
    DNK_TRY(
        lower(f->demand, f->available.bytes - (is_callers ? 0 : f->available.bytes / 10), USEFUL_CONTEXT, needs, err));
    return lower(f->demand, f->ceiling.bytes, STEP, needs, err);
}

static bool exceeds(uint64_t need, dnk_room room, const char *what, dnk_fit *fit) {
    if (need <= room.bytes) return false;
    dnk_error_set(&fit->remark, "the model needs %s of memory %s, but only %s are available (%s)",
                  dnk_amount_of(need).text, what, dnk_amount_of(room.bytes).text, room.bound);
    return true;
}

static bool is_refused(const fitting *f, dnk_fit *fit) {
    const dnk_needs *needs = &fit->needs;
    const uint64_t peak = dnk_needs_peak(needs);
    const uint64_t start = peak - needs->cache + needs->first_cache;
    const uint64_t evictable =
        f->demand->mapped && !needs->device.copies_weights ? needs->weights + needs->tokenizer : 0;
    dnk_error with_context;
    dnk_error_set(&with_context, "with a context of %zu tokens", needs->program.context);
    return exceeds(peak, f->limit, with_context.message, fit) || exceeds(start, f->ceiling, "to start", fit) ||
           exceeds(start - evictable, f->obtainable, evictable ? "besides its mapped weights" : "to start", fit);
}

dnk_error dnk_fit_reading_note(const dnk_model_settings *settings, uint64_t bytes) {
    const dnk_room system = dnk_room_least(settings->budget.available, settings->budget.addresses);
    const dnk_room room = dnk_room_least(system, callers_room(&settings->options));
    dnk_error note = {""};
    if (bytes <= room.bytes) return note;
    dnk_error_set(&note,
                  "reading tokenizer.json takes up to %s of memory for a moment, and %s are available (%s); a .dnk "
                  "file is spared that",
                  dnk_amount_of(bytes).text, dnk_amount_of(room.bytes).text, room.bound);
    return note;
}

dnk_status dnk_fit_find(const dnk_demand *demand, dnk_fit *out, dnk_error *err) {
    *out = (dnk_fit){.reading = dnk_fit_reading_note(demand->settings, demand->text_reading)};
    dnk_needs *needs = &out->needs;
    DNK_TRY(dnk_needs_measure(demand, 0, needs, err));
    const dnk_needs wanted = *needs;
    const fitting f = survey(demand, needs);
    if (!demand->settings->options.context) DNK_TRY(choose_context(&f, needs, err));
    out->available = f.available.bytes;
    out->fits = !is_refused(&f, out);
    if (!out->fits) return DNK_OK;

    const dnk_amount available = dnk_amount_of(f.available.bytes);
    const bool is_short = dnk_needs_peak(needs) > f.available.bytes;
    const char *risk = is_short ? "; the model may run slowly or run out of memory" : "";
    if (needs->program.context < wanted.program.context) {
        dnk_error_set(&out->remark,
                      "the context is %zu tokens, since %zu would need %s of memory and %s are available (%s)%s",
                      needs->program.context, wanted.program.context, dnk_amount_of(dnk_needs_peak(&wanted)).text,
                      available.text, f.available.bound, risk);
    } else if (is_short) {
        dnk_error_set(&out->remark, "a full context of %zu tokens needs %s of memory, and %s are available (%s)%s",
                      needs->program.context, dnk_amount_of(dnk_needs_peak(needs)).text, available.text,
                      f.available.bound, risk);
    }
    return DNK_OK;
}

dnk_status dnk_fit_find_on_best(const dnk_demand *demand, dnk_fit *out, dnk_error *err) {
    dnk_model_settings settings = *demand->settings;
    dnk_demand preferred = *demand;
    preferred.settings = &settings;
    settings.backend = demand->imported ? dnk_device_preferred(&settings.options) : NULL;
    if (settings.backend && dnk_fit_find(&preferred, out, NULL) == DNK_OK && out->fits) return DNK_OK;
    return dnk_fit_find(demand, out, err);
}

dnk_status dnk_fit_accept(const dnk_fit *fit, dnk_buffer *notes, dnk_error *err) {
    if (!fit->fits) return dnk_fail(err, DNK_OUT_OF_MEMORY, "%s", fit->remark.message);
    if (!notes) return DNK_OK;
    if (fit->reading.message[0]) dnk_buffer_printf(notes, "%s\n", fit->reading.message);
    if (fit->remark.message[0]) dnk_buffer_printf(notes, "%s\n", fit->remark.message);
    return notes->failed ? dnk_fail_memory(err) : DNK_OK;
}
