/* Usage: fail_each memory|disk JOB MODEL STRIDE [WORD...]
 *        fail_each repeat|locale JOB MODEL COUNT
 *        fail_each damage JOB MODEL STRIDE FILE HEADER_BYTES
 *
 * Runs a job with its Nth call failing: once, and then from that call on. N takes every STRIDEth value. The
 * first call from each place also fails once. Each run must give the status for that fault, or the result of a clean
 * run; it must leave nothing allocated or open, and the earlier output whole. `repeat` checks the same with nothing
 * failing, and `locale` does so after a change from the C locale to the environment's.
 *
 * `damage` flips a bit of FILE, and then cuts it, at every STRIDEth byte of its header and at seeded places beyond.
 * Each run must succeed or say why not, leave nothing behind, and ask the heap for a few times what a clean run does.
 *
 * Prints how many runs there were, how many failed, and the CPU time of the longest in microseconds. Each finding goes
 * to standard error, with a stack for addr2line.
 */
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/map.h"
#include "base/random.h"
#include "base/size.h"
#include "faults/inject.h"
#include "faults/jobs.h"
#include "platform/folder_writer.h"
#include "support/check.h"
#include "support/folder.h"

enum { MAX_CALLS = 1 << 20, MAX_FINDINGS = 100, WARM_UP_RUNS = 2, SKIPPED = 77 };
enum { PLACES_IN_BODY = 20, HEAP_FACTOR = 4 };

typedef struct sweep {
    const job *job;
    job_state state;
    uint64_t digest; /* Of a clean run, and of its output. */
    uint64_t output;
    size_t heap_bytes; /* Of a clean run. */
    size_t longest_us;
    size_t runs;
    size_t refusals;
    size_t findings;
} sweep;

/* Of a file, or of a folder's record of its files. 0 if there is neither. */
static uint64_t hash_output(const dnk_path *output) {
    const dnk_path path = dnk_folder_is_intact(output->text) ? folder_path(output, DNK_FOLDER_RECORD) : *output;
    dnk_bytes file;
    if (dnk_file_map(path.text, UINT64_MAX, &file, NULL) != DNK_OK) return 0;
    const uint64_t hash = dnk_hash(file.data, file.size, 0);
    dnk_file_unmap(file);
    return hash;
}

static dnk_status run_job(sweep *s, inject_plan plan) {
    s->state.digest = 0;
    s->state.error.message[0] = '\0';
    inject_start(plan);
    const dnk_status status = s->job->run(&s->state);
    inject_stop();
    return status;
}

static const inject_plan CLEAN = {.first = SIZE_MAX};

static bool runs_well(sweep *s) {
    return run_job(s, CLEAN) == DNK_OK && s->state.digest == s->digest;
}

/* These two return NULL if all is well. */
static const char *run_and_inspect(sweep *s, inject_plan plan, dnk_status *out_status) {
    const clock_t start = clock();
    const inject_holdings before = inject_count_holdings();
    const dnk_status status = *out_status = run_job(s, plan);
    const inject_holdings after = inject_count_holdings();
    s->longest_us = dnk_max(s->longest_us, (size_t)(clock() - start));
    s->runs++;
    s->refusals += status != DNK_OK;
    if (after.blocks > before.blocks) return "memory leaked";
    if (after.mappings > before.mappings) return "a mapping leaked";
    if (after.descriptors > before.descriptors) return "a descriptor leaked";
    if (after.threads > before.threads) return "a thread leaked";
    return status != DNK_OK && !s->state.error.message[0] ? "there is no message" : NULL;
}

static const char *find_fault(sweep *s, inject_plan plan) {
    if (s->job->fills_cache) dnk_folder_remove(s->state.output.text);
    dnk_status status = DNK_OK;
    const char *fault = run_and_inspect(s, plan, &status);
    if (fault) return fault;
    if (status == DNK_OK && s->state.digest != s->digest) return "it succeeded with another result";
    if (status != DNK_OK && status != (plan.kind == INJECT_MEMORY ? DNK_OUT_OF_MEMORY : DNK_IO_ERROR)) {
        return "the status is wrong";
    }
    if (s->job->replaces_output && hash_output(&s->state.output) != s->output) return "the output is damaged";
    if (folder_count(&s->state.scratch) > 1) return "a temporary file is left";
    const bool cached = s->job->fills_cache && folder_count(&s->state.scratch) && folder_count(&s->state.output);
    return cached && !runs_well(s) ? "the cache is damaged" : NULL;
}

static void try_plan(sweep *s, inject_plan plan) {
    const char *fault = find_fault(s, plan);
    if (!fault) return;
    s->findings++;
    fprintf(stderr, "call %zu failed%s: %s (%s)\n", plan.first, plan.lasting ? " for good" : "", fault,
            s->state.error.message);
    inject_print_stack();
    folder_remove(&s->state.scratch);
    assert_ok(dnk_folder_create(s->state.scratch.text, &test_error));
    require(runs_well(s));
}

