/* The allocator's entry points are replaced for the whole process. The linker wraps the other functions. */
#include "faults/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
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
void ignore_block(const void *memory) __asm__("__lsan_ignore_object");
enum { COUNTS_BLOCKS = false };
#else
#define HEAP(name) __asm__("__libc_" #name)
#define ignore_leaks() ((void)0)
#define watch_leaks() ((void)0)
#define ignore_block(memory) ((void)0)
enum { COUNTS_BLOCKS = true };
#endif

/* The loader allocates before a sanitizer has started. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))

enum { NEAREST_FRAMES = 5, FRAMES = 24, MAX_DESCRIPTOR = 64 };

static bool spares_others;
static _Thread_local bool started_here;
static atomic_bool counting;
static inject_plan plan;
static atomic_size_t calls;
static void *stack[FRAMES];
static int stack_size;
static atomic_ptrdiff_t blocks;
static atomic_ptrdiff_t mappings;
static atomic_ptrdiff_t threads;
static atomic_size_t heap_bytes;

bool inject_works(void) {
    return REPLACES_HEAP;
}

void inject_start(inject_plan next) {
    ignore_leaks();
    (void)backtrace(stack, 1); /* Its first call loads a library, for good. */
    watch_leaks();
    plan = next;
    calls = 0;
    heap_bytes = 0;
    stack_size = 0;
    started_here = true;
    counting = true;
}

size_t inject_stop(void) {
    counting = false;
    return calls;
}

size_t inject_heap_bytes(void) {
    return heap_bytes;
}

void inject_print_stack(void) {
    backtrace_symbols_fd(stack, stack_size, STDERR_FILENO);
}

inject_holdings inject_count_holdings(void) {
    inject_holdings held = {COUNTS_BLOCKS ? blocks : 0, mappings, 0, threads};
    for (int descriptor = 0; descriptor < MAX_DESCRIPTOR; descriptor++) {
        held.descriptors += fcntl(descriptor, F_GETFD) != -1;
    }
    return held;
}

EARLY static bool fails(inject_kind kind) {
    if (!counting || !(started_here || spares_others) || kind != plan.kind) return false;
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

extern const char program_start[] __asm__("__executable_start");
extern const char program_end[] __asm__("etext");

#define CALLER_COUNTS \
    (!spares_others || (uintptr_t)__builtin_return_address(0) - (uintptr_t)program_start < \
                           (uintptr_t)program_end - (uintptr_t)program_start)

/* One library frees what another has allocated. So where others are spared, each of our blocks ends in a mark. */
EARLY static size_t mark_bytes(void) {
    return spares_others && COUNTS_BLOCKS ? sizeof(uintptr_t) : 0;
}

EARLY static uintptr_t *mark_of(void *memory) {
    return (uintptr_t *)((char *)memory + malloc_usable_size(memory)) - 1;
}

/* Returns the size to ask for. */
EARLY static size_t charge(size_t size) {
    heap_bytes += size;
    return size < PTRDIFF_MAX ? size + mark_bytes() : size;
}

EARLY static void *counted(void *memory) {
    if (!memory) return NULL;
    blocks++;
    if (mark_bytes()) *mark_of(memory) = ~(uintptr_t)memory;
    return memory;
}

EARLY static void forget(void *memory) {
    if (!memory || (mark_bytes() && *mark_of(memory) != ~(uintptr_t)memory)) return;
    blocks--;
    if (mark_bytes()) *mark_of(memory) = 0;
}

/* LeakSanitizer excuses the loader's blocks and a driver's by their callers, which it cannot see behind us. */
EARLY static void *spared(void *memory) {
    if (memory) ignore_block(memory);
    return memory;
}

EARLY static void *allocate(size_t size) {
    return fails(INJECT_MEMORY) ? NULL : counted(real_malloc(charge(size)));
}

EARLY void *our_malloc(size_t size) {
    return CALLER_COUNTS ? allocate(size) : spared(real_malloc(size));
}

EARLY void *our_calloc(size_t count, size_t size) {
    size_t total = 0;
    if (!CALLER_COUNTS || __builtin_mul_overflow(count, size, &total)) return spared(real_calloc(count, size));
    return fails(INJECT_MEMORY) ? NULL : counted(real_calloc(1, charge(total)));
}

EARLY void *our_realloc(void *memory, size_t size) {
    if (!CALLER_COUNTS) return spared(real_realloc(memory, size));
    if (fails(INJECT_MEMORY)) return NULL;
    forget(memory);
    void *moved = counted(real_realloc(memory, charge(size)));
    if (!moved) counted(memory);
    return moved;
}

EARLY int our_posix_memalign(void **out, size_t alignment, size_t size) {
    if (CALLER_COUNTS) {
        *out = fails(INJECT_MEMORY) ? NULL : counted(real_memalign(alignment, charge(size)));
    } else {
        *out = spared(real_memalign(alignment, size));
    }
    return *out ? 0 : ENOMEM;
}

EARLY void our_free(void *memory) {
    forget(memory);
    real_free(memory);
}

void inject_spare_others(void) {
    spares_others = true;
    json_set_alloc_funcs(allocate, our_free);
}

#else

void inject_spare_others(void) {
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
WRAP(strdup);
WRAP(mmap64);
WRAP(munmap);
WRAP(pthread_create);
WRAP(pthread_join);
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

/* So that the block counts as ours. */
char *our_strdup(const char *text) {
    char *copy = malloc(strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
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
    const int failure = fails(INJECT_MEMORY) ? EAGAIN : real_pthread_create(thread, attributes, work, context);
    threads += !failure;
    return failure;
}

int our_pthread_join(pthread_t thread, void **result) {
    threads--;
    return real_pthread_join(thread, result);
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
