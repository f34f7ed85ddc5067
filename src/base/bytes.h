/* Borrowed ranges of bytes and of text. Neither ends in a NUL. */
#ifndef DNK_BASE_BYTES_H
#define DNK_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct dnk_bytes {
    const uint8_t *data;
    size_t size;
} dnk_bytes;

typedef struct dnk_str {
    const char *data;
    size_t size;
} dnk_str;

/* For printf("%.*s", DNK_STR_ARG(text)). Cuts the text at a length that suits a message. */
#define DNK_STR_ARG(text) (int)((text).size < 200 ? (text).size : 200), (text).data

static inline dnk_str dnk_str_of(const char *text) {
    return (dnk_str){text, strlen(text)};
}

static inline bool dnk_str_equal(dnk_str a, dnk_str b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool dnk_str_is(dnk_str text, const char *literal) {
    return dnk_str_equal(text, dnk_str_of(literal));
}

/* The whole UTF-8 characters within the first `most` bytes. */
static inline dnk_str dnk_str_cut(dnk_str text, size_t most) {
    if (most >= text.size) return text;
    while (most > 0 && (text.data[most] & 0xC0) == 0x80) most--;
    return (dnk_str){text.data, most};
}

static inline bool dnk_bytes_contain(dnk_bytes whole, dnk_bytes part) {
    const uintptr_t offset = (uintptr_t)part.data - (uintptr_t)whole.data;
    return offset < whole.size && part.size <= whole.size - offset;
}

/* A file's contents as text, without the byte-order mark that some editors add. */
static inline dnk_str dnk_text_of(dnk_bytes file) {
    const bool marked = file.size >= 3 && memcmp(file.data, "\xEF\xBB\xBF", 3) == 0;
    return marked ? (dnk_str){(const char *)file.data + 3, file.size - 3}
                  : (dnk_str){(const char *)file.data, file.size};
}

#endif
