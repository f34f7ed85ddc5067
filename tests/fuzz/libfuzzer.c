/* The functions that libFuzzer calls. */
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "fuzz/mutate.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

const char *ubsan_options(void) __asm__("__ubsan_default_options") __attribute__((visibility("default")));

enum { MAX_WORDS = 4096, GROWTH = 128, MAX_SOUND = 8192 };

static char words[MAX_WORDS][64];
static size_t word_count, used_count;

/* The inputs of the starting corpus that were used. Most of a corpus is soon inputs that are refused, each in its own
 * way, so some changes start from these instead. They are not on the heap, where they would look like leaks. */
static struct {
    uint8_t bytes[32 << 20];
    size_t starts[MAX_SOUND + 1], count;
    bool closed;
} sound;

const char *ubsan_options(void) {
    return "halt_on_error=1:print_stacktrace=1";
}

static void report(void) {
    fprintf(stderr, "stat::used_inputs: %zu\n", used_count);
}

/* Takes the dictionary's words that have no escapes. */
int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    for (int i = 1; i < *argc; i++) {
        FILE *file = strncmp((*argv)[i], "-dict=", strlen("-dict=")) ? NULL : fopen((*argv)[i] + strlen("-dict="), "r");
        if (!file) continue;
        for (char line[256]; word_count < MAX_WORDS && fgets(line, sizeof line, file);) {
            word_count += !strchr(line, '\\') && sscanf(line, "\"%63[^\"]", words[word_count]) == 1;
        }
        fclose(file);
    }
    return atexit(report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!fuzz_one((dnk_bytes){data, size})) return 0;
    used_count++;
    const size_t start = sound.starts[sound.count];
    if (sound.closed || sound.count == MAX_SOUND || size > sizeof sound.bytes - start) return 0;
    memcpy(sound.bytes + start, data, size);
    sound.starts[++sound.count] = start + size;
    return 0;
}

const char *fuzz_word(dnk_random *random) {
    return words[fuzz_below(random, dnk_max(word_count, 1))];
}

int64_t fuzz_number(int64_t number, dnk_random *random) {
    const uint64_t step = fuzz_below(random, 3) - UINT64_C(1);
    switch (fuzz_below(random, 6)) {
    case 0: return (int64_t)((UINT64_C(1) << fuzz_below(random, 64)) + step);
    case 1: return (int64_t)((UINT64_C(1) << (fuzz_below(random, 2) ? 31 : 63)) + step);
    case 2: return (int64_t)((uint64_t)number + step);
    case 3: return fuzz_below(random, 2) ? number / 2 : (int64_t)((uint64_t)number * 2);
    default: return (int64_t)fuzz_below(random, 12) - 3;
    }
}

void fuzz_mutate_bytes(dnk_bytes part, dnk_buffer *out) {
    require(dnk_buffer_reserve(out, part.size + GROWTH));
    uint8_t *copy = memcpy(out->data + out->size, part.data, part.size);
    out->size += LLVMFuzzerMutate(copy, part.size, part.size + GROWTH);
}

/* For formats in which a change of length spoils all that follows. */
static void mutate_in_place(dnk_bytes part, dnk_random *random, dnk_buffer *out) {
    require(dnk_buffer_append(out, part.data, part.size));
    const size_t start = fuzz_below(random, part.size), size = dnk_min(part.size - start, 32);
    uint8_t *window = (uint8_t *)out->data + out->size - part.size + start;
    if (fuzz_below(random, 2)) {
        LLVMFuzzerMutate(window, size, size);
    } else {
        const int64_t number = fuzz_number(*window, random);
        memcpy(window, &number, dnk_min(size, (size_t)1 << fuzz_below(random, 4)));
    }
}

static void mutate_part(dnk_bytes part, dnk_random *random, dnk_buffer *out) {
    if (fuzz_below(random, 8) == 0) {
        fuzz_mutate_bytes(part, out);
    } else if (!fuzz_mutate_json(part, random, out)) {
        if (part.size && part.data[0] <= '\n' && fuzz_mutate_protobuf(part, random, out)) return;
        if (memchr(part.data, 0, part.size)) {
            mutate_in_place(part, random, out);
        } else {
            fuzz_mutate_bytes(part, out);
        }
    }
}

/* Ends the input `kept` bytes into the part at `start`, which loses its filler. */
static size_t cut_short(uint8_t *data, size_t start, size_t kept) {
    for (size_t at = start - 2; data[at] != '\n'; at--) data[at] = data[at] == '+' ? ' ' : data[at];
    return start + kept;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    dnk_random random = {seed};
    sound.closed = true;
    if (sound.count && fuzz_below(&random, 2)) {
        const size_t *start = &sound.starts[fuzz_below(&random, sound.count)];
        size = dnk_min(start[1] - start[0], capacity);
        memcpy(data, sound.bytes + start[0], size);
    }
    const fuzz_parts parts = fuzz_split((dnk_bytes){data, size});
    if (!parts.count || fuzz_below(&random, 16) == 0) return LLVMFuzzerMutate(data, size, capacity);
    dnk_bytes part = parts.items[fuzz_below(&random, parts.count)].bytes;
    for (int i = 0; i < 16 && !part.size; i++) part = parts.items[fuzz_below(&random, parts.count)].bytes;
    const size_t before = (size_t)(part.data - data);
    if (fuzz_below(&random, 32) == 0) return cut_short(data, before, fuzz_below(&random, part.size + 1));
    dnk_buffer changed = {0};
    dnk_buffer_append(&changed, data, before);
    mutate_part(part, &random, &changed);
    require(dnk_buffer_append(&changed, part.data + part.size, size - before - part.size));
    if (changed.size <= capacity) memcpy(data, changed.data, size = changed.size);
    dnk_buffer_free(&changed);
    return size;
}
