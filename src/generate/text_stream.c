#include "generate/text_stream.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/arena.h"
#include "base/size.h"

static const char REPLACEMENT[] = "\xEF\xBF\xBD";
enum { REPLACEMENT_BYTES = sizeof REPLACEMENT - 1, CHARACTER_BYTES = 4 };

struct dnk_text_stream {
    dnk_arena arena;
    dnk_str stops[DNK_MAX_STOP_STRINGS];
    size_t stop_count;
    uint8_t partial[CHARACTER_BYTES]; /* The start of a character. */
    size_t partial_size;
    char *held; /* Whole characters. Between pushes, the start of a stop string. */
    size_t held_size;
    char *released;
};

static dnk_status check_stop(const char *stop, size_t index, dnk_error *err) {
    if (!stop || !*stop) return dnk_fail(err, DNK_INVALID_ARGUMENT, "stop[%zu] is %s", index, stop ? "empty" : "NULL");
    const size_t size = strnlen(stop, DNK_MAX_STOP_BYTES + 1);
    if (size > DNK_MAX_STOP_BYTES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "stop[%zu] is over the limit of %d bytes for a stop string", index,
                        DNK_MAX_STOP_BYTES);
    }
    for (size_t at = 0; at < size;) {
        utf8proc_int32_t code = 0;
        const utf8proc_ssize_t length =
            utf8proc_iterate((const uint8_t *)stop + at, (utf8proc_ssize_t)(size - at), &code);
        if (length < 0) return dnk_fail(err, DNK_INVALID_ARGUMENT, "stop[%zu] is not UTF-8 at byte %zu", index, at);
        at += (size_t)length;
    }
    return DNK_OK;
}

static bool allocate(dnk_text_stream *stream, const char *const *stops, size_t longest_push) {
    for (size_t i = 0; i < stream->stop_count; i++) {
        stream->stops[i] = (dnk_str){dnk_arena_string(&stream->arena, dnk_str_of(stops[i])), strlen(stops[i])};
        if (!stream->stops[i].data) return false;
    }
    /* At worst every byte, old or new, becomes a replacement character. */
    size_t room = 0;
    if (!dnk_size_mul(longest_push, REPLACEMENT_BYTES, &room) ||
        !dnk_size_add(room, CHARACTER_BYTES * REPLACEMENT_BYTES + DNK_MAX_STOP_BYTES, &room)) {
        return false;
    }
    stream->held = dnk_arena_alloc(&stream->arena, room, 1);
    stream->released = dnk_arena_alloc(&stream->arena, room, 1);
    return stream->held && stream->released;
}

dnk_status dnk_text_stream_create(const char *const *stops, size_t stop_count, size_t longest_push,
                                  dnk_text_stream **out, dnk_error *err) {
    *out = NULL;
    if (stop_count > DNK_MAX_STOP_STRINGS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%zu stop strings are over the limit of %d", stop_count,
                        DNK_MAX_STOP_STRINGS);
    }
    if (stop_count && !stops) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "stop is NULL, but stop_count is %zu", stop_count);
    }
    for (size_t i = 0; i < stop_count; i++) DNK_TRY(check_stop(stops[i], i, err));

    dnk_text_stream *stream = calloc(1, sizeof *stream);
    if (!stream) return dnk_fail_memory(err);
    stream->stop_count = stop_count;
    if (!allocate(stream, stops, longest_push)) {
        dnk_text_stream_destroy(stream);
        return dnk_fail_memory(err);
    }
    *out = stream;
    return DNK_OK;
}

void dnk_text_stream_destroy(dnk_text_stream *stream) {
    if (!stream) return;
    dnk_arena_free(&stream->arena);
    free(stream);
}

/* The length of the character that `bytes` begin, or 0 if no character begins so. utf8proc does not tell a cut
 * character from an invalid one, but every valid start is completed by the lowest or the highest continuation byte. */
static size_t character_length(const uint8_t *bytes, size_t size) {
    static const uint8_t fillers[] = {0x80, 0xBF};
    for (size_t i = 0; i < DNK_COUNT_OF(fillers); i++) {
        uint8_t padded[CHARACTER_BYTES];
        memset(padded, fillers[i], sizeof padded);
        memcpy(padded, bytes, size);
        utf8proc_int32_t code = 0;
        const utf8proc_ssize_t length = utf8proc_iterate(padded, CHARACTER_BYTES, &code);
        if (length > 0) return (size_t)length;
    }
    return 0;
}

/* Ends the partial character by holding `text` in its place. */
static void end_character(dnk_text_stream *stream, const void *text, size_t size) {
    memcpy(stream->held + stream->held_size, text, size);
    stream->held_size += size;
    stream->partial_size = 0;
}

static void add_byte(dnk_text_stream *stream, uint8_t byte) {
    stream->partial[stream->partial_size++] = byte;
    const size_t length = character_length(stream->partial, stream->partial_size);
    if (length == stream->partial_size) {
        end_character(stream, stream->partial, length);
    } else if (length == 0) {
        const bool interrupts = stream->partial_size > 1;
        end_character(stream, REPLACEMENT, REPLACEMENT_BYTES);
        if (interrupts) add_byte(stream, byte); /* It may begin a character of its own. */
    }
}

typedef enum match { MATCH_NONE, MATCH_POSSIBLE, MATCH_WHOLE } match;

static match match_at(const dnk_text_stream *stream, size_t at) {
    const size_t left = stream->held_size - at;
    match result = MATCH_NONE;
    for (size_t i = 0; i < stream->stop_count; i++) {
        const dnk_str stop = stream->stops[i];
        if (memcmp(stream->held + at, stop.data, dnk_min(left, stop.size)) != 0) continue;
        if (stop.size <= left) return MATCH_WHOLE;
        result = MATCH_POSSIBLE;
    }
    return result;
}

bool dnk_text_stream_push(dnk_text_stream *stream, dnk_str bytes, bool last, dnk_str *out_text) {
    for (size_t i = 0; i < bytes.size; i++) add_byte(stream, (uint8_t)bytes.data[i]);
    if (last && stream->partial_size) end_character(stream, REPLACEMENT, REPLACEMENT_BYTES);

    /* Stop strings are valid UTF-8, so none can match from the middle of a character. */
    size_t certain = 0;
    match found = MATCH_NONE;
    for (; certain < stream->held_size; certain++) {
        found = match_at(stream, certain);
        if (found == MATCH_WHOLE || (found == MATCH_POSSIBLE && !last)) break;
    }
    memcpy(stream->released, stream->held, certain);
    stream->released[certain] = '\0';
    stream->held_size -= certain;
    memmove(stream->held, stream->held + certain, stream->held_size);
    *out_text = (dnk_str){stream->released, certain};
    return found == MATCH_WHOLE;
}
