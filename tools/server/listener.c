#include "server/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { STALLED_SECONDS = 60 }; /* For which a client may take no byte of its response. */

static dnk_status fail_address(const dnk_server_options *options, const char *cause, dnk_error *err) {
    snprintf(err->message, sizeof err->message, "cannot listen on %s, port %u: %s", options->host, options->port,
             cause);
    return DNK_IO_ERROR;
}

static int bind_socket(const struct addrinfo *address) {
    const int on = 1;
    const int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0) return -1;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on); /* So that a restart gets the port at once. */
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) == 0) return descriptor;
    const int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

dnk_status dnk_server_listener_open(dnk_server_listener *listener, const dnk_server_options *options, dnk_error *err) {
    *listener = (dnk_server_listener){.options = options, .socket = -1};
    char host[INET6_ADDRSTRLEN + 32], port[16];
    snprintf(port, sizeof port, "%u", options->port);
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(options->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) return fail_address(options, gai_strerror(failure), err);
    for (const struct addrinfo *address = found; address; address = address->ai_next) {
        listener->socket = bind_socket(address);
        failure = errno;
        if (listener->socket >= 0 || failure == EADDRINUSE) break;
    }
    freeaddrinfo(found);
    if (listener->socket < 0) return fail_address(options, strerror(failure), err);

    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    if (getsockname(listener->socket, (struct sockaddr *)&bound, &size) != 0) {
        return fail_address(options, strerror(errno), err);
    }
    failure = getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                          NI_NUMERICHOST | NI_NUMERICSERV);
    if (failure) return fail_address(options, gai_strerror(failure), err);
    const bool is_v6 = bound.ss_family == AF_INET6;
    snprintf(listener->url, sizeof listener->url, "http://%s%s%s:%s", is_v6 ? "[" : "", host, is_v6 ? "]" : "", port);
    listener->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    return DNK_OK;
}

/* Returns false if the process lacks a descriptor or memory. */
static bool admit(dnk_server_listener *listener) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    const int connection = accept4(listener->socket, (struct sockaddr *)&address, &size, SOCK_CLOEXEC);
    if (connection < 0) return errno == EAGAIN || errno == ECONNABORTED || errno == EINTR;
    setsockopt(connection, IPPROTO_TCP, TCP_USER_TIMEOUT, &(unsigned){1000 * STALLED_SECONDS}, sizeof(unsigned));
    if (MHD_add_connection(listener->daemon, connection, (struct sockaddr *)&address, size) != MHD_YES) return false;
    dnk_server_clients_await_arrival(listener->clients);
    return true;
}

static void *run(void *closure) {
    dnk_server_listener *listener = closure;
    struct pollfd watched = {.fd = listener->socket, .events = POLLIN};
    for (bool is_exhausted = false; !listener->stopping;) {
        const int milliseconds = (int)(1000 * dnk_server_clients_expire(listener->clients)) + 1;
        if (poll(&watched, 1, milliseconds) <= 0 || listener->stopping) continue;
        is_exhausted = dnk_server_clients_make_room(listener->clients, is_exhausted) && !admit(listener);
    }
    return NULL;
}

dnk_status dnk_server_listener_start(dnk_server_listener *listener, struct MHD_Daemon *daemon,
                                     dnk_server_clients *clients, dnk_error *err) {
    if (listen(listener->socket, SOMAXCONN) != 0) return fail_address(listener->options, strerror(errno), err);
    listener->clients = clients;
    listener->daemon = daemon;
    const int failure = pthread_create(&listener->thread, NULL, run, listener);
    if (!failure) return DNK_OK;
    listener->daemon = NULL;
    snprintf(err->message, sizeof err->message, "cannot start a thread: %s", strerror(failure));
    return DNK_OUT_OF_MEMORY;
}

void dnk_server_listener_close(dnk_server_listener *listener) {
    if (listener->daemon) {
        listener->stopping = true;
        shutdown(listener->socket, SHUT_RDWR); /* Ends the poll. */
        pthread_join(listener->thread, NULL);
    }
    if (listener->socket >= 0) close(listener->socket);
}
