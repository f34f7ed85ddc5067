/* The routes that run the model: hands a request to the scheduler, and its output to the client. */
#include <poll.h>
#include <string.h>

#include "server/clock.h"
#include "server/exchange.h"

enum { LARGE_BODY_BYTES = 1 << 20, STREAM_BLOCK_BYTES = 16 << 10, KEEP_ALIVE_SECONDS = 2 };

static const double watch_seconds = 0.05; /* Between looks at whether the client is still there. */

/* libmicrohttpd does not watch a socket while we hold its thread. */
static bool client_has_left(const dnk_server_exchange *exchange) {
    struct pollfd watched = {
        .fd = MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .events = POLLRDHUP};
    return poll(&watched, 1, 0) > 0;
}

/* Replaces the output with the next, which may be none. Returns false if the client has left. */
static bool take_output(dnk_server_exchange *exchange) {
    exchange->ended = dnk_server_job_take(exchange->job, watch_seconds, &exchange->output, &exchange->problem);
    exchange->sent = 0;
    return exchange->ended || !client_has_left(exchange);
}

static ssize_t read_stream(void *closure, uint64_t position, char *buffer, size_t capacity) {
    (void)position;
    dnk_server_exchange *exchange = closure;
    dnk_server_text *output = &exchange->output;
    const double ping_at = dnk_now() + KEEP_ALIVE_SECONDS;
    while (exchange->sent == output->size) {
        if (exchange->ended) return MHD_CONTENT_READER_END_OF_STREAM;
        if (!take_output(exchange)) return MHD_CONTENT_READER_END_WITH_ERROR;
        if (exchange->problem.status) dnk_server_text_add_event(output, dnk_server_problem_json(&exchange->problem));
        if (!output->size && dnk_now() >= ping_at) dnk_server_text_add_string(output, ": ping\n\n");
        if (output->failed) return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    const size_t left = output->size - exchange->sent, size = left < capacity ? left : capacity;
    memcpy(buffer, output->data + exchange->sent, size);
    exchange->sent += size;
    return (ssize_t)size;
}

static enum MHD_Result send_whole(dnk_server_exchange *exchange) {
    while (!exchange->ended) {
        if (!take_output(exchange)) return MHD_NO;
    }
    if (exchange->problem.status) return dnk_server_send_problem(exchange);
    return dnk_server_send_text(exchange, 200, &exchange->output);
}

static enum MHD_Result answer(dnk_server_exchange *exchange, bool is_chat) {
    dnk_server_site *site = exchange->site;
    const bool is_large = exchange->body.size > LARGE_BODY_BYTES;
    if (is_large) pthread_mutex_lock(&site->large_lock);
    const bool is_valid = dnk_server_request_read(&site->model, is_chat, exchange->body.data, exchange->body.size,
                                                  &exchange->request, &exchange->problem);
    if (is_large) pthread_mutex_unlock(&site->large_lock);
    dnk_server_text_free(&exchange->body);
    if (is_valid) exchange->job = dnk_server_job_create(site->scheduler, &exchange->request, &exchange->problem);
    if (!exchange->job) return dnk_server_send_problem(exchange);
    if (!exchange->request.streams) return send_whole(exchange);
    return dnk_server_send(
        exchange, 200, "text/event-stream",
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, exchange, NULL));
}

enum MHD_Result dnk_server_answer_chat(dnk_server_exchange *exchange, const char *path) {
    (void)path;
    return answer(exchange, true);
}

enum MHD_Result dnk_server_answer_completion(dnk_server_exchange *exchange, const char *path) {
    (void)path;
    return answer(exchange, false);
}
