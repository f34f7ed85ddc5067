#include "server/answer.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

/* Mistral's templates refuse a call whose id is not nine letters and digits. */
enum { CALL_ID_SIZE = 9, ANSWER_ID_SIZE = 24 };

static void draw_id(dnk_server_answer *answer, char *id, size_t size) {
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    for (size_t i = 0; i < size; i++) {
        answer->random = answer->random * 6364136223846793005U + 1442695040888963407U;
        id[i] = alphabet[(answer->random >> 33) % (sizeof alphabet - 1)];
    }
    id[size] = '\0';
}

static void write_member(dnk_server_text *out, const char *before, json_t *value) {
    dnk_server_text_add_string(out, before);
    dnk_server_text_add_json(out, value);
}

static void open_object(const dnk_server_answer *answer, dnk_server_text *out) {
    if (answer->request->streams) dnk_server_text_add_string(out, "data: ");
    dnk_server_text_add(out, answer->head.data, answer->head.size);
    out->failed |= answer->head.failed;
}

static void close_object(const dnk_server_answer *answer, dnk_server_text *out) {
    dnk_server_text_add_string(out, answer->request->streams ? "}\n\n" : "}");
}

/* What the choice says comes next. */
static void open_choice(const dnk_server_answer *answer, dnk_server_text *out) {
    const dnk_server_request *request = answer->request;
    open_object(answer, out);
    if (request->streams && request->streams_usage) dnk_server_text_add_string(out, ",\"usage\":null");
    dnk_server_text_add_string(out, ",\"choices\":[{\"index\":0,");
    const char *chat_member = request->streams ? "\"delta\":" : "\"message\":";
    dnk_server_text_add_string(out, request->is_chat ? chat_member : "\"text\":");
}

static void close_choice(dnk_server_answer *answer, const char *finish, dnk_server_text *out) {
    const dnk_server_request *request = answer->request;
    dnk_server_text_add_string(out, ",\"logprobs\":");
    const dnk_server_text *records = &answer->logprobs.records;
    if (request->reply.logprobs && (!request->streams || records->size || records->failed)) {
        dnk_server_logprobs_write(&answer->logprobs, request->is_chat, out);
    } else {
        dnk_server_text_add_string(out, "null");
    }
    write_member(out, ",\"finish_reason\":", finish ? json_string(finish) : json_null());
    dnk_server_text_add_string(out, "}]");
}

static void write_chunk(dnk_server_answer *answer, json_t *delta, dnk_server_text *out) {
    open_choice(answer, out);
    dnk_server_text_add_json(out, delta);
    close_choice(answer, NULL, out);
    close_object(answer, out);
}

void dnk_server_answer_start(dnk_server_answer *answer, const dnk_server_model *model,
                             const dnk_server_request *request, dnk_server_text *out) {
    *answer = (dnk_server_answer){.request = request, .logprobs.tokenizer = model->tokenizer};
    out->failed |= getentropy(&answer->random, sizeof answer->random) != 0;
    char id[ANSWER_ID_SIZE + 1];
    draw_id(answer, id, ANSWER_ID_SIZE);
    const char *chat_object = request->streams ? "chat.completion.chunk" : "chat.completion";
    dnk_server_text *head = &answer->head;
    write_member(head, "{\"id\":", json_sprintf("%s-%s", request->is_chat ? "chatcmpl" : "cmpl", id));
    write_member(head, ",\"object\":", json_string(request->is_chat ? chat_object : "text_completion"));
    write_member(head, ",\"created\":", json_integer(time(NULL)));
    write_member(head, ",\"model\":", dnk_server_json_spelling(model->name, strlen(model->name)));
    if (request->streams && request->is_chat) {
        /* Clients join the deltas, and a reply of calls alone must end up with a content of null. */
        write_chunk(answer, json_pack("{ss ss*}", "role", "assistant", "content", request->may_call ? NULL : ""), out);
    }
}

static void add_call(dnk_server_answer *answer, const dnk_tool_call *call, dnk_server_text *out) {
    char id[CALL_ID_SIZE + 1];
    draw_id(answer, id, CALL_ID_SIZE);
    const json_int_t index = (json_int_t)answer->call_count++;
    if (!answer->request->streams) {
        write_member(&answer->calls, index ? "," : "",
                     json_pack("{ss ss s{ss ss}}", "id", id, "type", "function", "function", "name", call->name,
                               "arguments", call->arguments));
        return;
    }
    write_chunk(answer,
                json_pack("{s[{sI ss ss s{ss ss}}]}", "tool_calls", "index", index, "id", id, "type", "function",
                          "function", "name", call->name, "arguments", ""),
                out);
    write_chunk(answer,
                json_pack("{s[{sI s{ss}}]}", "tool_calls", "index", index, "function", "arguments", call->arguments),
                out);
}

