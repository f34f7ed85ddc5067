/* The linker sends the library's mappings here. AddressSanitizer does not know where one ends, so each gets a poisoned
 * tail. Large ones are refused, since a few bytes of a valid graph can ask for hours of work. */
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>

#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum { TAIL = 4096, MAX_BYTES = 8 << 20 };

void *real_map(void *address, size_t size, int access, int flags, int file, off_t offset) __asm__("__real_mmap64");
void *map(void *address, size_t size, int access, int flags, int file, off_t offset) __asm__("__wrap_mmap64");
int real_unmap(void *address, size_t size) __asm__("__real_munmap");
int unmap(void *address, size_t size) __asm__("__wrap_munmap");

void *map(void *address, size_t size, int access, int flags, int file, off_t offset) {
    if (size > MAX_BYTES) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    uint8_t *data = real_map(address, size + TAIL, access, flags, file, offset);
    if (data != MAP_FAILED) ASAN_POISON_MEMORY_REGION(data + size, TAIL - size % 8);
    return data;
}

int unmap(void *address, size_t size) {
    ASAN_UNPOISON_MEMORY_REGION((uint8_t *)address + size, TAIL - size % 8);
    return real_unmap(address, size + TAIL);
}
