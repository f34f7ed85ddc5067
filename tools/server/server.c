#include "server/server.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "server/exchange.h"
#include "server/listener.h"

enum {
    POOL_BYTES = DNK_SERVER_MAX_HEADER_BYTES + (32 << 10), /* With libmicrohttpd's records, and a response's headers. */
    SPARE_CONNECTIONS = 128,                               /* Beyond those that hold a slot or wait for one. */
    OWN_DESCRIPTORS = 16,
    DRAIN_SECONDS = 2
};

struct dnk_server {
    dnk_server_site site;
    dnk_server_listener listener;
    struct MHD_Daemon *daemon;
};

static size_t connection_limit(const dnk_server_options *options) {
    const size_t wanted = 2 * ((size_t)options->slots + options->queue + SPARE_CONNECTIONS);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted + OWN_DESCRIPTORS) return wanted;
    return files.rlim_cur > (rlim_t)2 * OWN_DESCRIPTORS ? (size_t)files.rlim_cur - OWN_DESCRIPTORS : OWN_DESCRIPTORS;
}

/* With few descriptors, a full queue must leave room for a health check and for those that are told to come back. */
static void shorten_queue(dnk_server_options *options, size_t connections) {
    const size_t room = connections / 2 > options->slots ? connections / 2 - options->slots : 0;
    if (options->queue <= room) return;
    options->queue = (uint32_t)room;
    char line[128];
    snprintf(line, sizeof line, "at most %zu requests may wait, since the process may open few files (ulimit -n)",
             room);
    options->note(line);
}

dnk_status dnk_server_create(const dnk_server_options *options, dnk_server **out, dnk_error *err) {
    dnk_server *server = *out = calloc(1, sizeof *server);
    if (!server) {
        snprintf(err->message, sizeof err->message, "out of memory");
        return DNK_OUT_OF_MEMORY;
    }
    const size_t connections = connection_limit(options);
    server->site.options = *options;
    shorten_queue(&server->site.options, connections);
    pthread_mutex_init(&server->site.large_lock, NULL);
    pthread_mutex_init(&server->site.model.trial_lock, NULL);
    dnk_server_clients_init(&server->site.clients, connections);
    const dnk_status status = dnk_server_listener_open(&server->listener, &server->site.options, err);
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
    json_object_seed(0); /* Before any thread makes an object. */
    const unsigned flags =
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | MHD_USE_NO_LISTEN_SOCKET;
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, dnk_server_on_request, site,            //
                                      MHD_OPTION_URI_LOG_CALLBACK, dnk_server_on_first_line, site,  //
                                      MHD_OPTION_NOTIFY_COMPLETED, dnk_server_on_completed, site,   //
                                      MHD_OPTION_NOTIFY_CONNECTION, dnk_server_on_connection, site, //
                                      MHD_OPTION_CONNECTION_LIMIT, UINT_MAX, /* The listener has the limit. */
                                      MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)POOL_BYTES, MHD_OPTION_END);
    if (!server->daemon) {
        snprintf(err->message, sizeof err->message, "libmicrohttpd did not start");
        return DNK_IO_ERROR;
    }
    status = dnk_server_listener_start(&server->listener, server->daemon, &site->clients, err);
    if (status == DNK_OK && !server->listener.is_loopback && !site->options.api_key) {
        site->options.note("anyone who can reach this address may use the model; --api-key asks for a key");
    }
    return status;
}

const char *dnk_server_url(const dnk_server *server) {
    return server->listener.url;
}

void dnk_server_destroy(dnk_server *server) {
    if (!server) return;
    dnk_server_site *site = &server->site;
    if (site->scheduler) dnk_server_scheduler_stop(site->scheduler);
    dnk_server_clients_drain(&site->clients, DRAIN_SECONDS);
    dnk_server_listener_close(&server->listener);
    if (server->daemon) MHD_stop_daemon(server->daemon);
    dnk_server_scheduler_destroy(site->scheduler);
    dnk_sequence_destroy(site->model.trial);
    dnk_server_clients_free(&site->clients);
    pthread_mutex_destroy(&site->model.trial_lock);
    pthread_mutex_destroy(&site->large_lock);
    free(server);
}