static void stream_text(dnk_server_answer *answer, const dnk_piece *piece, dnk_server_text *out) {
    if (piece->reasoning_size) {
        write_chunk(answer, json_pack("{ss%}", "reasoning_content", piece->reasoning, piece->reasoning_size), out);
    }
    const bool ends_empty = answer->request->may_call && piece->finish != DNK_FINISH_NONE && !answer->has_content &&
                            answer->call_count + piece->call_count == 0;
    if (piece->size == 0 && !ends_empty) return;
    answer->has_content = true;
    json_t *text = json_stringn(piece->text, piece->size);
    write_chunk(answer, answer->request->is_chat ? json_pack("{so}", "content", text) : text, out);
}

static void write_message(const dnk_server_answer *answer, dnk_server_text *out) {
    const bool only_calls = answer->call_count && !answer->content.size;
    write_member(
        out, "{\"role\":\"assistant\",\"content\":", only_calls ? json_null() : dnk_server_text_json(&answer->content));
    if (answer->reasoning.size) write_member(out, ",\"reasoning_content\":", dnk_server_text_json(&answer->reasoning));
    if (answer->call_count) {
        dnk_server_text_add_string(out, ",\"tool_calls\":[");
        dnk_server_text_add(out, answer->calls.data, answer->calls.size);
        dnk_server_text_add_string(out, "]");
    }
    dnk_server_text_add_string(out, "}");
}

static json_t *usage(const dnk_server_answer *answer, const dnk_server_tally *tally) {
    const json_int_t prompt = (json_int_t)answer->request->prompt_count, generated = (json_int_t)tally->generated;
    return json_pack("{sI sI sI s{sI}}", "prompt_tokens", prompt, "completion_tokens", generated, "total_tokens",
                     prompt + generated, "prompt_tokens_details", "cached_tokens", (json_int_t)tally->cached);
}

static json_t *rate(size_t tokens, double seconds) {
    return tokens && seconds > 0 ? json_real((double)tokens / seconds) : json_null();
}

/* The first token comes of the prefill, so the decode rate leaves it out. */
static json_t *timings(const dnk_server_answer *answer, const dnk_server_tally *tally) {
    const size_t evaluated = answer->request->prompt_count - tally->cached;
    return json_pack("{sI so sI so}", "prompt_n", (json_int_t)evaluated,           //
                     "prompt_per_second", rate(evaluated, tally->prefill_seconds), //
                     "predicted_n", (json_int_t)tally->generated,                  //
                     "predicted_per_second", rate(tally->generated ? tally->generated - 1 : 0, tally->decode_seconds));
}

static const char *finish_reason(dnk_finish finish) {
    if (finish == DNK_FINISH_CALLS) return "tool_calls";
    return finish == DNK_FINISH_STOP ? "stop" : "length";
}

static void write_end(dnk_server_answer *answer, dnk_finish finish, const dnk_server_tally *tally,
                      dnk_server_text *out) {
    const dnk_server_request *request = answer->request;
    open_choice(answer, out);
    if (!request->is_chat) {
        dnk_server_text_add_json(out, dnk_server_text_json(&answer->content));
    } else if (request->streams) {
        dnk_server_text_add_string(out, "{}");
    } else {
        write_message(answer, out);
    }
    close_choice(answer, finish_reason(finish), out);
    if (!request->streams) write_member(out, ",\"usage\":", usage(answer, tally));
    write_member(out, ",\"timings\":", timings(answer, tally));
    close_object(answer, out);
    if (!request->streams) return;
    if (request->streams_usage) {
        open_object(answer, out);
        write_member(out, ",\"choices\":[],\"usage\":", usage(answer, tally));
        close_object(answer, out);
    }
    dnk_server_text_add_string(out, "data: [DONE]\n\n");
}

void dnk_server_answer_add(dnk_server_answer *answer, const dnk_piece *piece, const dnk_server_tally *tally,
                           dnk_server_text *out) {
    if (answer->request->reply.logprobs) dnk_server_logprobs_add(&answer->logprobs, piece);
    if (answer->request->streams) {
        stream_text(answer, piece, out);
    } else {
        dnk_server_text_add(&answer->reasoning, piece->reasoning, piece->reasoning_size);
        dnk_server_text_add(&answer->content, piece->text, piece->size);
    }
    for (size_t i = 0; i < piece->call_count; i++) add_call(answer, &piece->calls[i], out);
    out->failed |= answer->content.failed || answer->reasoning.failed || answer->calls.failed;
    if (piece->finish != DNK_FINISH_NONE) write_end(answer, piece->finish, tally, out);
}

void dnk_server_answer_free(dnk_server_answer *answer) {
    dnk_server_text_free(&answer->head);
    dnk_server_text_free(&answer->logprobs.records);
    dnk_server_text_free(&answer->content);
    dnk_server_text_free(&answer->reasoning);
    dnk_server_text_free(&answer->calls);
}
