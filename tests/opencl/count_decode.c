/* count_decode MODEL PAST: prints, as JSON, what one decode step after PAST tokens asks of OpenCL and of the allocator,
 * and where the weights are by then. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "opencl/steering.h"

static size_t allocations;
static dnk_bytes packed; /* Our largest anonymous mapping, which the weights were packed into. */

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__real_realloc");
void *real_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) __asm__("__real_mmap64");

void *our_malloc(size_t size) __asm__("__wrap_malloc");
void *our_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *our_realloc(void *memory, size_t size) __asm__("__wrap_realloc");
void *our_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) __asm__("__wrap_mmap64");

void *our_malloc(size_t size) {
    __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
    return real_malloc(size);
}

void *our_calloc(size_t count, size_t size) {
    __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
    return real_calloc(count, size);
}

void *our_realloc(void *memory, size_t size) {
    __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
    return real_realloc(memory, size);
}

void *our_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
    void *data = real_mmap(address, size, protection, flags, file, offset);
    if (file < 0 && size > packed.size) packed = (dnk_bytes){data, size};
    return data;
}

static size_t resident_bytes(void) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = 0;
    for (size_t offset = 0; offset < packed.size; offset += page) {
        unsigned char present = 0;
        if (mincore((void *)(packed.data + offset), 1, &present) != 0 || (present & 1)) bytes += page;
    }
    return bytes;
}

#define NAME(name) "cl" #name,

static void print_record(const layer_record *record, size_t before, size_t copied_bytes) {
    static const char *const names[] = {DNK_CL_FUNCTIONS(NAME)};
    printf("{\"packed_bytes\": %zu, \"resident_bytes\": %zu, \"copied_bytes\": %zu, ", packed.size, resident_bytes(),
           copied_bytes);
    printf("\"allocations_before\": %zu, \"allocations\": %zu, \"written_bytes\": %zu, \"calls\": {", before,
           allocations - before, record->written_bytes);
    for (size_t i = 0; i < CALL_COUNT; i++) printf("%s\"%s\": %zu", i ? ", " : "", names[i], record->calls[i]);
    printf("}}\n");
}

static dnk_status count(dnk_sequence *sequence, size_t past, opencl_layer *layer, dnk_error *err) {
    static const int32_t tokens[1024];
    const float *logits = NULL;
    if (past > sizeof tokens / sizeof *tokens) return dnk_fail(err, DNK_INVALID_ARGUMENT, "PAST is too large");
    DNK_TRY(dnk_sequence_append(sequence, tokens, past, err));
    const size_t copied_bytes = layer->record.copied_bytes;
    layer->record = (layer_record){0};
    const size_t before = allocations;
    DNK_TRY(dnk_sequence_append(sequence, tokens, 1, err));
    DNK_TRY(dnk_sequence_logits(sequence, &logits, err));
    print_record(&layer->record, before, copied_bytes);
    return DNK_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const size_t past = strtoul(argv[2], NULL, 10);
    opencl_layer *layer = layer_use((layer_device){PHONE, .max_allocation = 256 << 20});
    const dnk_model_options options = {.struct_size = sizeof options, .device = "gpu", .context = (uint32_t)past + 1};
    dnk_error err;
    dnk_model *model = NULL;
    dnk_sequence *sequence = NULL;
    dnk_status status = dnk_model_open(argv[1], &options, &model, &err);
    if (status == DNK_OK) status = dnk_sequence_create(model, NULL, &sequence, &err);
    if (status == DNK_OK) status = count(sequence, past, layer, &err);
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
    return status != DNK_OK;
}
