/* Streams a model's reply to one message.
 *
 *     cc chat.c $(pkg-config --cflags --libs dunnock) -o chat
 *     ./chat model.dnk "Why is the sky blue?" */
#include <dunnock/dunnock.h>

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: chat MODEL MESSAGE\n");
        return 2;
    }
    const dnk_message message = {.role = "user", .content = argv[2]};
    const dnk_chat chat = {.struct_size = sizeof chat, .messages = &message, .message_count = 1};
    const dnk_reply_options greedy = {.struct_size = sizeof greedy, .max_tokens = 256};

    dnk_error err;
    dnk_model *model = NULL;
    const dnk_tokenizer *tokenizer = NULL;
    int32_t *prompt = NULL;
    size_t count = 0;
    dnk_sequence *sequence = NULL;
    dnk_reply *reply = NULL;

    /* With no options, the weights are packed in memory each time. Set cache_dir to pack them once. */
    dnk_status status = dnk_model_open(argv[1], NULL, &model, &err);
    if (status == DNK_OK) status = dnk_model_tokenizer(model, &tokenizer, &err);
    if (status == DNK_OK) status = dnk_tokenizer_encode_chat(tokenizer, &chat, &prompt, &count, NULL, NULL, &err);
    if (status == DNK_OK) status = dnk_sequence_create(model, NULL, &sequence, &err);
    if (status == DNK_OK) status = dnk_sequence_append(sequence, prompt, count, &err);
    if (status == DNK_OK) status = dnk_reply_create(sequence, &greedy, &reply, &err);

    dnk_piece piece = {.struct_size = sizeof piece};
    while (status == DNK_OK && piece.finish == DNK_FINISH_NONE) {
        status = dnk_reply_next(reply, &piece, &err);
        if (status == DNK_OK) fwrite(piece.text, 1, piece.size, stdout);
        fflush(stdout);
    }
    if (status == DNK_OK) {
        putchar('\n');
    } else {
        fprintf(stderr, "chat: %s\n", err.message);
    }

    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
    dnk_free(prompt);
    dnk_model_close(model);
    return status == DNK_OK ? 0 : 1;
}
