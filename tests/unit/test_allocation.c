/* Decoding allocates nothing. This program replaces the allocator's entry points, so the count takes in every thread
 * and every library, libc included. A sanitizer owns those entry points, and reports to a hook instead. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/tiny_model.h"

#if defined(__has_feature)
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif

static atomic_size_t allocations;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || HAS_FEATURE(address_sanitizer) || \
    HAS_FEATURE(thread_sanitizer)

int install_hooks(void (*on_malloc)(const volatile void *, size_t),
                  void (*on_free)(const volatile void *)) __asm__("__sanitizer_install_malloc_and_free_hooks");

static void note_malloc(const volatile void *memory, size_t size) {
    (void)memory, (void)size;
    allocations++;
}

static void note_free(const volatile void *memory) {
    (void)memory;
}

static const bool SANITIZED = true;

static bool start_counting(void) {
    return install_hooks(note_malloc, note_free) != 0;
}

#elif defined(__GLIBC__)

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

typedef void *mmap_fn(void *address, size_t size, int protection, int flags, int file, off_t offset);

DNK_API void *counted_malloc(size_t size) __asm__("malloc");
DNK_API void *counted_calloc(size_t count, size_t size) __asm__("calloc");
DNK_API void *counted_realloc(void *memory, size_t size) __asm__("realloc");
DNK_API void *counted_aligned_alloc(size_t alignment, size_t size) __asm__("aligned_alloc");
DNK_API int counted_posix_memalign(void **out, size_t alignment, size_t size) __asm__("posix_memalign");
DNK_API mmap_fn counted_mmap __asm__("mmap64"); /* What mmap is with 64-bit file offsets. */

void *counted_malloc(size_t size) {
    allocations++;
    return real_malloc(size);
}

void *counted_calloc(size_t count, size_t size) {
    allocations++;
    return real_calloc(count, size);
}

void *counted_realloc(void *memory, size_t size) {
    allocations++;
    return real_realloc(memory, size);
}

void *counted_aligned_alloc(size_t alignment, size_t size) {
    allocations++;
    return real_memalign(alignment, size);
}

int counted_posix_memalign(void **out, size_t alignment, size_t size) {
    *out = counted_aligned_alloc(alignment, size);
    return *out ? 0 : ENOMEM;
}

void *counted_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    allocations++;
    void *symbol = dlsym(RTLD_NEXT, "mmap64");
    mmap_fn *real = NULL;
    memcpy(&real, &symbol, sizeof real);
    return real(address, size, protection, flags, file, offset);
}

static const bool SANITIZED = false;

static bool start_counting(void) {
    return true;
}

#else

static const bool SANITIZED = false;

static bool start_counting(void) {
    return false;
}

#endif

static void *volatile kept; /* Stops the compiler from removing an allocation that is never used. */

static void expect_counted(void *memory) {
    kept = memory;
    assert_int_equal(atomic_exchange(&allocations, 0), 1);
    free(kept);
}

TEST(the_counter_sees_every_way_to_allocate) {
    allocations = 0;
    expect_counted(malloc(24));
    expect_counted(calloc(3, 8));
    kept = NULL;
    expect_counted(realloc(kept, 24));
    void *memory = NULL;
#ifndef __SANITIZE_THREAD__ /* Its hook does not see aligned blocks. */
    expect_counted(aligned_alloc(64, 64));
    require(posix_memalign(&memory, 64, 64) == 0);
    expect_counted(memory);
#endif

    FILE *file = fmemopen(NULL, 16, "w"); /* libc's own calls. */
    require(file);
    fclose(file);
    assert_int_not_equal(atomic_exchange(&allocations, 0), 0);

    if (SANITIZED) return; /* Its hook does not see mappings. */
    memory = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_not_equal(atomic_exchange(&allocations, 0), 0);
    munmap(memory, 1);
}

enum { PROMPT = 21, STEPS = 100 };

