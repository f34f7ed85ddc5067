#include "platform/turn.h"

bool dnk_turn_init(dnk_turn *turn) {
    atomic_init(&turn->tickets, 0);
    turn->serving = 0;
    if (pthread_mutex_init(&turn->lock, NULL) != 0) return false;
    if (pthread_cond_init(&turn->changed, NULL) == 0) return true;
    pthread_mutex_destroy(&turn->lock);
    return false;
}

void dnk_turn_free(dnk_turn *turn) {
    pthread_cond_destroy(&turn->changed);
    pthread_mutex_destroy(&turn->lock);
}

void dnk_turn_take(dnk_turn *turn) {
    const unsigned ticket = atomic_fetch_add(&turn->tickets, 1);
    pthread_mutex_lock(&turn->lock);
    while (turn->serving != ticket) pthread_cond_wait(&turn->changed, &turn->lock);
    pthread_mutex_unlock(&turn->lock);
}

void dnk_turn_pass(dnk_turn *turn) {
    pthread_mutex_lock(&turn->lock);
    turn->serving++;
    pthread_cond_broadcast(&turn->changed);
    pthread_mutex_unlock(&turn->lock);
}
