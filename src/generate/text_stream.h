/* Turns tokens' bytes into text that is safe to show: whole characters, and no part of a stop string.
 * However the bytes are split, the pieces join to the same text, cut at the stop string that starts first. */
#ifndef DNK_GENERATE_TEXT_STREAM_H
#define DNK_GENERATE_TEXT_STREAM_H

#include "base/bytes.h"
#include "base/status.h"

enum { DNK_MAX_STOP_STRINGS = 64, DNK_MAX_STOP_BYTES = 1024 };

typedef struct dnk_text_stream dnk_text_stream;

/* Checks and copies the stop strings. No push may bring more than `longest_push` bytes. */
dnk_status dnk_text_stream_create(const char *const *stops, size_t stop_count, size_t longest_push,
                                  dnk_text_stream **out, dnk_error *err);
void dnk_text_stream_destroy(dnk_text_stream *stream);

/* Adds bytes, and lends the text that became certain until the next push; a NUL follows it. With `last`, nothing is
 * held back. Returns whether a stop string ended the text. No push follows either ending. Allocates nothing. */
bool dnk_text_stream_push(dnk_text_stream *stream, dnk_str bytes, bool last, dnk_str *out_text);

#endif