static void fail_each(sweep *s, inject_kind kind, size_t stride) {
    static uint64_t places[MAX_CALLS];
    if (s->job->fills_cache) dnk_folder_remove(s->state.output.text);
    require(run_job(s, (inject_plan){kind, SIZE_MAX, false, places, MAX_CALLS}) == DNK_OK);
    const size_t calls = inject_stop();
    require(calls <= MAX_CALLS);
    dnk_map seen = {0};
    for (size_t n = 0; n < calls && s->findings < MAX_FINDINGS; n++) {
        const dnk_str place = {(const char *)&places[n], sizeof *places};
        if (n % stride && dnk_map_get(&seen, place)) continue;
        require(dnk_map_put(&seen, place, s));
        try_plan(s, (inject_plan){.kind = kind, .first = n});
        if (n % stride == 0) try_plan(s, (inject_plan){.kind = kind, .first = n, .lasting = true});
    }
    dnk_map_free(&seen);
}

static void try_damaged(sweep *s, const char *damage, size_t place) {
    dnk_status status = DNK_OK;
    const char *fault = run_and_inspect(s, CLEAN, &status);
    if (!fault && inject_heap_bytes() > HEAP_FACTOR * s->heap_bytes) fault = "it took too much memory";
    if (!fault) return;
    s->findings++;
    fprintf(stderr, "%s at byte %zu: %s (%s)\n", damage, place, fault, s->state.error.message);
}

static void damage_each(sweep *s, const char *path, size_t header, size_t stride) {
    const int file = open(path, O_RDWR | O_CLOEXEC);
    require(file >= 0);
    const off_t size = lseek(file, 0, SEEK_END);
    uint8_t *whole = size > 0 ? malloc((size_t)size) : NULL;
    require(whole && pread(file, whole, (size_t)size, 0) == size && header <= (size_t)size);
    dnk_random random = {1};
    for (size_t n = 0; n < header + PLACES_IN_BODY * stride && s->findings < MAX_FINDINGS; n += stride) {
        const size_t place = n < header ? n : dnk_random_next(&random) % (size_t)size;
        const uint8_t flipped = whole[place] ^ (uint8_t)(1U << dnk_random_next(&random) % 8);
        require(pwrite(file, &flipped, 1, (off_t)place) == 1);
        try_damaged(s, "flipped", place);
        require(ftruncate(file, (off_t)place) == 0);
        try_damaged(s, "cut", place);
        require(pwrite(file, whole + place, (size_t)size - place, (off_t)place) == size - (off_t)place);
    }
    free(whole);
    close(file);
}

static void explain_crash(int number) {
    inject_print_stack(); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it only calls write. */
    signal(number, SIG_DFL);
    raise(number);
}

static bool prepare(sweep *s) {
    job_state *state = &s->state;
    const dnk_model_options options = {.struct_size = sizeof options, .device = "cpu", .threads = 1, .chunk = 8};
    if (s->job->needs_model && (dnk_model_open(state->path, &options, &state->model, &state->error) != DNK_OK ||
                                dnk_model_tokenizer(state->model, &state->tokenizer, &state->error) != DNK_OK)) {
        return false;
    }
    for (int i = 0; i < WARM_UP_RUNS; i++) {
        if (run_job(s, CLEAN) != DNK_OK) return false;
    }
    s->digest = state->digest;
    s->heap_bytes = inject_heap_bytes();
    s->output = hash_output(&state->output);
    return true;
}

static const job *find_job(const char *name) {
    const job *found = jobs;
    while (found->name && strcmp(found->name, name) != 0) found++;
    require(found->name);
    return found;
}

int main(int argc, char **argv) {
    if (!inject_works()) return SKIPPED;
    require(argc >= 5);
    static sweep s;
    s = (sweep){.job = find_job(argv[2]), .state = {.path = argv[3], .words = argv + 5, .scratch = folder_create()}};
    s.state.output = folder_path(&s.state.scratch, "output");
    const size_t number = strtoul(argv[4], NULL, 10);
    require(number > 0);
    if (s.job->spares_others) inject_spare_others();
    signal(SIGSEGV, explain_crash);
    signal(SIGABRT, explain_crash);

    bool well = prepare(&s);
    const bool changes_locale = strcmp(argv[1], "locale") == 0;
    if (well && changes_locale) {
        require(setlocale(LC_ALL, "") && strcmp(localeconv()->decimal_point, ".") != 0);
        well = runs_well(&s);
    }
    if (well && (changes_locale || strcmp(argv[1], "repeat") == 0)) {
        while (s.runs < number && !s.findings) try_plan(&s, CLEAN);
    } else if (well && strcmp(argv[1], "damage") == 0) {
        require(argc == 7);
        damage_each(&s, argv[5], strtoul(argv[6], NULL, 10), number);
    } else if (well) {
        fail_each(&s, strcmp(argv[1], "disk") == 0 ? INJECT_DISK : INJECT_MEMORY, number);
    }
    well = well && runs_well(&s);
    if (!well) fprintf(stderr, "a clean run went wrong (%s)\n", s.state.error.message);
    printf("%zu %zu %zu\n", s.runs, s.refusals, s.longest_us);
    dnk_model_close(s.state.model);
    folder_remove(&s.state.scratch);
    return !well || s.findings;
}
