/* Stands in for this folder in a build without libmicrohttpd. */
#include <stdio.h>

#include "server/server.h"

static dnk_status refuse(dnk_error *err) {
    snprintf(err->message, sizeof err->message,
             "this build has no server, since libmicrohttpd was not found; install it (Debian's libmicrohttpd-dev) "
             "and build again");
    return DNK_UNSUPPORTED;
}

dnk_status dnk_server_create(const dnk_server_options *options, dnk_server **out, dnk_error *err) {
    (void)options;
    *out = NULL;
    return refuse(err);
}

dnk_status dnk_server_start(dnk_server *server, const dnk_model *model, uint32_t context, dnk_error *err) {
    (void)server;
    (void)model;
    (void)context;
    return refuse(err);
}

const char *dnk_server_url(const dnk_server *server) {
    (void)server;
    return "";
}

void dnk_server_destroy(dnk_server *server) {
    (void)server;
}
