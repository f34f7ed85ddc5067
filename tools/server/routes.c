/* The table of routes, and those that need no slot. */
#include <string.h>

#include "server/exchange.h"
#include "server/page.h"

static enum MHD_Result answer_page(dnk_server_exchange *exchange, const char *path) {
    (void)path;
    return dnk_server_send(
        exchange, 200, "text/html; charset=utf-8",
        MHD_create_response_from_buffer(server_page_size, (void *)server_page, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result answer_health(dnk_server_exchange *exchange, const char *path) {
    (void)path;
    size_t active = 0, waiting = 0;
    dnk_server_scheduler_count(exchange->site->scheduler, &active, &waiting);
    return dnk_server_send_json(exchange, 200,
                                json_pack("{ss sI sI sI}", "status", "ok", "slots",
                                          (json_int_t)exchange->site->options.slots, "active", (json_int_t)active,
                                          "waiting", (json_int_t)waiting));
}

static json_t *describe_model(const dnk_server_site *site) {
    const char *name = site->model.name;
    return json_pack("{so ss sI ss sI}", "id", dnk_server_json_spelling(name, strlen(name)), "object", "model",
                     "created", (json_int_t)site->started, "owned_by", "dunnock", "max_model_len",
                     (json_int_t)site->model.info.context);
}

static enum MHD_Result answer_models(dnk_server_exchange *exchange, const char *path) {
    (void)path;
    return dnk_server_send_json(exchange, 200,
                                json_pack("{ss s[o]}", "object", "list", "data", describe_model(exchange->site)));
}

static enum MHD_Result answer_model(dnk_server_exchange *exchange, const char *path) {
    const char *asked = path + strlen(exchange->route->path) - 1, *name = exchange->site->model.name;
    if (strcmp(asked, name) == 0) return dnk_server_send_json(exchange, 200, describe_model(exchange->site));
    dnk_server_problem_set(&exchange->problem, 404, "model_not_found", NULL, "the model is '%.200s', not '%.200s'",
                           name, asked);
    return dnk_server_send_problem(exchange);
}

static const dnk_server_route routes[] = {
    {"POST", "/v1/chat/completions", true, dnk_server_answer_chat},
    {"POST", "/v1/completions", true, dnk_server_answer_completion},
    {"GET", "/v1/models", true, answer_models},
    {"GET", "/v1/models/*", true, answer_model},
    {"GET", "/health", false, answer_health},
    {"GET", "/", false, answer_page},
};

const dnk_server_route *dnk_server_route_find(const char *path) {
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        const size_t size = strcspn(routes[i].path, "*");
        if (strncmp(path, routes[i].path, size) == 0 && (routes[i].path[size] || !path[size])) return &routes[i];
    }
    return NULL;
}
