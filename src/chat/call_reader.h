/* Reads one block of tool calls as its text arrives. No byte is read more than a few times. */
#ifndef DNK_CHAT_CALL_READER_H
#define DNK_CHAT_CALL_READER_H

#include "chat/call_formats.h"
#include "chat/json_scan.h"
#include "chat/tools.h"

typedef enum dnk_call_result {
    DNK_CALL_MORE,     /* More text is needed. */
    DNK_CALL_WHOLE,    /* `tool` and `arguments` are a call. */
    DNK_CALL_CLOSED,   /* The block has ended. */
    DNK_CALL_MALFORMED /* The block has ended, and what was read since the last call is ordinary text. */
} dnk_call_result;

/* Zero it, and set the first two fields. */
typedef struct dnk_call_reader {
    const dnk_call_format *format;
    const dnk_tools *tools;
    const dnk_tool *tool;
    dnk_buffer arguments; /* Its `failed` says that memory ran out. */
    size_t at;            /* How much of the text has been read. */

    int phase;
    bool tagged;
    const char *step;  /* The rest of the phase's pattern. */
    const char *group; /* Where the last %( was. */
    bool in_step;
    size_t start; /* Of the step's text. */
    dnk_buffer key;
    dnk_json_scanner scanner;
} dnk_call_reader;

/* The block's text starts with `marker_size` bytes of its marker. */
void dnk_call_reader_begin(dnk_call_reader *reader, size_t marker_size);

/* Each call gives the same text, or a longer one. After DNK_CALL_WHOLE, it starts where that call ended. */
dnk_call_result dnk_call_reader_read(dnk_call_reader *reader, dnk_str text, bool last);

void dnk_call_reader_free(dnk_call_reader *reader);

#endif
