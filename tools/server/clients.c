#include "server/clients.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "server/clock.h"

enum {
    GRACE_SECONDS = 1, /* In a crowd, for a client to send its request. */
    SENDING_SECONDS = 30,
    IDLE_SECONDS = 120,
    BODY_BYTES_PER_SECOND = 1024
};

static const double moment_seconds = 0.1;

struct dnk_server_client {
    dnk_server_client *next;
    int socket;
    dnk_server_stage stage;
    bool is_closed;
    double since; /* It connected, or its last response ended. */
    double deadline;
};

void dnk_server_clients_init(dnk_server_clients *clients, size_t limit) {
    *clients = (dnk_server_clients){.limit = limit};
    pthread_mutex_init(&clients->lock, NULL);
    dnk_server_condition_init(&clients->changed);
}

void dnk_server_clients_free(dnk_server_clients *clients) {
    pthread_cond_destroy(&clients->changed);
    pthread_mutex_destroy(&clients->lock);
}

dnk_server_client *dnk_server_clients_add(dnk_server_clients *clients, int socket) {
    dnk_server_client *client = malloc(sizeof *client);
    pthread_mutex_lock(&clients->lock);
    if (client) {
        const double now = dnk_now();
        *client = (dnk_server_client){clients->first, socket, DNK_SERVER_SENDING, false, now, now + SENDING_SECONDS};
        clients->first = client;
        clients->count++;
    } else {
        shutdown(socket, SHUT_RDWR);
    }
    clients->arrivals++;
    pthread_cond_broadcast(&clients->changed);
    pthread_mutex_unlock(&clients->lock);
    return client;
}

void dnk_server_clients_remove(dnk_server_clients *clients, dnk_server_client *client) {
    if (!client) return;
    pthread_mutex_lock(&clients->lock);
    dnk_server_client **link = &clients->first;
    while (*link != client) link = &(*link)->next;
    *link = client->next;
    clients->count--;
    clients->served -= client->stage == DNK_SERVER_SERVED;
    pthread_cond_broadcast(&clients->changed);
    pthread_mutex_unlock(&clients->lock);
    free(client);
}

void dnk_server_clients_mark(dnk_server_clients *clients, dnk_server_client *client, dnk_server_stage stage) {
    if (!client) return;
    pthread_mutex_lock(&clients->lock);
    const double now = dnk_now();
    clients->served = clients->served + (stage == DNK_SERVER_SERVED) - (client->stage == DNK_SERVER_SERVED);
    client->stage = stage;
    client->deadline = now + (stage == DNK_SERVER_IDLE ? IDLE_SECONDS : SENDING_SECONDS);
    if (stage == DNK_SERVER_IDLE) client->since = now;
    if (clients->served == 0) pthread_cond_broadcast(&clients->changed);
    pthread_mutex_unlock(&clients->lock);
}

void dnk_server_clients_credit(dnk_server_clients *clients, dnk_server_client *client, size_t bytes) {
    if (!client) return;
    pthread_mutex_lock(&clients->lock);
    client->deadline = fmin(client->deadline + (double)bytes / BODY_BYTES_PER_SECOND, dnk_now() + SENDING_SECONDS);
    pthread_mutex_unlock(&clients->lock);
}

void dnk_server_clients_drain(dnk_server_clients *clients, double seconds) {
    const double deadline = dnk_now() + seconds;
    pthread_mutex_lock(&clients->lock);
    while (clients->served && dnk_server_wait_until(&clients->changed, &clients->lock, deadline) == 0) continue;
    pthread_mutex_unlock(&clients->lock);
}

/* ---- For the thread that accepts connections ---- */

static bool can_be_closed(const dnk_server_client *client) {
    return client->stage != DNK_SERVER_SERVED && !client->is_closed;
}

static void close_client(dnk_server_client *client) {
    shutdown(client->socket, SHUT_RDWR);
    client->is_closed = true;
}

/* libmicrohttpd cannot answer a request that is not whole. It writes none for this client while the lock is held. */
static void send_timeout(const dnk_server_client *client) {
    char text[512];
    const int size = snprintf(text, sizeof text,
                              "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: application/json\r\n"
                              "\r\n{\"error\":{\"message\":\"the request is too slow: the limit is %d seconds for its "
                              "headers, and %d bytes a second for its body\",\"type\":\"invalid_request_error\","
                              "\"param\":null,\"code\":\"request_timeout\"}}",
                              SENDING_SECONDS, BODY_BYTES_PER_SECOND);
    send(client->socket, text, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* No deadline that is set later can be nearer than SENDING_SECONDS, so nobody need wake the caller. */
double dnk_server_clients_expire(dnk_server_clients *clients) {
    pthread_mutex_lock(&clients->lock);
    const double now = dnk_now();
    double seconds = SENDING_SECONDS;
    for (dnk_server_client *client = clients->first; client; client = client->next) {
        if (!can_be_closed(client)) continue;
        if (client->deadline > now) {
            seconds = fmin(seconds, client->deadline - now);
            continue;
        }
        if (client->stage == DNK_SERVER_SENDING) send_timeout(client);
        close_client(client);
    }
    pthread_mutex_unlock(&clients->lock);
    return seconds;
}

static void close_idlest(const dnk_server_clients *clients) {
    dnk_server_client *idlest = NULL;
    double before = dnk_now() - GRACE_SECONDS;
    for (dnk_server_client *client = clients->first; client; client = client->next) {
        if (!can_be_closed(client) || client->since > before) continue;
        idlest = client;
        before = client->since;
    }
    if (idlest) close_client(idlest);
}

bool dnk_server_clients_make_room(dnk_server_clients *clients, bool is_exhausted) {
    pthread_mutex_lock(&clients->lock);
    if (is_exhausted || clients->count >= clients->limit / 2) close_idlest(clients);
    if (is_exhausted || clients->count >= clients->limit) {
        dnk_server_wait_until(&clients->changed, &clients->lock, dnk_now() + moment_seconds);
    }
    const bool has_room = clients->count < clients->limit;
    clients->arrivals = 0;
    pthread_mutex_unlock(&clients->lock);
    return has_room;
}

void dnk_server_clients_await_arrival(dnk_server_clients *clients) {
    const double deadline = dnk_now() + GRACE_SECONDS;
    pthread_mutex_lock(&clients->lock);
    while (!clients->arrivals && dnk_server_wait_until(&clients->changed, &clients->lock, deadline) == 0) continue;
    pthread_mutex_unlock(&clients->lock);
}
