/* Unicode as the `tokenizers` library sees it, since a model's ids were made with that: its patterns know version 16,
 * and its normalization version 9. */
#ifndef DNK_TOKENIZER_UNICODE_H
#define DNK_TOKENIZER_UNICODE_H

#include "base/buffer.h"

/* Fails with DNK_INVALID_ARGUMENT and the offset of the first bad byte. All that follows needs valid text. */
dnk_status dnk_unicode_check(dnk_str text, dnk_error *err);

/* Return the character that starts, or ends, at *offset, and move over it. */
int32_t dnk_unicode_next(const char *text, size_t *offset);
int32_t dnk_unicode_previous(const char *text, size_t *offset);

void dnk_unicode_append(dnk_buffer *out, int32_t character);

bool dnk_unicode_is_space(int32_t character);
bool dnk_unicode_is_word(int32_t character);

/* Appends, in the syntax of a PCRE2 class, the characters of a general category ("L", "Lu") that are too recent for
 * PCRE2 10.42 to know. */
void dnk_unicode_append_recent(dnk_buffer *pattern, dnk_str category);

/* Append the changed text. Running out of memory sets out->failed. */
void dnk_unicode_normalize(dnk_str text, bool compatibility, bool compose, dnk_buffer *out);
void dnk_unicode_lowercase(dnk_str text, dnk_buffer *out);

/* Byte-level vocabularies spell each byte as one printable character. The second gives -1 for any other. */
int32_t dnk_character_of_byte(uint8_t byte);
int dnk_byte_of_character(int32_t character);

#endif
