#include "http.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/clock.h"

static const char *const header_names[DNK_HUB_HEADER_COUNT] = {
    [DNK_HUB_COMMIT] = "X-Repo-Commit:",
    [DNK_HUB_CONTENT_LENGTH] = "Content-Length:",
    [DNK_HUB_CONTENT_RANGE] = "Content-Range:",
    [DNK_HUB_ERROR_CODE] = "X-Error-Code:",
    [DNK_HUB_ERROR_MESSAGE] = "X-Error-Message:",
    [DNK_HUB_ETAG] = "ETag:",
    [DNK_HUB_LINKED_ETAG] = "X-Linked-Etag:",
    [DNK_HUB_LINKED_SIZE] = "X-Linked-Size:",
    [DNK_HUB_LOCATION] = "Location:",
    [DNK_HUB_RATE_LIMIT] = "RateLimit:",
    [DNK_HUB_RETRY_AFTER] = "Retry-After:",
};

/* What libcurl's callbacks share during one request to one address. */
typedef struct exchange {
    dnk_hub_http *http;
    const dnk_hub_request *request;
    dnk_hub_reply *reply;
    char origin[sizeof((dnk_hub_http *)NULL)->origin];
    size_t header_bytes;
    size_t ignored_bytes;
    double timeout;
    double last_heard;
    dnk_status status; /* Why a callback ended the request. */
    dnk_error *err;
} exchange;

/* DNK_INVALID_ARGUMENT, with no message, unless `url` is a valid http or https address. */
static dnk_status find_origin(const char *url, char *out, size_t capacity, dnk_error *err) {
    CURLU *parts = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    CURLUcode code = parts ? curl_url_set(parts, CURLUPART_URL, url, 0) : CURLUE_OUT_OF_MEMORY;
    if (!code) code = curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0);
    if (!code) code = curl_url_get(parts, CURLUPART_HOST, &host, 0);
    if (!code) code = curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    const bool valid = !code && (!strcmp(scheme, "http") || !strcmp(scheme, "https")) &&
                       (size_t)snprintf(out, capacity, "%s://%s:%s", scheme, host, port) < capacity;
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    if (code == CURLUE_OUT_OF_MEMORY) return dnk_hub_fail_memory(err);
    return valid ? DNK_OK : DNK_INVALID_ARGUMENT;
}

dnk_status dnk_hub_http_open(dnk_hub_http *http, dnk_hub_reporter *reporter, dnk_error *err) {
    http->reporter = reporter;
    dnk_status status = dnk_hub_read_network(&http->network, err);
    if (status != DNK_OK) return status;
    status = find_origin(http->network.endpoint, http->origin, sizeof http->origin, err);
    if (status == DNK_INVALID_ARGUMENT) {
        return dnk_hub_fail(err, status, "HF_ENDPOINT must be an http:// or https:// address");
    }
    if (status != DNK_OK) return status;
    http->curl = curl_easy_init();
    return http->curl ? DNK_OK : dnk_hub_fail(err, DNK_IO_ERROR, "libcurl failed to start");
}

void dnk_hub_http_close(dnk_hub_http *http) {
    curl_easy_cleanup(http->curl);
    http->curl = NULL;
}

static void copy_header_value(const char *value, size_t length, char *out, size_t capacity) {
    for (; length > 0 && (unsigned char)*value <= ' '; length--) value++;
    while (length > 0 && (unsigned char)value[length - 1] <= ' ') length--;
    if (length >= capacity) length = capacity - 1;
    for (size_t i = 0; i < length; i++) out[i] = (char)(value[i] >= ' ' && value[i] < 0x7F ? value[i] : '?');
    out[length] = '\0';
}

static size_t on_header(char *line, size_t one, size_t length, void *user_data) {
    (void)one;
    exchange *x = user_data;
    x->last_heard = dnk_now();
    x->header_bytes += length;
    if (x->header_bytes > DNK_HUB_MAX_HEADER_BYTES) {
        x->status = dnk_hub_fail(x->err, DNK_LIMIT_EXCEEDED, "%s sent reply headers over the limit of %d bytes",
                                 x->origin, DNK_HUB_MAX_HEADER_BYTES);
        return 0;
    }
    /* A proxy's reply, or an interim one, may come before the real one. */
    if (length > 5 && memcmp(line, "HTTP/", 5) == 0) memset(x->reply, 0, sizeof *x->reply);
    curl_easy_getinfo(x->http->curl, CURLINFO_RESPONSE_CODE, &x->reply->code);
    for (size_t i = 0; i < DNK_HUB_HEADER_COUNT; i++) {
        const size_t start = strlen(header_names[i]);
        if (length >= start && strncasecmp(line, header_names[i], start) == 0) {
            copy_header_value(line + start, length - start, x->reply->headers[i], sizeof x->reply->headers[i]);
        }
    }
    return length;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *user_data) {
    (void)one;
    exchange *x = user_data;
    if (x->request->body && (x->reply->code == 200 || x->reply->code == 206)) {
        x->status = x->request->body(x->request->user_data, x->reply, bytes, size, x->err);
    } else {
        x->ignored_bytes += size;
    }
    x->last_heard = dnk_now();
    return x->status == DNK_OK && x->ignored_bytes <= DNK_HUB_MAX_HEADER_BYTES ? size : 0;
}

