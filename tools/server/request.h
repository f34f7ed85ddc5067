/* From the body of a request to a prompt and the options of its reply. All that a client can get wrong is found here,
 * while it can still be told with a status. */
#ifndef DNK_SERVER_REQUEST_H
#define DNK_SERVER_REQUEST_H

#include <pthread.h>

#include "server/problem.h"

enum { DNK_SERVER_MAX_STOPS = 64, DNK_SERVER_MAX_TOP_LOGPROBS = 100 };

/* What requests are judged against. Threads may share it. */
typedef struct dnk_server_model {
    const dnk_model *handle;
    const dnk_tokenizer *tokenizer;
    dnk_model_info info; /* Its context is a slot's. */
    const char *name;
    bool shifts;
    dnk_sequence *trial; /* Holds one token, so that the library can judge a reply's options before a slot is free. */
    pthread_mutex_t trial_lock;
} dnk_server_model;

/* `reply` points into the rest, so a request does not move. */
typedef struct dnk_server_request {
    bool is_chat;
    bool streams;
    bool streams_usage;
    bool may_call;
    int32_t *prompt;
    size_t prompt_count;
    dnk_reply_options reply;

    dnk_chat chat;
    char *chat_json;
    char *schema;
    char *tool_name;
    char *stops[DNK_SERVER_MAX_STOPS];
    dnk_token_value *biases;
} dnk_server_request;

/* Fills a zeroed request. Free it after a failure too. */
bool dnk_server_request_read(dnk_server_model *model, bool is_chat, const char *body, size_t size,
                             dnk_server_request *request, dnk_server_problem *problem);
void dnk_server_request_free(dnk_server_request *request);

/* The parts of that work, each in the file of its name. */
bool dnk_server_read_sampling(const dnk_server_model *model, json_t *body, dnk_server_request *request,
                              dnk_server_problem *problem);
bool dnk_server_read_prompt(const dnk_server_model *model, json_t *body, dnk_server_request *request,
                            dnk_server_problem *problem);

/* These two add their variable to those of the template. The tools come after the response format. */
bool dnk_server_read_messages(json_t *body, json_t *variables, dnk_server_problem *problem);
bool dnk_server_read_tools(json_t *body, json_t *variables, dnk_server_request *request, dnk_server_problem *problem);

#endif
