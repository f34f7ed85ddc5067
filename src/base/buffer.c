#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"

bool dnk_array_reserve(void *items_address, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) return true;
    const size_t grown = dnk_max(dnk_max(needed, 8), *capacity + *capacity / 2);
    size_t bytes = 0;
    if (!dnk_size_mul(grown, item_size, &bytes) || bytes == 0 || bytes > PTRDIFF_MAX) return false;
    void *items = NULL;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, bytes);
    if (!items) return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return true;
}

bool dnk_buffer_reserve(dnk_buffer *buffer, size_t extra) {
    size_t needed = 0;
    buffer->failed = buffer->failed || !dnk_size_add(buffer->size + 1, extra, &needed) ||
                     !DNK_RESERVE(buffer->data, buffer->capacity, needed);
    return !buffer->failed;
}

bool dnk_buffer_append(dnk_buffer *buffer, const void *data, size_t size) {
    if (!dnk_buffer_reserve(buffer, size)) return false;
    if (size > 0) memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return true;
}

bool dnk_buffer_printf(dnk_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0) buffer->failed = true;
    if (!dnk_buffer_reserve(buffer, (size_t)length)) return false;

    va_start(arguments, format);
    vsnprintf(buffer->data + buffer->size, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->size += (size_t)length;
    return true;
}

void dnk_buffer_free(dnk_buffer *buffer) {
    free(buffer->data);
    *buffer = (dnk_buffer){0};
}
