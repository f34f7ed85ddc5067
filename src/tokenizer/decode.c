/* Ids to text. */
#include <utf8proc.h>

#include "base/size.h"
#include "tokenizer/image.h"
#include "tokenizer/unicode.h"

enum { REPLACEMENT = 0xFFFD };

/* How many of these bytes, which form no character, could start one. They share one U+FFFD, as Unicode recommends. */
static size_t broken_length(const char *bytes, size_t size) {
    size_t length = dnk_min(size, 3);
    for (; length > 1; length--) {
        uint8_t completed[4] = {0x80, 0x80, 0x80, 0x80};
        int32_t character = 0;
        memcpy(completed, bytes, length);
        if (utf8proc_iterate(completed, 4, &character) > (utf8proc_ssize_t)length) break;
    }
    return length;
}

static void append_repaired(dnk_buffer *out, dnk_str bytes) {
    for (size_t at = 0; at < bytes.size;) {
        int32_t character = 0;
        const size_t left = dnk_min(bytes.size - at, 4);
        const utf8proc_ssize_t length =
            utf8proc_iterate((const uint8_t *)bytes.data + at, (utf8proc_ssize_t)left, &character);
        dnk_unicode_append(out, length > 0 ? character : REPLACEMENT);
        at += length > 0 ? (size_t)length : broken_length(bytes.data + at, left);
    }
}

/* A run of <0xNN> tokens stands or falls as a whole: if it is not UTF-8, each of its bytes becomes U+FFFD. */
static void end_byte_run(dnk_buffer *bytes, size_t *run) {
    const size_t size = *run;
    *run = 0;
    if (size == 0 || bytes->failed) return;
    if (dnk_unicode_check((dnk_str){bytes->data + bytes->size - size, size}, NULL) == DNK_OK) return;
    memset(bytes->data + bytes->size - size, 0xFF, size);
}

static void join_pieces(const dnk_image *image, const int32_t *ids, size_t count, dnk_buffer *bytes) {
    bool strip = image->header.flags & DNK_IMAGE_STRIP_FIRST_TOKEN;
    size_t run = 0;
    for (size_t i = 0; i < count; i++) {
        if ((uint32_t)ids[i] >= image->header.counts[DNK_TABLE_TOKENS]) continue;
        const dnk_image_token *token = &image->tokens[ids[i]];
        if (!(token->flags & DNK_TOKEN_KNOWN)) continue;
        const dnk_str piece = dnk_image_text(image, token->piece);
        if (token->flags & DNK_TOKEN_BYTE) {
            run += piece.size;
        } else {
            end_byte_run(bytes, &run);
        }
        if (strip && !(token->flags & (DNK_TOKEN_BYTE | DNK_TOKEN_SPELLS_SPACE))) {
            for (size_t k = 0; k < piece.size; k++) dnk_buffer_append(bytes, piece.data + k, piece.data[k] != ' ');
        } else {
            dnk_buffer_append(bytes, piece.data, piece.size);
        }
        strip = false;
    }
    end_byte_run(bytes, &run);
}

dnk_status dnk_vocabulary_decode(const dnk_vocabulary *vocabulary, const int32_t *ids, size_t count, dnk_buffer *text,
                                 dnk_error *err) {
    dnk_buffer bytes = {0};
    join_pieces(&vocabulary->image, ids, count, &bytes);
    dnk_str joined = dnk_buffer_str(&bytes);
    if ((vocabulary->image.header.flags & DNK_IMAGE_STRIP_FIRST_SPACE) && joined.size > 0 && joined.data[0] == ' ') {
        joined = (dnk_str){joined.data + 1, joined.size - 1};
    }
    append_repaired(text, joined);
    const bool complete = !bytes.failed && dnk_buffer_append(text, "", 0);
    dnk_buffer_free(&bytes);
    return complete ? DNK_OK : dnk_fail_memory(err);
}
