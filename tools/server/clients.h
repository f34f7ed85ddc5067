/* The open connections. When they are many, each new one closes the one that has been longest without a whole request,
 * so that neither idle nor trickling clients can keep others out. */
#ifndef DNK_SERVER_CLIENTS_H
#define DNK_SERVER_CLIENTS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct dnk_server_client dnk_server_client;

typedef struct dnk_server_clients {
    pthread_mutex_t lock;
    pthread_cond_t settled;
    dnk_server_client *first;
    size_t count, crowd;
    size_t served; /* Those whose request is being answered. */
} dnk_server_clients;

void dnk_server_clients_init(dnk_server_clients *clients, size_t crowd);
void dnk_server_clients_free(dnk_server_clients *clients);

/* The socket must stay open until the client is removed. Returns NULL without memory, which the next two accept. */
dnk_server_client *dnk_server_clients_add(dnk_server_clients *clients, int socket);
void dnk_server_clients_remove(dnk_server_clients *clients, dnk_server_client *client);
void dnk_server_clients_mark(dnk_server_clients *clients, dnk_server_client *client, bool is_served);

/* Waits up to `seconds` until no request is being answered. */
void dnk_server_clients_drain(dnk_server_clients *clients, double seconds);

#endif
