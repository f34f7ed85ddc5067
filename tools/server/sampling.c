/* The parameters that choose tokens and end a reply. The defaults are OpenAI's. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/fields.h"
#include "server/request.h"

enum { MAX_STOP_BYTES = 1024, MAX_BIAS = 100, COMPLETION_TOKENS = 16 };

static bool read_limit(const dnk_server_model *model, const json_t *body, dnk_server_request *request,
                       dnk_server_problem *problem) {
    int64_t limit = request->is_chat ? model->info.context : COMPLETION_TOKENS;
    if (!dnk_server_read_integer(body, "max_tokens", 1, INT64_MAX, &limit, problem)) return false;
    if (!dnk_server_read_integer(body, "max_completion_tokens", 1, INT64_MAX, &limit, problem)) return false;
    request->reply.max_tokens = limit < UINT32_MAX ? (uint32_t)limit : UINT32_MAX;
    return true;
}

static bool read_filters(const json_t *body, dnk_reply_options *reply, dnk_server_problem *problem) {
    int64_t top_k = 0; /* Other servers spell "off" as -1. */
    reply->temperature = reply->top_p = 1;
    const bool ok = dnk_server_read_real(body, "temperature", 0, 2, &reply->temperature, problem) &&
                    dnk_server_read_real(body, "top_p", 0, 1, &reply->top_p, problem) &&
                    dnk_server_read_real(body, "min_p", 0, 1, &reply->min_p, problem) &&
                    dnk_server_read_integer(body, "top_k", -1, UINT32_MAX, &top_k, problem) &&
                    dnk_server_read_real(body, "presence_penalty", -2, 2, &reply->presence_penalty, problem) &&
                    dnk_server_read_real(body, "frequency_penalty", -2, 2, &reply->frequency_penalty, problem);
    reply->top_k = top_k > 0 ? (uint32_t)top_k : 0;
    if (reply->top_p == 0) reply->top_k = 1; /* To the API that is the smallest nucleus; to the library, off. */
    return ok;
}

static bool read_seed(const json_t *body, dnk_reply_options *reply, dnk_server_problem *problem) {
    int64_t seed = 0;
    if (getentropy(&seed, sizeof seed) != 0) return dnk_server_fail(problem, 500, NULL, "cannot draw a seed");
    if (!dnk_server_read_integer(body, "seed", INT64_MIN, INT64_MAX, &seed, problem)) return false;
    reply->seed = (uint64_t)seed;
    return true;
}

static bool read_stops(const json_t *body, dnk_server_request *request, dnk_server_problem *problem) {
    const json_t *stop = dnk_server_field(body, "stop");
    if (!stop) return true;
    const size_t count = json_is_array(stop) ? json_array_size(stop) : 1;
    if (count > DNK_SERVER_MAX_STOPS) {
        return dnk_server_invalid(problem, "stop", "has %zu strings; the limit is %d", count, DNK_SERVER_MAX_STOPS);
    }
    for (size_t i = 0; i < count; i++) {
        const char *text = dnk_server_c_string(json_is_array(stop) ? json_array_get(stop, i) : stop);
        if (!text || !*text || strlen(text) > MAX_STOP_BYTES) {
            return dnk_server_invalid(problem, "stop", "takes strings of 1 to %d bytes, with no NUL", MAX_STOP_BYTES);
        }
        request->stops[i] = strdup(text);
        if (!request->stops[i]) return dnk_server_fail_memory(problem);
    }
    request->reply.stop = (const char *const *)request->stops;
    request->reply.stop_count = count;
    return true;
}

static bool read_biases(const dnk_server_model *model, json_t *body, dnk_server_request *request,
                        dnk_server_problem *problem) {
    json_t *biases = dnk_server_field(body, "logit_bias");
    if (biases && !json_is_object(biases)) return dnk_server_invalid(problem, "logit_bias", "must be an object");
    if (json_object_size(biases) == 0) return true;
    request->biases = calloc(json_object_size(biases), sizeof *request->biases);
    if (!request->biases) return dnk_server_fail_memory(problem);
    request->reply.biases = request->biases;
    const char *key;
    json_t *value;
    json_object_foreach(biases, key, value) {
        const unsigned long token = strtoul(key, NULL, 10);
        if (!*key || key[strspn(key, "0123456789")] || token >= model->info.vocabulary) {
            return dnk_server_invalid(problem, "logit_bias", "'%.40s' is not a token id below %u", key,
                                      model->info.vocabulary);
        }
        const double bias = json_number_value(value);
        if (!json_is_number(value) || fabs(bias) > MAX_BIAS) {
            return dnk_server_invalid(problem, "logit_bias", "a bias is a number from %d to %d", -MAX_BIAS, MAX_BIAS);
        }
        request->biases[request->reply.bias_count++] = (dnk_token_value){(int32_t)token, (float)bias};
    }
    return true;
}

/* A chat has a switch and a count. A completion has only a count, under the switch's name. */
static bool read_logprobs(const json_t *body, dnk_server_request *request, dnk_server_problem *problem) {
    dnk_reply_options *reply = &request->reply;
    int64_t top = 0;
    if (request->is_chat) {
        if (!dnk_server_read_switch(body, "logprobs", &reply->logprobs, problem)) return false;
        if (!dnk_server_read_integer(body, "top_logprobs", 0, DNK_SERVER_MAX_TOP_LOGPROBS, &top, problem)) return false;
        if (top && !reply->logprobs) return dnk_server_invalid(problem, "top_logprobs", "needs logprobs to be true");
    } else if (!json_is_false(dnk_server_field(body, "logprobs"))) {
        if (!dnk_server_read_integer(body, "logprobs", 0, DNK_SERVER_MAX_TOP_LOGPROBS, &top, problem)) return false;
        reply->logprobs = dnk_server_field(body, "logprobs") != NULL;
    }
    reply->top_logprobs = (uint32_t)top;
    return true;
}

bool dnk_server_read_sampling(const dnk_server_model *model, json_t *body, dnk_server_request *request,
                              dnk_server_problem *problem) {
    return read_limit(model, body, request, problem) && read_filters(body, &request->reply, problem) &&
           read_seed(body, &request->reply, problem) && read_stops(body, request, problem) &&
           read_biases(model, body, request, problem) && read_logprobs(body, request, problem);
}
