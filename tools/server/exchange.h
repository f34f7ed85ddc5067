/* One request and its response. Each connection has a thread of its own, so these functions may wait. */
#ifndef DNK_SERVER_EXCHANGE_H
#define DNK_SERVER_EXCHANGE_H

#include <microhttpd.h>
#include <stdatomic.h>

#include "server/clients.h"
#include "server/scheduler.h"

enum { DNK_SERVER_MAX_HEADER_BYTES = 64 << 10 };

/* What all exchanges share. */
typedef struct dnk_server_site {
    dnk_server_options options;
    dnk_server_model model;
    dnk_server_scheduler *scheduler;
    dnk_server_clients clients;
    time_t started;
    atomic_size_t body_bytes;   /* Of all open requests. */
    pthread_mutex_t large_lock; /* Parsing takes many times a body's size, so large ones take turns. */
} dnk_server_site;

typedef struct dnk_server_exchange dnk_server_exchange;

typedef struct dnk_server_route {
    const char *method;
    const char *path; /* One that ends in * covers all that start with the rest. */
    bool needs_key;
    enum MHD_Result (*answer)(dnk_server_exchange *exchange, const char *path);
} dnk_server_route;

struct dnk_server_exchange {
    dnk_server_site *site;
    struct MHD_Connection *connection;
    const dnk_server_route *route;
    dnk_server_problem problem;
    size_t received; /* Of the body, which is kept only while there is no problem. */
    size_t charged;  /* To the site's body_bytes. */
    dnk_server_text body;

    dnk_server_request request;
    dnk_server_job *job;
    dnk_server_text output; /* Taken from the job. */
    size_t sent;            /* Of `output`. */
    bool ended;             /* No more output will come. */
};

/* libmicrohttpd's callbacks, whose closure is the site (exchange.c). */
void *dnk_server_on_first_line(void *site, const char *target, struct MHD_Connection *connection);
enum MHD_Result dnk_server_on_request(void *site, struct MHD_Connection *connection, const char *path,
                                      const char *method, const char *version, const char *data, size_t *size,
                                      void **state);
void dnk_server_on_completed(void *site, struct MHD_Connection *connection, void **state,
                             enum MHD_RequestTerminationCode reason);
void dnk_server_on_connection(void *site, struct MHD_Connection *connection, void **client,
                              enum MHD_ConnectionNotificationCode event);

/* The route for a path, whatever the method, or NULL (routes.c). */
const dnk_server_route *dnk_server_route_find(const char *path);

/* The routes that run the model (completion.c). */
enum MHD_Result dnk_server_answer_chat(dnk_server_exchange *exchange, const char *path);
enum MHD_Result dnk_server_answer_completion(dnk_server_exchange *exchange, const char *path);

/* These queue a response (response.c). Each takes over what it is given, which is NULL if it could not be made. */
enum MHD_Result dnk_server_send(dnk_server_exchange *exchange, unsigned status, const char *type,
                                struct MHD_Response *response);
enum MHD_Result dnk_server_send_text(dnk_server_exchange *exchange, unsigned status, dnk_server_text *json);
enum MHD_Result dnk_server_send_json(dnk_server_exchange *exchange, unsigned status, json_t *value);
enum MHD_Result dnk_server_send_problem(dnk_server_exchange *exchange);
enum MHD_Result dnk_server_send_preflight(dnk_server_exchange *exchange);

/* A header of the request, or NULL. */
static inline const char *dnk_server_header(const dnk_server_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

#endif
