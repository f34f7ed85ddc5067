/* Growable arrays and text. */
#ifndef DNK_BASE_BUFFER_H
#define DNK_BASE_BUFFER_H

#include "base/bytes.h"
#include "base/status.h"

/* Makes room for `needed` items in a malloc'd array, given the address of its pointer. False leaves it as it was. */
bool dnk_array_reserve(void *items_address, size_t *capacity, size_t needed, size_t item_size);
#define DNK_RESERVE(items, capacity, needed) dnk_array_reserve(&(items), &(capacity), (needed), sizeof *(items))

/* A zeroed buffer is empty. After an append, a NUL follows the data. Running out of memory sets `failed` and makes
 * later appends do nothing, so one check at the end is enough. */
typedef struct dnk_buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} dnk_buffer;

/* Each returns !buffer->failed. */
bool dnk_buffer_reserve(dnk_buffer *buffer, size_t extra);
bool dnk_buffer_append(dnk_buffer *buffer, const void *data, size_t size);
bool dnk_buffer_printf(dnk_buffer *buffer, const char *format, ...) DNK_PRINTF(2);

void dnk_buffer_free(dnk_buffer *buffer);

static inline dnk_str dnk_buffer_str(const dnk_buffer *buffer) {
    return (dnk_str){buffer->data ? buffer->data : "", buffer->size};
}

static inline dnk_bytes dnk_buffer_bytes(const dnk_buffer *buffer) {
    return (dnk_bytes){(const uint8_t *)dnk_buffer_str(buffer).data, buffer->size};
}

#endif
