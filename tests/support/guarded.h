/* Buffers that end at a page which cannot be read or written, and that notice a write just before their start. */
#ifndef DNK_TESTS_GUARDED_H
#define DNK_TESTS_GUARDED_H

#include <stddef.h>

/* Every byte starts as this, which makes a NaN in each float type. */
enum { GUARDED_FILL = 0xFF };

/* The start is only as aligned as `size` is. */
void *guarded_create(size_t size);
void *guarded_copy(const void *data, size_t size);

/* Fails the test if anything was written before the start. */
void guarded_free(void *buffer);

/* Fails the test unless the bytes still hold GUARDED_FILL. */
void assert_untouched(const void *data, size_t size);

#endif
