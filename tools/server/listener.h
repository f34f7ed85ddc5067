/* The listening socket, and the thread that accepts its connections. When there is no room they wait in the system's
 * backlog, where libmicrohttpd's own listener would close them unanswered. */
#ifndef DNK_SERVER_LISTENER_H
#define DNK_SERVER_LISTENER_H

#include <microhttpd.h>
#include <netinet/in.h>
#include <stdatomic.h>

#include "server/clients.h"
#include "server/server.h"

typedef struct dnk_server_listener {
    const dnk_server_options *options;
    int socket;
    bool is_loopback;
    char url[INET6_ADDRSTRLEN + 64];

    dnk_server_clients *clients;
    struct MHD_Daemon *daemon; /* NULL unless the thread runs. */
    pthread_t thread;
    atomic_bool stopping;
} dnk_server_listener;

/* Takes the port. Close the listener after a failure too. */
dnk_status dnk_server_listener_open(dnk_server_listener *listener, const dnk_server_options *options, dnk_error *err);

/* Gives connections to the daemon, which must add each to `clients`, and enforces their deadlines. */
dnk_status dnk_server_listener_start(dnk_server_listener *listener, struct MHD_Daemon *daemon,
                                     dnk_server_clients *clients, dnk_error *err);
void dnk_server_listener_close(dnk_server_listener *listener);

#endif
