#include "remote.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_WAIT_SECONDS = 600 }; /* Twice the window of the Hub's rate limits. */

bool dnk_hub_parse_size(const char *text, char end, uint64_t *out) {
    const size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits] != end) return false;
    *out = strtoull(text, NULL, 10);
    return true;
}

/* Writes at most three bytes for each one, and a NUL, whose address it returns. */
static char *percent_encode(char *out, const char *text, bool keep_slashes) {
    for (; *text; text++) {
        const unsigned char c = (unsigned char)*text;
        const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                           strchr("-._~", c) || (c == '/' && keep_slashes);
        out += plain ? snprintf(out, 2, "%c", c) : snprintf(out, 4, "%%%02X", c);
    }
    return out;
}

static dnk_status explain_refusal(const dnk_hub_remote *remote, const char *revision, const char *name,
                                  dnk_hub_reply *reply, dnk_error *err) {
    const char *origin = remote->http.origin;
    const char *kind = reply->headers[DNK_HUB_ERROR_CODE];
    const char *advice = remote->http.network.token[0] ? "check that your token may read it" : "set HF_TOKEN";
    const long code = reply->code;
    if (strcmp(kind, "GatedRepo") == 0) {
        return dnk_hub_fail(err, DNK_IO_ERROR, "the model is gated: accept its terms on its page at %s, and %s", origin,
                            advice);
    }
    if (strcmp(kind, "RevisionNotFound") == 0) {
        return dnk_hub_fail(err, DNK_NOT_FOUND, "the repository has no revision '%s'", revision);
    }
    if (strcmp(kind, "EntryNotFound") == 0) return dnk_hub_fail(err, DNK_NOT_FOUND, "the repository has no %s", name);
    if (strcmp(kind, "RepoNotFound") == 0 || code == 401) {
        return dnk_hub_fail(err, DNK_IO_ERROR,
                            "%s shows no such model (HTTP %ld): check the name; if it is private or gated, %s", origin,
                            code, advice);
    }
    if (code == 404) { /* Mirrors do not say which part of the address is wrong. */
        return dnk_hub_fail(err, DNK_NOT_FOUND, "%s has no %s for this model at revision '%s' (HTTP 404)", origin, name,
                            revision);
    }
    reply->transient = code == 408 || code == 429 || code == 500 || (code >= 502 && code <= 504);
    const char *meaning = code == 429 ? "is limiting the rate of requests" : code >= 500 ? "is failing" : "refused";
    const char *message = reply->headers[DNK_HUB_ERROR_MESSAGE];
    return dnk_hub_fail(err, DNK_IO_ERROR, "%s %s (HTTP %ld for %s)%s%s", origin, meaning, code, name,
                        *message ? ": " : "", message);
}

dnk_status dnk_hub_remote_send(dnk_hub_remote *remote, const char *revision, const char *name, dnk_hub_request request,
                               dnk_hub_reply *reply, dnk_error *err) {
    char path[2 * DNK_HUB_MAX_ID_PART + 6 * DNK_HUB_MAX_NAME + 32];
    char *end = path + snprintf(path, sizeof path, "%s/%s/%s/%s/", name ? "" : "/api/models", remote->id.owner,
                                remote->id.name, name ? "resolve" : "revision");
    end = percent_encode(end, revision, false);
    if (name) percent_encode(stpcpy(end, "/"), name, true);
    request.path = path;
    const dnk_status status = dnk_hub_http_send(&remote->http, &request, reply, err);
    if (status != DNK_OK) return status;
    const bool answered = request.body ? reply->code == 200 || reply->code == 206 : reply->code < 400;
    return answered ? DNK_OK : explain_refusal(remote, revision, name ? name : "list of files", reply, err);
}

