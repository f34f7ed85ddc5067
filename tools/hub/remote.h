/* The Hub's protocol: the address of a file, its metadata, what each refusal means, and when to try again. */
#ifndef DUNNOCK_TOOLS_HUB_REMOTE_H
#define DUNNOCK_TOOLS_HUB_REMOTE_H

#include "http.h"
#include "names.h"

enum { DNK_HUB_MAX_RETRIES = 5 };

typedef struct dnk_hub_remote {
    dnk_hub_http http;
    dnk_hub_id id;
} dnk_hub_remote;

typedef struct dnk_hub_file {
    const char *name;
    char commit[DNK_HUB_SHA1_DIGITS + 1];
    char hash[DNK_HUB_SHA256_DIGITS + 1];
    uint64_t size;
} dnk_hub_file;

/* Asks about one file, with up to `retries` more attempts. DNK_NOT_FOUND means that the file or the revision does not
 * exist; a repository that is hidden from us is DNK_IO_ERROR, like any other refusal. `name` is borrowed.
 * `err` must not be NULL. */
dnk_status dnk_hub_remote_describe(dnk_hub_remote *remote, const char *revision, const char *name, int retries,
                                   dnk_hub_file *out, dnk_error *err);

/* One attempt at `request`, whose path this fills in. A reply with an error's code is a failure. A NULL `name`
 * asks for the description of the repository. */
dnk_status dnk_hub_remote_send(dnk_hub_remote *remote, const char *revision, const char *name, dnk_hub_request request,
                               dnk_hub_reply *reply, dnk_error *err);

/* Tells the user of the transient failure in `err`, and waits before retry number `retry`, counted from 0. */
dnk_status dnk_hub_remote_back_off(dnk_hub_remote *remote, const dnk_hub_reply *reply, int retry, dnk_error *err);

/* Reads the decimal number that starts `text` and is followed by the character `end`. */
bool dnk_hub_parse_size(const char *text, char end, uint64_t *out);

#endif
