/* Takes a request in: its headers, its body, and then its route. */
#include "server/exchange.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "server/guard.h"

enum {
    MAX_BODY_BYTES = 32 << 20,
    MAX_ALL_BODY_BYTES = 128 << 20,
    SMALL_BODY_BYTES = 64 << 10 /* Always let in, so that a few stalled uploads cannot keep everyone out. */
};

static bool refuse_size(dnk_server_problem *problem) {
    return dnk_server_fail(problem, 413, "body_too_large", "the body is over the limit of %d MiB",
                           MAX_BODY_BYTES >> 20);
}

static enum MHD_Result count_lengths(void *count, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind;
    (void)value;
    *(size_t *)count += strcasecmp(name, "Content-Length") == 0 || strcasecmp(name, "Transfer-Encoding") == 0;
    return MHD_YES;
}

/* After a failure here the body cannot be skipped, so the answer goes at once and the connection closes. */
static bool check_framing(dnk_server_exchange *exchange) {
    size_t lengths = 0;
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, count_lengths, &lengths);
    const char *coding = dnk_server_header(exchange, "Transfer-Encoding");
    if (lengths > 1 || (coding && strcasecmp(coding, "chunked") != 0)) {
        return dnk_server_fail(&exchange->problem, 400, "invalid_length",
                               "a body needs either one Content-Length or 'Transfer-Encoding: chunked'");
    }
    const char *length = dnk_server_header(exchange, "Content-Length");
    return !length || strtoull(length, NULL, 10) <= MAX_BODY_BYTES || refuse_size(&exchange->problem);
}

static bool admit(dnk_server_exchange *exchange, const char *path, const char *method) {
    const dnk_server_options *options = &exchange->site->options;
    dnk_server_problem *problem = &exchange->problem;
    if (MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
        DNK_SERVER_MAX_HEADER_BYTES) {
        return dnk_server_fail(problem, 431, "headers_too_large", "the headers are over the limit of %d KiB",
                               DNK_SERVER_MAX_HEADER_BYTES >> 10);
    }
    const char *host = dnk_server_header(exchange, "Host");
    if (!dnk_server_check_host(options, host, problem)) return false;
    if (!dnk_server_check_origin(options, host, dnk_server_header(exchange, "Origin"), problem)) return false;
    const dnk_server_route *route = exchange->route = dnk_server_route_find(path);
    if (!route) return dnk_server_fail(problem, 404, "unknown_url", "there is nothing at %.200s", path);
    if (strcmp(method, "OPTIONS") == 0) return true;
    if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, route->method) != 0) {
        return dnk_server_fail(problem, 405, "method_not_allowed", "%.200s takes %s", path, route->method);
    }
    if (route->needs_key && !dnk_server_check_key(options, dnk_server_header(exchange, "Authorization"), problem)) {
        return false;
    }
    const char *encoding = dnk_server_header(exchange, "Content-Encoding");
    return !encoding || strcasecmp(encoding, "identity") == 0 ||
           dnk_server_fail(problem, 415, "unsupported_encoding", "a compressed body is not supported");
}

static void drop_body(dnk_server_exchange *exchange) {
    dnk_server_text_free(&exchange->body);
    atomic_fetch_sub(&exchange->site->body_bytes, exchange->charged);
    exchange->charged = 0;
}

static bool keep(dnk_server_exchange *exchange, const char *data, size_t size) {
    if (exchange->received > MAX_BODY_BYTES) return refuse_size(&exchange->problem);
    exchange->charged += size;
    const size_t all = atomic_fetch_add(&exchange->site->body_bytes, size) + size;
    if (all > MAX_ALL_BODY_BYTES && exchange->received > SMALL_BODY_BYTES) {
        return dnk_server_fail(&exchange->problem, 503, "overloaded", "open requests are over the limit of %d MiB",
                               MAX_ALL_BODY_BYTES >> 20);
    }
    dnk_server_text_add(&exchange->body, data, size);
    return !exchange->body.failed || dnk_server_fail_memory(&exchange->problem);
}

/* A refused body is read to its end, within reason, since most clients read no answer before that. */
static enum MHD_Result receive(dnk_server_exchange *exchange, const char *data, size_t size) {
    exchange->received += size;
    if (!exchange->problem.status && !keep(exchange, data, size)) drop_body(exchange);
    return exchange->received <= (size_t)2 * MAX_BODY_BYTES ? MHD_YES : MHD_NO;
}

static dnk_server_client *client_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void mark_client(dnk_server_site *site, struct MHD_Connection *connection, dnk_server_stage stage) {
    dnk_server_clients_mark(&site->clients, client_of(connection), stage);
}

void *dnk_server_on_first_line(void *site, const char *target, struct MHD_Connection *connection) {
    (void)target;
    mark_client(site, connection, DNK_SERVER_SENDING);
    return NULL;
}

enum MHD_Result dnk_server_on_request(void *site, struct MHD_Connection *connection, const char *path,
                                      const char *method, const char *version, const char *data, size_t *size,
                                      void **state) {
    (void)version;
    dnk_server_exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = calloc(1, sizeof *exchange);
        if (!exchange) return MHD_NO;
        exchange->site = site;
        exchange->connection = connection;
        const bool is_framed = check_framing(exchange);
        mark_client(site, connection, is_framed ? DNK_SERVER_SENDING : DNK_SERVER_SERVED);
        if (!is_framed) return dnk_server_send_problem(exchange);
        admit(exchange, path, method);
        return MHD_YES;
    }
    if (*size) {
        const size_t received = *size;
        *size = 0;
        dnk_server_clients_credit(&exchange->site->clients, client_of(connection), received);
        return receive(exchange, data, received);
    }
    mark_client(site, connection, DNK_SERVER_SERVED);
    if (exchange->problem.status) return dnk_server_send_problem(exchange);
    if (strcmp(method, "OPTIONS") == 0) return dnk_server_send_preflight(exchange);
    return exchange->route->answer(exchange, path);
}

void dnk_server_on_completed(void *site, struct MHD_Connection *connection, void **state,
                             enum MHD_RequestTerminationCode reason) {
    (void)reason;
    dnk_server_exchange *exchange = *state;
    if (!exchange) return;
    dnk_server_job_destroy(exchange->job);
    dnk_server_request_free(&exchange->request);
    dnk_server_text_free(&exchange->output);
    drop_body(exchange);
    mark_client(site, connection, DNK_SERVER_IDLE);
    free(exchange);
    *state = NULL;
}

void dnk_server_on_connection(void *site, struct MHD_Connection *connection, void **client,
                              enum MHD_ConnectionNotificationCode event) {
    dnk_server_clients *clients = &((dnk_server_site *)site)->clients;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        const int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *client = dnk_server_clients_add(clients, socket);
    } else {
        dnk_server_clients_remove(clients, *client);
    }
}
