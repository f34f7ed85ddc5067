/* Checks on every name that becomes part of a path or an address, whether a user or a server chose it. */
#ifndef DUNNOCK_TOOLS_HUB_NAMES_H
#define DUNNOCK_TOOLS_HUB_NAMES_H

#include <stdbool.h>

enum {
    DNK_HUB_MAX_ID_PART = 96,
    DNK_HUB_MAX_NAME = 255, /* Bytes in a revision or a file name. */
    DNK_HUB_SHA1_DIGITS = 40,
    DNK_HUB_SHA256_DIGITS = 64
};

typedef struct dnk_hub_id {
    char owner[DNK_HUB_MAX_ID_PART + 1];
    char name[DNK_HUB_MAX_ID_PART + 1];
    char revision[DNK_HUB_MAX_NAME + 1];
    char tag[DNK_HUB_MAX_NAME + 1]; /* Empty if there is none. */
} dnk_hub_id;

bool dnk_hub_parse_id(const char *text, dnk_hub_id *out);

/* A path of at most DNK_HUB_MAX_NAME bytes that stays inside the folder it is joined to. */
bool dnk_hub_is_safe_name(const char *name);

bool dnk_hub_is_commit(const char *text);

/* The SHA-256 of a large file, or the git SHA-1 of a small one. */
bool dnk_hub_is_hash(const char *text);

#endif
