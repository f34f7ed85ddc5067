/* hand_over SOURCE DEVICE TARGET DEVICE CUT ID...: runs the first CUT tokens on one model, copies as little of its
 * cache as the next token needs to the other, and prints that one's logits for the rest, a token to a line. The rest
 * goes in steps of 1, 2, 3 and so on. Both have a chunk of 8, and what is not a pipeline is opened in f32. */
#include <stdio.h>
#include <stdlib.h>

#include "api/model.h"
#include "base/size.h"
#include "formats/pipeline.h"

enum { CHUNK = 8, BLOCK = 7, MOST_TOKENS = 256 };

typedef struct side {
    dnk_model *model;
    dnk_program *program;
    dnk_state *state;
} side;

static dnk_status open_side(char **words, size_t capacity, side *out, dnk_error *err) {
    dnk_model_options options = {.struct_size = sizeof options, .threads = 1, .device = words[1], .chunk = CHUNK};
    bool is_pipeline = false;
    DNK_TRY(dnk_pipeline_claims(words[0], &is_pipeline, err));
    if (!is_pipeline) options.weights = options.kv = "f32";
    DNK_TRY(dnk_model_open(words[0], &options, &out->model, err));
    out->program = dnk_model_retain(out->model).program;
    return out->program->backend->create_state(out->program, capacity, &out->state, err);
}

static void close_side(side *s) {
    if (s->state) s->program->backend->destroy_state(s->state);
    if (s->program) dnk_model_release(s->model);
    dnk_model_close(s->model);
}

/* With `logits`, the steps grow from one token, and print theirs. */
static dnk_status run(const side *s, const int32_t *tokens, size_t from, size_t to, float *logits, dnk_error *err) {
    const size_t vocabulary = s->program->vocabulary;
    for (size_t size = logits ? 1 : CHUNK; from < to; size = dnk_min(size + 1, CHUNK)) {
        const size_t count = dnk_min(size, to - from);
        const dnk_segment segment = {s->state, tokens + from, count, from, logits ? count : 0};
        DNK_TRY(s->program->backend->step(s->program, &(dnk_step){&segment, 1, logits, NULL}, err));
        for (size_t i = 0; logits && i < count * vocabulary; i++) {
            printf("%.9g%c", logits[i], (i + 1) % vocabulary ? ' ' : '\n');
        }
        from += count;
    }
    return DNK_OK;
}

/* A GenAI pipeline does not know its layers' windows, so the other side's count too. */
static dnk_status copy_layer(const side *source, const side *target, size_t layer, size_t end, dnk_error *err) {
    const dnk_layer *shape = &source->program->layers[layer];
    const size_t window = dnk_max(shape->window, target->program->layers[layer].window);
    const size_t floats = BLOCK * shape->heads * shape->head_size;
    float *room = calloc(2 * floats, sizeof *room);
    dnk_status status = room ? DNK_OK : dnk_fail_memory(err);
    for (size_t at = window && end >= window ? end + 1 - window : 0; at < end && status == DNK_OK; at += BLOCK) {
        dnk_cache_rows rows = {source->state, layer, at, dnk_min(BLOCK, end - at), room, room + floats};
        status = source->program->backend->read_cache(source->program, &rows, err);
        rows.state = target->state;
        if (status == DNK_OK) status = target->program->backend->write_cache(target->program, &rows, err);
    }
    free(room);
    return status;
}

static dnk_status hand_over(char **argv, const int32_t *tokens, size_t count, side sides[2], dnk_error *err) {
    const size_t cut = strtoul(argv[5], NULL, 10);
    for (size_t i = 0; i < 2; i++) DNK_TRY(open_side(argv + 1 + 2 * i, count, &sides[i], err));
    DNK_TRY(run(&sides[0], tokens, 0, cut, NULL, err));
    for (size_t i = 0; i < sides[0].program->layer_count; i++) DNK_TRY(copy_layer(&sides[0], &sides[1], i, cut, err));
    float *logits = calloc(CHUNK * sides[1].program->vocabulary, sizeof *logits);
    const dnk_status status = logits ? run(&sides[1], tokens, cut, count, logits, err) : dnk_fail_memory(err);
    free(logits);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 7 || argc - 6 > MOST_TOKENS) return 2;
    int32_t tokens[MOST_TOKENS];
    for (int i = 6; i < argc; i++) tokens[i - 6] = (int32_t)strtol(argv[i], NULL, 10);
    dnk_error err;
    side sides[2] = {0};
    const dnk_status status = hand_over(argv, tokens, (size_t)argc - 6, sides, &err);
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    for (size_t i = 0; i < 2; i++) close_side(&sides[i]);
    return status != DNK_OK;
}
