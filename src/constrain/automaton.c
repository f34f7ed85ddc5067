/* The subset construction: a state is the set of the regex's steps that a text can have reached. */
#include "constrain/automaton.h"

#include <stdlib.h>

#include "base/map.h"

dnk_status dnk_work_spend(uint64_t *spent, uint64_t steps, dnk_error *err) {
    *spent += steps;
    if (*spent <= DNK_MAX_WORK) return DNK_OK;
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the schema expands past the limit of %d steps of work", DNK_MAX_WORK);
}

typedef struct state {
    const uint32_t *steps; /* Ascending, and no forks. */
    size_t count;
} state;

typedef struct builder {
    const dnk_regex *regex;
    uint64_t *spent;
    dnk_error *err;
    dnk_arena scratch;
    dnk_map known; /* From a state's steps. */
    state *states;
    size_t state_count;
    uint32_t *visits; /* [steps], the last search that met each. */
    uint32_t search;
    uint32_t *seeds, *last_seeds, *reached; /* [steps] */
    uint16_t *next;
    size_t next_capacity;
    uint32_t *shortest;
} builder;

static int compare_numbers(const void *a, const void *b) {
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

static void visit(builder *b, uint32_t step, size_t *count) {
    if (step == 0 || b->visits[step] == b->search) return;
    b->visits[step] = b->search;
    b->reached[(*count)++] = step;
}

/* Fills `reached` with what the seeds lead to without reading. */
static size_t spread(builder *b, const uint32_t *seeds, size_t seed_count, bool at_start, bool at_end) {
    size_t count = 0;
    b->search++;
    for (size_t i = 0; i < seed_count; i++) visit(b, seeds[i], &count);
    for (size_t i = 0; i < count; i++) {
        const dnk_regex_step *step = &b->regex->steps[b->reached[i]];
        if (step->op == DNK_REGEX_FORK) visit(b, step->other, &count);
        if (step->op == DNK_REGEX_FORK || (step->op == DNK_REGEX_START && at_start) ||
            (step->op == DNK_REGEX_END && at_end)) {
            visit(b, step->next, &count);
        }
    }
    *b->spent += 2 * count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const dnk_regex_op op = b->regex->steps[b->reached[i]].op;
        if (op != DNK_REGEX_FORK && op != DNK_REGEX_START) b->reached[kept++] = b->reached[i];
    }
    return kept;
}

static bool is_match(builder *b, const state *it, bool at_start) {
    uint32_t goals = 0;
    const size_t count = spread(b, it->steps, it->count, at_start, true);
    for (size_t i = 0; i < count; i++) {
        const dnk_regex_step *step = &b->regex->steps[b->reached[i]];
        if (step->op == DNK_REGEX_GOAL) goals |= 1U << step->other;
    }
    return goals == b->regex->wanted;
}

static dnk_status find_state(builder *b, const uint32_t *seeds, size_t seed_count, uint16_t *out) {
    const bool at_start = b->state_count == 0;
    const size_t count = spread(b, seeds, seed_count, at_start, false);
    qsort(b->reached, count, sizeof *b->reached, compare_numbers);
    DNK_TRY(dnk_work_spend(b->spent, 8 * count, b->err));
    dnk_str key = {(const char *)b->reached, count * sizeof *b->reached};
    state *it = dnk_map_get(&b->known, key);
    if (!it) {
        if (b->state_count == DNK_MAX_STATES) {
            return dnk_fail(b->err, DNK_LIMIT_EXCEEDED, "it is over the limit of %d states", DNK_MAX_STATES);
        }
        it = &b->states[b->state_count];
        *it = (state){dnk_arena_copy(&b->scratch, b->reached, count, sizeof *b->reached), count};
        key.data = (const char *)it->steps;
        if (!it->steps || (!at_start && !dnk_map_put(&b->known, key, it))) return dnk_fail_memory(b->err);
        b->shortest[b->state_count++] = is_match(b, it, at_start) ? 0 : DNK_NEVER;
    }
    *out = (uint16_t)(it - b->states);
    return DNK_OK;
}

/* Fills `seeds` with the steps that follow a character. */
static size_t read_character(builder *b, const state *from, uint32_t character) {
    if (character == 0 || (character >= 0xD800 && character <= 0xDFFF)) return 0;
    size_t count = 0;
    for (size_t i = 0; i < from->count; i++) {
        const dnk_regex_step *step = &b->regex->steps[from->steps[i]];
        const dnk_regex_range *ranges = b->regex->ranges + step->first_range;
        size_t k = 0;
        while (k < step->range_count && (character < ranges[k].first || character > ranges[k].last)) k++;
        if (k < step->range_count) b->seeds[count++] = step->next;
        *b->spent += 1 + k / 4;
    }
    return count;
}

