/* One attempt at a request, with its redirects. The token goes only to the endpoint's own scheme, host and port. */
#ifndef DUNNOCK_TOOLS_HUB_HTTP_H
#define DUNNOCK_TOOLS_HUB_HTTP_H

#include "report.h"
#include "settings.h"

#include <curl/curl.h>

enum { DNK_HUB_MAX_REDIRECTS = 10, DNK_HUB_MAX_HEADER_BYTES = 300 * 1024 };

typedef enum dnk_hub_header {
    DNK_HUB_COMMIT,
    DNK_HUB_CONTENT_LENGTH,
    DNK_HUB_CONTENT_RANGE,
    DNK_HUB_ERROR_CODE,
    DNK_HUB_ERROR_MESSAGE,
    DNK_HUB_ETAG,
    DNK_HUB_LINKED_ETAG,
    DNK_HUB_LINKED_SIZE,
    DNK_HUB_LOCATION,
    DNK_HUB_RATE_LIMIT,
    DNK_HUB_RETRY_AFTER,
    DNK_HUB_HEADER_COUNT
} dnk_hub_header;

typedef struct dnk_hub_reply {
    long code;
    bool transient;                          /* The request failed in a way that another attempt may not. */
    char headers[DNK_HUB_HEADER_COUNT][256]; /* Printable ASCII, cut to fit; empty if not sent. */
} dnk_hub_reply;

/* Takes the next bytes of a reply whose code is 200 or 206. A failure ends the request. */
typedef dnk_status dnk_hub_body_fn(void *user_data, const dnk_hub_reply *reply, const char *bytes, size_t size,
                                   dnk_error *err);

typedef struct dnk_hub_request {
    const char *path;      /* Percent-encoded; follows the endpoint. */
    dnk_hub_body_fn *body; /* NULL: a HEAD request, which follows only relative redirects. */
    void *user_data;
    uint64_t offset; /* The first byte wanted. */
} dnk_hub_request;

typedef struct dnk_hub_http {
    dnk_hub_network network;
    dnk_hub_reporter *reporter;
    CURL *curl;
    char origin[320]; /* The endpoint as scheme://host:port, which holds no secret. */
} dnk_hub_http;

/* `http` starts zeroed, and is closed even if this fails. */
dnk_status dnk_hub_http_open(dnk_hub_http *http, dnk_hub_reporter *reporter, dnk_error *err);
void dnk_hub_http_close(dnk_hub_http *http);

/* Succeeds if a whole reply came, whatever its code. */
dnk_status dnk_hub_http_send(dnk_hub_http *http, const dnk_hub_request *request, dnk_hub_reply *reply, dnk_error *err);

#endif
