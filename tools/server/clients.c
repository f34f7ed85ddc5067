#include "server/clients.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "server/clock.h"

enum { GRACE_SECONDS = 1 }; /* For a client to send its request. */

struct dnk_server_client {
    dnk_server_client *next;
    int socket;
    bool is_served;
    bool is_closed;
    double since;
};

void dnk_server_clients_init(dnk_server_clients *clients, size_t crowd) {
    *clients = (dnk_server_clients){.crowd = crowd};
    pthread_mutex_init(&clients->lock, NULL);
    dnk_server_condition_init(&clients->settled);
}

void dnk_server_clients_free(dnk_server_clients *clients) {
    pthread_cond_destroy(&clients->settled);
    pthread_mutex_destroy(&clients->lock);
}

static void close_idlest(const dnk_server_clients *clients, double before) {
    dnk_server_client *idlest = NULL;
    for (dnk_server_client *client = clients->first; client; client = client->next) {
        if (client->is_served || client->is_closed || client->since > before) continue;
        idlest = client;
        before = client->since;
    }
    if (!idlest) return;
    shutdown(idlest->socket, SHUT_RDWR);
    idlest->is_closed = true;
}

dnk_server_client *dnk_server_clients_add(dnk_server_clients *clients, int socket) {
    dnk_server_client *client = malloc(sizeof *client);
    if (!client) return NULL;
    pthread_mutex_lock(&clients->lock);
    *client = (dnk_server_client){.next = clients->first, .socket = socket, .since = dnk_now()};
    clients->first = client;
    if (++clients->count > clients->crowd) close_idlest(clients, client->since - GRACE_SECONDS);
    pthread_mutex_unlock(&clients->lock);
    return client;
}

void dnk_server_clients_remove(dnk_server_clients *clients, dnk_server_client *client) {
    if (!client) return;
    dnk_server_clients_mark(clients, client, false);
    pthread_mutex_lock(&clients->lock);
    dnk_server_client **link = &clients->first;
    while (*link != client) link = &(*link)->next;
    *link = client->next;
    clients->count--;
    pthread_mutex_unlock(&clients->lock);
    free(client);
}

void dnk_server_clients_mark(dnk_server_clients *clients, dnk_server_client *client, bool is_served) {
    if (!client) return;
    pthread_mutex_lock(&clients->lock);
    clients->served = clients->served + is_served - client->is_served;
    client->is_served = is_served;
    client->since = dnk_now();
    if (clients->served == 0) pthread_cond_signal(&clients->settled);
    pthread_mutex_unlock(&clients->lock);
}

void dnk_server_clients_drain(dnk_server_clients *clients, double seconds) {
    const double deadline = dnk_now() + seconds;
    pthread_mutex_lock(&clients->lock);
    while (clients->served && dnk_server_wait_until(&clients->settled, &clients->lock, deadline) == 0) continue;
    pthread_mutex_unlock(&clients->lock);
}