/* The wait that the server asks for, in seconds; negative if it asks for none. */
static double requested_wait(const dnk_hub_reply *reply) {
    const char *left = strstr(reply->headers[DNK_HUB_RATE_LIMIT], "r=");
    const char *reset = strstr(reply->headers[DNK_HUB_RATE_LIMIT], "t=");
    if (reply->code == 429 && left && reset && strtol(left + 2, NULL, 10) == 0) {
        return (double)strtol(reset + 2, NULL, 10) + 1;
    }
    const char *after = reply->headers[DNK_HUB_RETRY_AFTER];
    uint64_t seconds = 0;
    if (dnk_hub_parse_size(after, '\0', &seconds)) return (double)seconds;
    const time_t date = curl_getdate(after, NULL);
    return date < 0 ? -1 : difftime(date, time(NULL));
}

dnk_status dnk_hub_remote_back_off(dnk_hub_remote *remote, const dnk_hub_reply *reply, int retry, dnk_error *err) {
    const bool was_cut = reply->code == 200 || reply->code == 206;
    double seconds = requested_wait(reply);
    if (seconds < 0) seconds = was_cut ? 1 : 1 << (retry < 3 ? retry : 3);
    if (seconds > MAX_WAIT_SECONDS) {
        return dnk_hub_fail(err, DNK_IO_ERROR, "%s; it asks for a wait of %.0f s, over the limit of %d s", err->message,
                            seconds, MAX_WAIT_SECONDS);
    }
    dnk_hub_note(remote->http.reporter, "Retry %d of %d in %.0f s: %s", retry + 1, DNK_HUB_MAX_RETRIES, seconds,
                 err->message);
    return dnk_hub_wait(remote->http.reporter, seconds, err);
}

/* Takes the hash out of `"hash"` or `W/"hash"`. */
static bool parse_etag(const char *etag, char out[DNK_HUB_SHA256_DIGITS + 1]) {
    if (strncmp(etag, "W/", 2) == 0) etag += 2;
    etag += *etag == '"';
    const size_t length = strcspn(etag, "\"");
    if (length > DNK_HUB_SHA256_DIGITS) return false;
    memcpy(out, etag, length);
    out[length] = '\0';
    return dnk_hub_is_hash(out);
}

/* Returns the name of a header that is missing or wrong, or NULL. */
static const char *read_metadata(const dnk_hub_reply *reply, const char *revision, dnk_hub_file *out) {
    const char *commit = reply->headers[DNK_HUB_COMMIT];
    if (!dnk_hub_is_commit(commit)) return "X-Repo-Commit";
    if (dnk_hub_is_commit(revision) && strcmp(commit, revision) != 0) return "X-Repo-Commit";
    memcpy(out->commit, commit, sizeof out->commit);

    const char *etag = reply->headers[DNK_HUB_LINKED_ETAG];
    if (!parse_etag(*etag ? etag : reply->headers[DNK_HUB_ETAG], out->hash)) return "ETag";

    const char *size = reply->headers[DNK_HUB_LINKED_SIZE];
    if (!*size && reply->code < 300) size = reply->headers[DNK_HUB_CONTENT_LENGTH];
    return dnk_hub_parse_size(size, '\0', &out->size) ? NULL : "size";
}

dnk_status dnk_hub_remote_describe(dnk_hub_remote *remote, const char *revision, const char *name, int retries,
                                   dnk_hub_file *out, dnk_error *err) {
    dnk_hub_reply reply;
    for (int retry = 0;; retry++) {
        dnk_status status = dnk_hub_remote_send(remote, revision, name, (dnk_hub_request){0}, &reply, err);
        if (status == DNK_OK) break;
        if (!reply.transient || retry == retries) return status;
        status = dnk_hub_remote_back_off(remote, &reply, retry, err);
        if (status != DNK_OK) return status;
    }
    out->name = name;
    const char *wrong = read_metadata(&reply, revision, out);
    if (!wrong) return DNK_OK;
    return dnk_hub_fail(err, DNK_IO_ERROR, "%s gave no valid %s for %s; a proxy or a login page may be in the way",
                        remote->http.origin, wrong, name);
}
