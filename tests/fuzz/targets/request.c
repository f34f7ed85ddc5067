/* The first part is the body of a request: for a chat if it is named "chat", and otherwise for a completion. A refusal
 * must blame the client, and the library must start a reply to whatever is accepted. */
#include "server/request.h"

#include "base/size.h"
#include "fuzz/fuzz.h"

static dnk_server_model *served(void) {
    static dnk_server_model model = {
        .name = "tiny", .info.struct_size = sizeof model.info, .trial_lock = PTHREAD_MUTEX_INITIALIZER};
    if (model.handle) return &model;
    model.handle = fuzz_model();
    model.tokenizer = fuzz_tokenizer();
    assert_ok(dnk_model_describe(model.handle, &model.info, &test_error));
    assert_ok(dnk_sequence_create(model.handle, NULL, &model.trial, &test_error));
    assert_ok(dnk_sequence_append(model.trial, &(int32_t){0}, 1, &test_error));
    return &model;
}

static void answer(dnk_server_request *request) {
    static dnk_sequence *sequence;
    if (!sequence) assert_ok(dnk_sequence_create(fuzz_model(), NULL, &sequence, &test_error));
    assert_ok(dnk_sequence_assign(sequence, request->prompt, dnk_min(request->prompt_count, 2), NULL, &test_error));
    request->reply.seed = 1; /* The server draws one if the request has none, and a finding must come again. */
    dnk_reply *reply = NULL;
    assert_ok(dnk_reply_create(sequence, &request->reply, &reply, &test_error));
    dnk_piece piece = {.struct_size = sizeof piece};
    for (int i = 0; i < 3 && !piece.finish && fuzz_passed(dnk_reply_next(reply, &piece, &test_error)); i++) {
        require(fuzz_is_utf8((dnk_str){piece.text, piece.size}));
    }
    dnk_reply_destroy(reply);
}

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    if (!parts.count) return false;
    const fuzz_part *body = &parts.items[0];
    dnk_server_request request = {0};
    dnk_server_problem problem = {0};
    const bool used = dnk_server_request_read(served(), strcmp(body->name, "chat") == 0, (const char *)body->bytes.data,
                                              body->bytes.size, &request, &problem);
    if (used) {
        answer(&request);
    } else {
        json_t *refusal = dnk_server_problem_json(&problem);
        require(refusal && problem.message[0] && problem.status / 100 == 4);
        json_decref(refusal);
    }
    dnk_server_request_free(&request);
    return used;
}
