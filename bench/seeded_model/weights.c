#include "seeded_model/weights.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"
#include "support/measure.h"
#include "tensor/half.h"

/* ---- The layout. A matrix's `data` is a byte for each channel, never read: only its place matters. ---- */

#define CODE_DEVIATION 4.61F /* Of codes that are uniform from -8 to 7. */
enum { MEAN_CODE_IN_EIGHTHS = -4 };

/* Weights have a mean of 0 and a variance of 1 / depth, so every layer keeps its input's size, and nothing nears either
 * end of a float's range. `stride` numbers the matrix's first channel among those of the whole model. */
static void read_block(const dnk_matrix *matrix, size_t panel, size_t index, dnk_block *out) {
    dnk_random random = {((uint64_t)(matrix->stride + panel * DNK_PANEL) << 32) + index};
    random.state = dnk_random_next(&random);
    const float scale = dnk_f32_from_f16(dnk_f16_from_f32(1 / (CODE_DEVIATION * sqrtf((float)matrix->depth))));
    for (size_t lane = 0; lane < DNK_PANEL; lane++) {
        out->scales[lane] = scale;
        out->zeros[lane] = MEAN_CODE_IN_EIGHTHS;
    }
    for (size_t k = 0; k < matrix->group; k++) {
        const uint64_t bits = dnk_random_next(&random);
        const uint64_t halves[] = {bits & 0x0F0F0F0F0F0F0F0FU, bits >> 4 & 0x0F0F0F0F0F0F0F0FU};
        memcpy(out->codes[k], halves, sizeof halves);
        for (size_t lane = 0; lane < DNK_PANEL; lane++) out->codes[k][lane] -= 8;
    }
}

static void read_values(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    for (size_t done = 0; done < count;) {
        const size_t within = (first + done) % matrix->group;
        const size_t run = dnk_min(count - done, matrix->group - within);
        dnk_block block;
        read_block(matrix, channel / DNK_PANEL, (first + done) / matrix->group, &block);
        dnk_block_read(matrix->format, &block, channel % DNK_PANEL, within, run, out + done);
        done += run;
    }
}

static void narrow(dnk_matrix *matrix, size_t first, size_t count) {
    matrix->data = (dnk_bytes){matrix->data.data + first, count};
    matrix->stride += first;
}

static const dnk_layout seeded_layout = {.read = read_values, .read_block = read_block, .narrow = narrow};

/* ---- The checkpoint ---- */

typedef struct seeder {
    const dnk_transformer *model;
    dnk_checkpoint *checkpoint;
    dnk_arena *arena;
    char prefix[128];
    size_t channels; /* So far. */
    const float *zeros, *ones;
} seeder;

typedef struct tensor_name {
    char text[256];
} tensor_name;

static tensor_name name_of(const seeder *s, const char *module, const char *suffix) {
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s%s.%s", s->prefix, module, suffix);
    return name;
}

static void *allocate(const seeder *s, size_t count, size_t item_size) {
    void *memory = dnk_arena_alloc(s->arena, count, item_size);
    if (memory) return memory;
    fprintf(stderr, "out of memory\n");
    exit(1);
}

static void add_vector(const seeder *s, const char *module, const char *suffix, size_t size, const float *values) {
    const dnk_tensor tensor = {.dtype = DNK_F32, .rank = 1, .dims = {size}, .data = (void *)values};
    CHECK(dnk_checkpoint_add(s->checkpoint, name_of(s, module, suffix).text, &tensor, &bench_error));
}

static void add_norm(const seeder *s, const char *module) {
    add_vector(s, module, "weight", s->model->hidden, s->model->gains_less_one ? s->zeros : s->ones);
}

static void add_linear(seeder *s, const char *module, size_t channels, size_t depth, bool biased) {
    const dnk_format *format = &dnk_format_q4;
    if (channels % DNK_PANEL != 0 || depth % format->default_group != 0) {
        CHECK(dnk_fail(&bench_error, DNK_UNSUPPORTED, "'%s' is not made of whole blocks", module));
    }
    const dnk_matrix matrix = {.layout = &seeded_layout,
                               .channels = channels,
                               .depth = depth,
                               .data = {allocate(s, channels, 1), channels},
                               .dtype = format->dtype,
                               .format = format,
                               .group = format->default_group,
                               .stride = s->channels};
    s->channels += channels;
    CHECK(dnk_checkpoint_add_matrix(s->checkpoint, name_of(s, module, "weight").text, &matrix, &bench_error));
    if (biased) add_vector(s, module, "bias", channels, s->zeros);
}

static void add_layer(seeder *s) {
    const dnk_transformer *model = s->model;
    const dnk_module_names *names = &model->names;
    const size_t queries = model->heads * model->head_size;
    const size_t keys = model->kv_heads * model->head_size;
    add_norm(s, names->attention_norm);
    if (names->qkv) {
        add_linear(s, names->qkv, queries + 2 * keys, model->hidden, model->qkv_bias);
    } else {
        add_linear(s, names->query, queries, model->hidden, model->qkv_bias);
        add_linear(s, names->key, keys, model->hidden, model->qkv_bias);
        add_linear(s, names->value, keys, model->hidden, model->qkv_bias);
    }
    add_linear(s, names->output, model->hidden, queries, false);
    add_norm(s, names->mlp_norm);
    if (names->gate_up) {
        add_linear(s, names->gate_up, 2 * model->feed_forward, model->hidden, false);
    } else {
        add_linear(s, names->gate, model->feed_forward, model->hidden, false);
        add_linear(s, names->up, model->feed_forward, model->hidden, false);
    }
    add_linear(s, names->down, model->hidden, model->feed_forward, false);
}

static void make_vectors(seeder *s) {
    const size_t count = dnk_max(s->model->hidden, 3 * s->model->heads * s->model->head_size);
    float *values = allocate(s, 2 * count, sizeof *values);
    for (size_t i = 0; i < count; i++) values[count + i] = 1;
    s->zeros = values;
    s->ones = values + count;
}

void add_seeded_weights(const dnk_transformer *model, dnk_arena *arena, dnk_checkpoint *checkpoint) {
    const dnk_module_names *names = &model->names;
    const dnk_root root = names->roots ? names->roots[0] : (dnk_root){"", ""};
    seeder s = {.model = model, .checkpoint = checkpoint, .arena = arena};
    make_vectors(&s);
    snprintf(s.prefix, sizeof s.prefix, "%s", root.body);
    add_linear(&s, names->embedding, model->vocabulary, model->hidden, false);
    add_norm(&s, names->final_norm);
    for (size_t layer = 0; layer < model->layers; layer++) {
        snprintf(s.prefix, sizeof s.prefix, "%s%s.%zu.", root.body, names->layers, layer);
        add_layer(&s);
    }
    snprintf(s.prefix, sizeof s.prefix, "%s", root.head);
    if (!model->tied) add_linear(&s, names->head, model->vocabulary, model->hidden, false);
}
