/* The open connections. Neither idle nor trickling clients can keep others out: each has a deadline, and in a crowd
 * each newcomer closes the one that has been longest without a whole request. */
#ifndef DNK_SERVER_CLIENTS_H
#define DNK_SERVER_CLIENTS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct dnk_server_client dnk_server_client;

typedef enum dnk_server_stage {
    DNK_SERVER_IDLE,    /* Between two requests. */
    DNK_SERVER_SENDING, /* A request's headers, or its body. */
    DNK_SERVER_SERVED   /* Its request is being answered. */
} dnk_server_stage;

typedef struct dnk_server_clients {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    dnk_server_client *first;
    size_t count, limit; /* Half of the limit makes a crowd. */
    size_t served;
    size_t arrivals;
} dnk_server_clients;

void dnk_server_clients_init(dnk_server_clients *clients, size_t limit);
void dnk_server_clients_free(dnk_server_clients *clients);

/* The socket must stay open until the client is removed. Without memory it is shut down, and the result is NULL, which
 * the next three accept. */
dnk_server_client *dnk_server_clients_add(dnk_server_clients *clients, int socket);
void dnk_server_clients_remove(dnk_server_clients *clients, dnk_server_client *client);

/* Starts the stage's time afresh. */
void dnk_server_clients_mark(dnk_server_clients *clients, dnk_server_client *client, dnk_server_stage stage);

/* Bytes of a body earn more time. */
void dnk_server_clients_credit(dnk_server_clients *clients, dnk_server_client *client, size_t bytes);

/* Waits up to `seconds` until no request is being answered. */
void dnk_server_clients_drain(dnk_server_clients *clients, double seconds);

/* ---- For the one thread that accepts connections ---- */

/* Closes those that are late. Returns the seconds until another can be. */
double dnk_server_clients_expire(dnk_server_clients *clients);

/* Whether there is room for a newcomer. If not, or if the process `is_exhausted`, it waits a moment for some. */
bool dnk_server_clients_make_room(dnk_server_clients *clients, bool is_exhausted);

/* Waits a moment for the newcomer to be added, so that the count is true before the next. */
void dnk_server_clients_await_arrival(dnk_server_clients *clients);

#endif
