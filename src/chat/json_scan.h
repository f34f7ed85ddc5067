/* Checks a JSON value as its bytes arrive, and finds its end. dnk_json_parse needs the whole text, gives no places in
 * it, and refuses numbers that it cannot hold. */
#ifndef DNK_CHAT_JSON_SCAN_H
#define DNK_CHAT_JSON_SCAN_H

#include "base/buffer.h"

enum { DNK_SCAN_NESTING = 1024 };

typedef enum dnk_scan { DNK_SCAN_MORE, DNK_SCAN_DONE, DNK_SCAN_FAILED } dnk_scan;

/* A zeroed scanner is ready. */
typedef struct dnk_json_scanner {
    int state;
    bool in_key;
    char word[sizeof "false"]; /* Or true, or null. */
    size_t matched;            /* Characters of the word, or digits of a \u escape. */
    size_t depth;
    char closers[DNK_SCAN_NESTING];
} dnk_json_scanner;

/* Reads valid UTF-8 from *at, which it moves past the value or to the first wrong byte. With `last`, no text follows.
 */
dnk_scan dnk_json_scan(dnk_json_scanner *scanner, dnk_str text, bool last, size_t *at);

/* Whether the text is one value, with no space after it. */
bool dnk_json_is_value(dnk_str text);

/* Appends valid UTF-8 as a JSON string. */
void dnk_json_quote(dnk_str text, dnk_buffer *out);

static inline bool dnk_is_blank(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static inline dnk_str dnk_trim_blanks(dnk_str text) {
    while (text.size && dnk_is_blank(text.data[text.size - 1])) text.size--;
    while (text.size && dnk_is_blank(text.data[0])) text = (dnk_str){text.data + 1, text.size - 1};
    return text;
}

#endif