/* Counts from the very first prefill, so that nothing can hide in a warm-up. */
static void expect_no_allocation(const dnk_model *model, dnk_reply_options options) {
    static const char *const stops[] = {"never said", "a€b€c", "\n\n\n\n"};
    options.struct_size = sizeof options;
    options.max_tokens = STEPS;
    options.stop = stops;
    options.stop_count = DNK_COUNT_OF(stops);
    int32_t prompt[PROMPT];
    judge_make_tokens(1, prompt, PROMPT);
    dnk_sequence *sequence = NULL;
    const dnk_sequence_options shifting = {
        .struct_size = sizeof shifting, .max_tokens = PROMPT + STEPS - 30, .shift = true};
    assert_ok(dnk_sequence_create(model, &shifting, &sequence, &test_error));

    allocations = 0;
    assert_ok(dnk_sequence_append(sequence, prompt, PROMPT, &test_error));
    assert_ok(dnk_sequence_assign(sequence, prompt, PROMPT - 1, NULL, &test_error));
    assert_int_equal(allocations, 0);

    dnk_reply *reply = NULL;
    assert_ok(dnk_reply_create(sequence, &options, &reply, &test_error));
    assert_int_not_equal(atomic_exchange(&allocations, 0), 0);
    dnk_piece piece = {.struct_size = sizeof piece};
    while (!piece.finish) assert_ok(dnk_reply_next(reply, &piece, &test_error));
    assert_int_equal(allocations, 0);
    assert_int_equal(piece.finish, DNK_FINISH_LENGTH);
    assert_int_not_equal(dnk_sequence_dropped(sequence), 0);
    assert_int_equal(piece.guessed > 0, options.lookup || options.draft);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

TEST(appending_decoding_and_shifting_allocate_nothing) {
    static const dnk_model_options setups[] = {{.device = "cpu", .weights = "q4", .kv = "f16", .chunk = 8},
                                               {.device = "cpu", .weights = "f32", .chunk = 8},
                                               {.device = "reference", .weights = "q4", .kv = "f16", .chunk = 8},
                                               {.device = "reference", .weights = "f32", .chunk = 8}};
    static const dnk_reply_options samplers[] = {{0},
                                                 {.temperature = 0.5F},
                                                 {.temperature = 0.5F, .top_p = 0.9F},
                                                 {.temperature = 1, .top_k = 500, .top_p = 0.9F, .min_p = 0.01F}};
    const dnk_path folder =
        tiny_model_create((tiny_model){.vocabulary = 1500, .hidden = 32, .intermediate = 32, .endless = true});
    for (size_t i = 0; i < DNK_COUNT_OF(setups); i++) {
        dnk_model *model = judge_open(&folder, setups[i]);
        for (size_t j = 0; j < DNK_COUNT_OF(samplers); j++) expect_no_allocation(model, samplers[j]);
        dnk_model_close(model);
    }
    folder_remove(&folder);
}

TEST(speculation_allocates_nothing) {
    const dnk_path folder = tiny_model_create((tiny_model){.hidden = 32, .intermediate = 32, .endless = true});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = "cpu", .chunk = 8});
    dnk_model *small = judge_open(&folder, (dnk_model_options){.device = "cpu", .weights = "q8", .threads = 1});
    dnk_sequence *draft = NULL;
    assert_ok(dnk_sequence_create(small, NULL, &draft, &test_error));
    expect_no_allocation(model, (dnk_reply_options){.lookup = true});
    expect_no_allocation(model, (dnk_reply_options){.draft = draft});
    dnk_sequence_destroy(draft);
    dnk_model_close(small);
    dnk_model_close(model);
    folder_remove(&folder);
}

TEST(a_constraint_allocates_nothing) {
    const dnk_path folder = tiny_model_create((tiny_model){.hidden = 32, .intermediate = 32});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = "cpu", .chunk = 8, .threads = 1});
    const char *schema = "{\"minItems\": 99, \"items\": {\"anyOf\": [{\"format\": \"date\"}, {\"type\": \"object\"}]}}";
    expect_no_allocation(model, (dnk_reply_options){.json_schema = schema});
    expect_no_allocation(model, (dnk_reply_options){.json_schema = schema, .temperature = 1, .top_k = 9});
    dnk_model_close(model);
    folder_remove(&folder);
}

int main(void) {
    if (!start_counting()) {
        puts("skipped: counting allocations needs glibc or a sanitizer");
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_counter_sees_every_way_to_allocate),
        cmocka_unit_test(appending_decoding_and_shifting_allocate_nothing),
        cmocka_unit_test(speculation_allocates_nothing),
        cmocka_unit_test(a_constraint_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
