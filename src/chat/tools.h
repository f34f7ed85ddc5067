/* The tools that a conversation offers. */
#ifndef DNK_CHAT_TOOLS_H
#define DNK_CHAT_TOOLS_H

#include "formats/json.h"

typedef struct dnk_tool {
    dnk_str name;       /* A NUL follows it. */
    json_t *parameters; /* A schema, or NULL. */
} dnk_tool;

typedef struct dnk_tools {
    json_t *list; /* Owns what the items point to. */
    dnk_tool *items;
    size_t count;
} dnk_tools;

/* `list` is the template variable. Free `out` after a failure too. */
dnk_status dnk_tools_read(json_t *list, dnk_tools *out, dnk_error *err);
void dnk_tools_free(dnk_tools *tools);

/* NULL if there is none of that name. */
const dnk_tool *dnk_tools_find(const dnk_tools *tools, dnk_str name);

/* Appends, as JSON, a parameter's value that was written without quotes. It is a string unless it spells a value of
 * another type that the tool's schema allows. */
void dnk_tool_write_value(const dnk_tool *tool, const char *parameter, dnk_str value, dnk_buffer *out);

#endif
