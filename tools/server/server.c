#include "server/server.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/exchange.h"

enum {
    HEADER_BYTES = 64 << 10,
    SPARE_CONNECTIONS = 128, /* Beyond those that hold a slot or wait for one. */
    OWN_DESCRIPTORS = 16,
    DRAIN_SECONDS = 2
};

struct dnk_server {
    dnk_server_site site;
    int socket; /* -1 once the daemon has it. */
    bool is_loopback;
    size_t max_connections;
    char url[INET6_ADDRSTRLEN + 64];
    struct MHD_Daemon *daemon;
};

static dnk_status fail_address(const dnk_server_options *options, const char *cause, dnk_error *err) {
    snprintf(err->message, sizeof err->message, "cannot listen on %s, port %u: %s", options->host, options->port,
             cause);
    return DNK_IO_ERROR;
}

static int bind_socket(const struct addrinfo *address) {
    const int on = 1;
    const int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return -1;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on); /* So that a restart gets the port at once. */
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) == 0) return descriptor;
    const int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static dnk_status take_port(dnk_server *server, dnk_error *err) {
    const dnk_server_options *options = &server->site.options;
    char host[INET6_ADDRSTRLEN + 32], port[16];
    snprintf(port, sizeof port, "%u", options->port);
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(options->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) return fail_address(options, gai_strerror(failure), err);
    for (const struct addrinfo *address = found; address; address = address->ai_next) {
        server->socket = bind_socket(address);
        failure = errno;
        if (server->socket >= 0 || failure == EADDRINUSE) break;
    }
    freeaddrinfo(found);
    if (server->socket < 0) return fail_address(options, strerror(failure), err);

    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    if (getsockname(server->socket, (struct sockaddr *)&bound, &size) != 0) {
        return fail_address(options, strerror(errno), err);
    }
    failure = getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                          NI_NUMERICHOST | NI_NUMERICSERV);
    if (failure) return fail_address(options, gai_strerror(failure), err);
    const bool is_v6 = bound.ss_family == AF_INET6;
    snprintf(server->url, sizeof server->url, "http://%s%s%s:%s", is_v6 ? "[" : "", host, is_v6 ? "]" : "", port);
    server->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    return DNK_OK;
}

/* Half of them make a crowd, and idle ones start to be closed. */
static size_t connection_limit(const dnk_server_options *options) {
    const size_t wanted = 2 * ((size_t)options->slots + options->queue + SPARE_CONNECTIONS);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted + OWN_DESCRIPTORS) return wanted;
    return files.rlim_cur > (rlim_t)2 * OWN_DESCRIPTORS ? (size_t)files.rlim_cur - OWN_DESCRIPTORS : OWN_DESCRIPTORS;
}

dnk_status dnk_server_create(const dnk_server_options *options, dnk_server **out, dnk_error *err) {
    dnk_server *server = *out = calloc(1, sizeof *server);
    if (!server) {
        snprintf(err->message, sizeof err->message, "out of memory");
        return DNK_OUT_OF_MEMORY;
    }
    server->socket = -1;
    server->max_connections = connection_limit(options);
    server->site.options = *options;
    pthread_mutex_init(&server->site.large_lock, NULL);
    pthread_mutex_init(&server->site.model.trial_lock, NULL);
    dnk_server_clients_init(&server->site.clients, server->max_connections / 2);
    const dnk_status status = take_port(server, err);
    if (status != DNK_OK) {
        dnk_server_destroy(server);
        *out = NULL;
    }
    return status;
}

/* The trial's one step also brings the weights into memory, and shows that the device runs. */
static dnk_status adopt_model(dnk_server_site *site, const dnk_model *handle, dnk_error *err) {
    dnk_server_model *model = &site->model;
    model->handle = handle;
    model->name = site->options.model_name;
    model->shifts = site->options.shift;
    model->info.struct_size = sizeof model->info;
    const dnk_sequence_options trial = {.struct_size = sizeof trial, .max_tokens = 1};
    dnk_status status = dnk_model_describe(handle, &model->info, err);
    if (status == DNK_OK) status = dnk_model_tokenizer(handle, &model->tokenizer, err);
    if (status == DNK_OK) status = dnk_sequence_create(handle, &trial, &model->trial, err);
    if (status == DNK_OK) status = dnk_sequence_append(model->trial, &(int32_t){0}, 1, err);
    return status;
}

dnk_status dnk_server_start(dnk_server *server, const dnk_model *model, uint32_t context, dnk_error *err) {
    dnk_server_site *site = &server->site;
    site->started = time(NULL);
    dnk_status status = adopt_model(site, model, err);
    site->model.info.context = context;
    if (status == DNK_OK) status = dnk_server_scheduler_create(&site->model, &site->options, &site->scheduler, err);
    if (status != DNK_OK) return status;
    if (listen(server->socket, SOMAXCONN) != 0) return fail_address(&site->options, strerror(errno), err);
    json_object_seed(0); /* Before any thread makes an object. */
    server->daemon = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0,
                                      NULL, NULL, dnk_server_on_request, site,                            //
                                      MHD_OPTION_LISTEN_SOCKET, server->socket,                           //
                                      MHD_OPTION_NOTIFY_COMPLETED, dnk_server_on_completed, site,         //
                                      MHD_OPTION_NOTIFY_CONNECTION, dnk_server_on_connection, site,       //
                                      MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->max_connections,     //
                                      MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_BYTES,           //
                                      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)DNK_SERVER_SILENT_SECONDS, //
                                      MHD_OPTION_END);
    server->socket = -1;
    if (!server->daemon) return fail_address(&site->options, "libmicrohttpd did not start", err);
    if (!server->is_loopback && !site->options.api_key) {
        site->options.note("anyone who can reach this address may use the model; --api-key asks for a key");
    }
    return DNK_OK;
}

const char *dnk_server_url(const dnk_server *server) {
    return server->url;
}

void dnk_server_destroy(dnk_server *server) {
    if (!server) return;
    dnk_server_site *site = &server->site;
    if (site->scheduler) dnk_server_scheduler_stop(site->scheduler);
    dnk_server_clients_drain(&site->clients, DRAIN_SECONDS);
    if (server->daemon) MHD_stop_daemon(server->daemon);
    if (server->socket >= 0) close(server->socket);
    dnk_server_scheduler_destroy(site->scheduler);
    dnk_sequence_destroy(site->model.trial);
    dnk_server_clients_free(&site->clients);
    pthread_mutex_destroy(&site->model.trial_lock);
    pthread_mutex_destroy(&site->large_lock);
    free(server);
}