static dnk_status fill_row(builder *b, const dnk_automaton *automaton, size_t from) {
    if (!DNK_RESERVE(b->next, b->next_capacity, (from + 1) * automaton->class_count)) return dnk_fail_memory(b->err);
    uint16_t *row = b->next + from * automaton->class_count;
    size_t last_count = SIZE_MAX;
    for (size_t k = 0; k < automaton->class_count; k++) {
        const size_t count = read_character(b, &b->states[from], automaton->firsts[k]);
        DNK_TRY(dnk_work_spend(b->spent, 1, b->err));
        if (count == last_count && memcmp(b->seeds, b->last_seeds, count * sizeof *b->seeds) == 0) {
            row[k] = row[k - 1];
        } else {
            DNK_TRY(find_state(b, b->seeds, count, &row[k]));
            memcpy(b->last_seeds, b->seeds, count * sizeof *b->seeds);
            last_count = count;
        }
    }
    return DNK_OK;
}

static dnk_status find_classes(builder *b, dnk_arena *arena, dnk_automaton *out) {
    static const uint32_t always[] = {0, 1, 0xD800, 0xE000, DNK_CHARACTERS_END};
    size_t count = sizeof always / sizeof *always;
    DNK_TRY(dnk_work_spend(b->spent, 32 * b->regex->range_count + 8 * b->regex->step_count, b->err));
    uint32_t *edges = dnk_arena_alloc(&b->scratch, count + 2 * b->regex->range_count, sizeof *edges);
    if (!edges) return dnk_fail_memory(b->err);
    memcpy(edges, always, sizeof always);
    for (size_t i = 0; i < b->regex->range_count; i++) {
        edges[count++] = b->regex->ranges[i].first;
        edges[count++] = b->regex->ranges[i].last + 1;
    }
    qsort(edges, count, sizeof *edges, compare_numbers);
    for (size_t i = 1; i < count; i++) {
        if (edges[i] != edges[out->class_count]) edges[++out->class_count] = edges[i];
    }
    for (uint8_t character = 0, k = 0; character < 128; character++) {
        k += edges[k + 1] == character;
        out->ascii_classes[character] = k;
    }
    out->firsts = dnk_arena_copy(arena, edges, out->class_count + 1, sizeof *edges);
    return out->firsts ? DNK_OK : dnk_fail_memory(b->err);
}

/* States are numbered by their distance from the start, so a few passes from the last settle them. */
static dnk_status find_shortest(builder *b, size_t class_count) {
    for (bool changed = true; changed;) {
        changed = false;
        DNK_TRY(dnk_work_spend(b->spent, b->state_count * class_count / 2, b->err));
        for (size_t from = b->state_count; from-- > 0;) {
            for (size_t k = 0; k < class_count; k++) {
                const uint32_t length = b->shortest[b->next[from * class_count + k]] + 1;
                if (length >= b->shortest[from]) continue;
                b->shortest[from] = length;
                changed = true;
            }
        }
    }
    return DNK_OK;
}

static dnk_status build(builder *b, dnk_arena *arena, dnk_automaton *out) {
    const size_t steps = b->regex->step_count;
    b->states = dnk_arena_alloc(&b->scratch, DNK_MAX_STATES, sizeof *b->states);
    b->shortest = dnk_arena_alloc(&b->scratch, DNK_MAX_STATES, sizeof *b->shortest);
    b->visits = dnk_arena_alloc(&b->scratch, 4 * steps, sizeof *b->visits);
    if (!b->states || !b->shortest || !b->visits) return dnk_fail_memory(b->err);
    b->seeds = b->visits + steps;
    b->last_seeds = b->seeds + steps;
    b->reached = b->last_seeds + steps;
    DNK_TRY(dnk_work_spend(b->spent, DNK_MAX_STATES + b->regex->reread, b->err));
    DNK_TRY(find_classes(b, arena, out));
    uint16_t start = 0;
    DNK_TRY(find_state(b, b->regex->entries, b->regex->goal_count, &start));
    for (size_t from = 0; from < b->state_count; from++) DNK_TRY(fill_row(b, out, from));
    DNK_TRY(find_shortest(b, out->class_count));
    out->state_count = b->state_count;
    out->next = dnk_arena_copy(arena, b->next, b->state_count * out->class_count, sizeof *b->next);
    out->shortest = dnk_arena_copy(arena, b->shortest, b->state_count, sizeof *b->shortest);
    return out->next && out->shortest ? DNK_OK : dnk_fail_memory(b->err);
}

dnk_status dnk_automaton_build(const dnk_regex *regex, dnk_arena *arena, uint64_t *spent, dnk_automaton *out,
                               dnk_error *err) {
    *out = (dnk_automaton){0};
    builder b = {.regex = regex, .spent = spent, .err = err};
    const dnk_status status = build(&b, arena, out);
    free(b.next);
    dnk_map_free(&b.known);
    dnk_arena_free(&b.scratch);
    return status;
}