/* Called at least once a second. libcurl's own timeouts would overflow on the large values that users set. */
static int on_tick(void *user_data, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent) {
    (void)to_get, (void)got, (void)to_send, (void)sent;
    exchange *x = user_data;
    if (dnk_hub_is_cancelled(x->http->reporter)) {
        x->status = dnk_hub_fail_cancelled(x->err);
    } else if (dnk_now() - x->last_heard > x->timeout) {
        x->reply->transient = true;
        x->status = dnk_hub_fail(x->err, DNK_IO_ERROR, "%s sent nothing for %.0f s", x->origin, x->timeout);
    }
    return x->status != DNK_OK;
}

static bool add_header(struct curl_slist **headers, const char *start, const char *rest) {
    char line[DNK_HUB_MAX_SETTING + 32];
    snprintf(line, sizeof line, "%s%s", start, rest);
    struct curl_slist *longer = curl_slist_append(*headers, line);
    if (longer) *headers = longer;
    return longer != NULL;
}

/* False if memory ran out. */
static bool configure(exchange *x, const char *url, struct curl_slist **headers) {
    CURL *curl = x->http->curl;
    const dnk_hub_network *network = &x->http->network;
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", x->request->offset);
    const bool send_token = network->token[0] && strcasecmp(x->origin, x->http->origin) == 0;
    if (!add_header(headers, "Accept-Encoding: ", "identity") ||
        !add_header(headers, "User-Agent: ", "dunnock/" DNK_VERSION) ||
        (x->request->offset > 0 && !add_header(headers, "Range: bytes=", range)) ||
        (send_token && !add_header(headers, "Authorization: Bearer ", network->token))) {
        return false;
    }
    curl_easy_reset(curl); /* Open connections stay. */
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, *headers);
    curl_easy_setopt(curl, CURLOPT_NOBODY, x->request->body ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L * 1024);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, x);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, x);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, x);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (network->ca_bundle && curl_easy_setopt(curl, CURLOPT_CAINFO, network->ca_bundle) == CURLE_OUT_OF_MEMORY) {
        return false;
    }
    if (network->ca_folder && curl_easy_setopt(curl, CURLOPT_CAPATH, network->ca_folder) == CURLE_OUT_OF_MEMORY) {
        return false;
    }
    return curl_easy_setopt(curl, CURLOPT_URL, url) == CURLE_OK;
}

/* Messages name the origin alone, because the rest of a redirect's address may be a signature. */
static dnk_status explain(const exchange *x, CURLcode code) {
    if (x->status != DNK_OK) return x->status;
    if (code == CURLE_OK || x->ignored_bytes > DNK_HUB_MAX_HEADER_BYTES) return DNK_OK;
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        return dnk_hub_fail(x->err, DNK_IO_ERROR, "cannot verify the certificate of %s: %s; check CURL_CA_BUNDLE",
                            x->origin, curl_easy_strerror(code));
    }
    x->reply->transient = true;
    return dnk_hub_fail(x->err, DNK_IO_ERROR, "the connection to %s failed: %s", x->origin, curl_easy_strerror(code));
}

static dnk_status send_once(dnk_hub_http *http, const dnk_hub_request *request, const char *url, dnk_hub_reply *reply,
                            dnk_error *err) {
    exchange x = {.http = http, .request = request, .reply = reply, .last_heard = dnk_now(), .err = err};
    x.timeout = request->body ? http->network.download_timeout : http->network.metadata_timeout;
    memset(reply, 0, sizeof *reply);
    dnk_status status = find_origin(url, x.origin, sizeof x.origin, err);
    if (status == DNK_INVALID_ARGUMENT) {
        return dnk_hub_fail(err, DNK_IO_ERROR, "%s redirected to an address that is not http or https", http->origin);
    }
    if (status != DNK_OK) return status;
    struct curl_slist *headers = NULL;
    status = configure(&x, url, &headers) ? explain(&x, curl_easy_perform(http->curl)) : dnk_hub_fail_memory(err);
    curl_easy_setopt(http->curl, CURLOPT_NOPROGRESS, 1L); /* `x` is about to go. */
    curl_slist_free_all(headers);
    return status;
}

/* Where the reply sends us next, or NULL. A redirect to a file server is the answer to a HEAD: it has the metadata. */
static const char *next_address(const dnk_hub_http *http, const dnk_hub_request *request, const dnk_hub_reply *reply) {
    const char *location = reply->headers[DNK_HUB_LOCATION];
    const bool relative = strncmp(location, "//", 2) != 0 && location[strcspn(location, ":/?#")] != ':';
    char *address = NULL;
    if (request->body || relative) curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &address);
    return reply->code / 100 == 3 ? address : NULL;
}

dnk_status dnk_hub_http_send(dnk_hub_http *http, const dnk_hub_request *request, dnk_hub_reply *reply, dnk_error *err) {
    memset(reply, 0, sizeof *reply);
    char *url = NULL;
    if (asprintf(&url, "%s%s", http->network.endpoint, request->path) < 0) return dnk_hub_fail_memory(err);
    for (int redirects = 0;; redirects++) {
        const dnk_status status = send_once(http, request, url, reply, err);
        free(url);
        const char *next = status == DNK_OK ? next_address(http, request, reply) : NULL;
        if (!next) return status;
        if (redirects == DNK_HUB_MAX_REDIRECTS) {
            return dnk_hub_fail(err, DNK_LIMIT_EXCEEDED, "%s went over the limit of %d redirects", http->origin,
                                DNK_HUB_MAX_REDIRECTS);
        }
        url = strdup(next);
        if (!url) return dnk_hub_fail_memory(err);
    }
}
