/* The OpenAI API over HTTP, for one model. docs/server.md describes what clients see. */
#ifndef DNK_SERVER_SERVER_H
#define DNK_SERVER_SERVER_H

#include <dunnock/dunnock.h>

typedef struct dnk_server dnk_server;

typedef struct dnk_server_names {
    const char *const *items;
    size_t count;
} dnk_server_names;

/* Whatever this points to must outlive the server. */
typedef struct dnk_server_options {
    const char *host;
    uint32_t port; /* 0: any free one. */
    const char *model_name;
    const char *api_key; /* NULL: none is asked for. */
    dnk_server_names hosts;
    dnk_server_names origins;
    uint32_t slots;
    uint32_t queue; /* Requests that may wait for a slot. */
    bool shift;
    void (*note)(const char *line); /* Tells the owner something, from any thread. */
} dnk_server_options;

/* Takes the port, so that a busy one is known before a model is loaded. Connections are still refused. */
dnk_status dnk_server_create(const dnk_server_options *options, dnk_server **out, dnk_error *err);

/* Serves on threads of its own, with slots of `context` tokens. The model must outlive the server. */
dnk_status dnk_server_start(dnk_server *server, const dnk_model *model, uint32_t context, dnk_error *err);

/* Such as "http://127.0.0.1:8080". */
const char *dnk_server_url(const dnk_server *server);

/* Ends each open request with an error, and gives its client a moment to read that. */
void dnk_server_destroy(dnk_server *server);

#endif
