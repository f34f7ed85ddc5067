/* The allocator's entry points are replaced for the whole process. The linker wraps the other functions. */
#include "faults/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/map.h"
#include "base/status.h"

#if defined(__has_feature)
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif

#if defined(__GLIBC__) && !defined(__SANITIZE_THREAD__) && !HAS_FEATURE(thread_sanitizer)
#include <execinfo.h>
#define REPLACES_HEAP 1
#else
#define REPLACES_HEAP 0
#define backtrace(frames, count) ((void)(frames), 0)
#define backtrace_symbols_fd(frames, count, descriptor) ((void)(count))
#endif

#if defined(__SANITIZE_ADDRESS__) || HAS_FEATURE(address_sanitizer)
#define HEAP(name) __asm__("__interceptor_" #name)
void ignore_leaks(void) __asm__("__lsan_disable");
void watch_leaks(void) __asm__("__lsan_enable");
enum { COUNTS_BLOCKS = false };
#else
#define HEAP(name) __asm__("__libc_" #name)
#define ignore_leaks() ((void)0)
#define watch_leaks() ((void)0)
enum { COUNTS_BLOCKS = true };
#endif

/* The loader allocates before a sanitizer has started. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))

enum { NEAREST_FRAMES = 5, FRAMES = 24, MAX_DESCRIPTOR = 64 };

static _Thread_local bool counting;
static inject_plan plan;
static size_t calls;
static void *stack[FRAMES];
static int stack_size;
static atomic_ptrdiff_t blocks;
static atomic_ptrdiff_t mappings;

bool inject_works(void) {
    return REPLACES_HEAP;
}

void inject_start(inject_plan next) {
    ignore_leaks();
    (void)backtrace(stack, 1); /* Its first call loads a library, for good. */
    watch_leaks();
    plan = next;
    calls = 0;
    stack_size = 0;
    counting = true;
}

size_t inject_stop(void) {
    counting = false;
    return calls;
}

void inject_print_stack(void) {
    backtrace_symbols_fd(stack, stack_size, STDERR_FILENO);
}

inject_holdings inject_count_holdings(void) {
    inject_holdings held = {COUNTS_BLOCKS ? blocks : 0, mappings, 0};
    for (int descriptor = 0; descriptor < MAX_DESCRIPTOR; descriptor++) {
        held.descriptors += fcntl(descriptor, F_GETFD) != -1;
    }
    return held;
}

EARLY static bool fails(inject_kind kind) {
    if (!counting || kind != plan.kind) return false;
    const size_t call = calls++;
    if (call < plan.capacity) {
        void *nearest[NEAREST_FRAMES] = {0};
        (void)backtrace(nearest, NEAREST_FRAMES);
        plan.places[call] = dnk_hash(nearest, sizeof nearest, 0);
    }
    if (call == plan.first) stack_size = backtrace(stack, FRAMES);
    if (call < plan.first || (call > plan.first && !plan.lasting)) return false;
    errno = kind == INJECT_MEMORY ? ENOMEM : ENOSPC;
    return true;
}

/* ---- The heap ---- */

#if REPLACES_HEAP

void *real_malloc(size_t size) HEAP(malloc);
void *real_calloc(size_t count, size_t size) HEAP(calloc);
void *real_realloc(void *memory, size_t size) HEAP(realloc);
void *real_memalign(size_t alignment, size_t size) HEAP(memalign);
void real_free(void *memory) HEAP(free);

DNK_API void *our_malloc(size_t size) __asm__("malloc");
DNK_API void *our_calloc(size_t count, size_t size) __asm__("calloc");
DNK_API void *our_realloc(void *memory, size_t size) __asm__("realloc");
DNK_API int our_posix_memalign(void **out, size_t alignment, size_t size) __asm__("posix_memalign");
DNK_API void our_free(void *memory) __asm__("free");

EARLY static void *counted(void *memory) {
    if (memory) blocks++;
    return memory;
}

EARLY void *our_malloc(size_t size) {
    return fails(INJECT_MEMORY) ? NULL : counted(real_malloc(size));
}

EARLY void *our_calloc(size_t count, size_t size) {
    return fails(INJECT_MEMORY) ? NULL : counted(real_calloc(count, size));
}

EARLY void *our_realloc(void *memory, size_t size) {
    if (!memory) return our_malloc(size);
    return fails(INJECT_MEMORY) ? NULL : real_realloc(memory, size);
}

EARLY int our_posix_memalign(void **out, size_t alignment, size_t size) {
    *out = fails(INJECT_MEMORY) ? NULL : counted(real_memalign(alignment, size));
    return *out ? 0 : ENOMEM;
}

EARLY void our_free(void *memory) {
    if (memory) blocks--;
    real_free(memory);
}

#endif

/* ---- Wrapped functions ---- */

#define WRAP(name) \
    __typeof__(name) real_##name __asm__("__real_" #name); \
    __typeof__(name) our_##name __asm__("__wrap_" #name)

/* An arena seldom goes to the heap, so without these three most of its callers would never see a failure. */
WRAP(dnk_arena_alloc);
WRAP(dnk_arena_copy);
WRAP(dnk_arena_string);
WRAP(mmap64);
WRAP(munmap);
WRAP(pthread_create);
WRAP(write);
WRAP(fsync);
WRAP(rename);

void *our_dnk_arena_alloc(dnk_arena *arena, size_t count, size_t item_size) {
    return fails(INJECT_MEMORY) ? NULL : real_dnk_arena_alloc(arena, count, item_size);
}

void *our_dnk_arena_copy(dnk_arena *arena, const void *items, size_t count, size_t item_size) {
    return fails(INJECT_MEMORY) ? NULL : real_dnk_arena_copy(arena, items, count, item_size);
}

char *our_dnk_arena_string(dnk_arena *arena, dnk_str text) {
    return fails(INJECT_MEMORY) ? NULL : real_dnk_arena_string(arena, text);
}

void *our_mmap64(void *address, size_t size, int protection, int flags, int file, off64_t offset) {
    void *data = fails(INJECT_MEMORY) ? MAP_FAILED : real_mmap64(address, size, protection, flags, file, offset);
    if (data != MAP_FAILED) mappings++;
    return data;
}

int our_munmap(void *address, size_t size) {
    mappings--;
    return real_munmap(address, size);
}

int our_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *context) {
    return fails(INJECT_MEMORY) ? EAGAIN : real_pthread_create(thread, attributes, work, context);
}

ssize_t our_write(int descriptor, const void *data, size_t size) {
    return fails(INJECT_DISK) ? -1 : real_write(descriptor, data, size);
}

int our_fsync(int descriptor) {
    return fails(INJECT_DISK) ? -1 : real_fsync(descriptor);
}

int our_rename(const char *from, const char *to) {
    return fails(INJECT_DISK) ? -1 : real_rename(from, to);
}
