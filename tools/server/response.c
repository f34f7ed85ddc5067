/* Responses, and the headers that they carry. */
#include <stdlib.h>

#include "server/exchange.h"
#include "server/guard.h"

static bool add(struct MHD_Response *response, const char *name, const char *value) {
    return MHD_add_response_header(response, name, value) == MHD_YES;
}

static bool add_headers(const dnk_server_exchange *exchange, unsigned status, struct MHD_Response *response) {
    const char *origin = dnk_server_header(exchange, "Origin");
    const bool is_shared = dnk_server_shares_with(&exchange->site->options, origin);
    return add(response, "X-Content-Type-Options", "nosniff") &&
           add(response, "Content-Security-Policy", "frame-ancestors 'none'") &&
           add(response, "Cache-Control", "no-store") && add(response, "X-Accel-Buffering", "no") &&
           (!is_shared || add(response, "Access-Control-Allow-Origin", origin)) &&
           (status != 401 || add(response, "WWW-Authenticate", "Bearer")) &&
           (status != 405 || add(response, "Allow", exchange->route->method)) &&
           ((status != 429 && status != 503) ||
            (add(response, "Retry-After", "1") && add(response, "Connection", "close")));
}

enum MHD_Result dnk_server_send(dnk_server_exchange *exchange, unsigned status, const char *type,
                                struct MHD_Response *response) {
    if (!response) return MHD_NO;
    const bool ready = (!type || add(response, "Content-Type", type)) && add_headers(exchange, status, response);
    const enum MHD_Result result = ready ? MHD_queue_response(exchange->connection, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result dnk_server_send_text(dnk_server_exchange *exchange, unsigned status, dnk_server_text *json) {
    struct MHD_Response *response =
        json->failed ? NULL : MHD_create_response_from_buffer_with_free_callback(json->size, json->data, free);
    if (response) json->data = NULL;
    dnk_server_text_free(json);
    return dnk_server_send(exchange, status, "application/json", response);
}

enum MHD_Result dnk_server_send_json(dnk_server_exchange *exchange, unsigned status, json_t *value) {
    dnk_server_text text = {0};
    dnk_server_text_add_json(&text, value);
    return dnk_server_send_text(exchange, status, &text);
}

enum MHD_Result dnk_server_send_problem(dnk_server_exchange *exchange) {
    return dnk_server_send_json(exchange, exchange->problem.status, dnk_server_problem_json(&exchange->problem));
}

/* It grants nothing without Access-Control-Allow-Origin, which only a listed origin gets. */
enum MHD_Result dnk_server_send_preflight(dnk_server_exchange *exchange) {
    struct MHD_Response *response = MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    const char *asked = dnk_server_header(exchange, "Access-Control-Request-Headers");
    if (response) {
        add(response, "Access-Control-Allow-Methods", exchange->route->method);
        if (asked) add(response, "Access-Control-Allow-Headers", asked);
    }
    return dnk_server_send(exchange, 204, NULL, response);
}
