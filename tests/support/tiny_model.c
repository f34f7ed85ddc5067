#include "support/tiny_model.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/random.h"
#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"

typedef struct writer {
    const tiny_model *model;
    dnk_random random;
    char prefix[48]; /* Of tensors' names. */
    json_t *header;
    dnk_buffer data;
} writer;

/* Uniform values with this mean and standard deviation. `rows` is 0 for a vector. */
static void add_tensor(writer *out, const char *suffix, size_t rows, size_t columns, double mean, double deviation) {
    char name[128];
    snprintf(name, sizeof name, "%s%s", out->prefix, suffix);
    const size_t count = dnk_max(rows, 1) * columns;
    require(count > 0);
    float *values = calloc(count, sizeof *values);
    require(values);
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)(mean + deviation * sqrt(12) * (dnk_random_unit(&out->random) - 0.5));
    }
    if (out->model->endless && strstr(name, "lm_head")) {
        memset(values + TINY_EOS * columns, 0, columns * sizeof *values);
    }
    if (out->model->edit) out->model->edit(out->model->edit_context, name, dnk_max(rows, 1), columns, values);

    const json_int_t start = (json_int_t)out->data.size;
    require(dnk_buffer_append(&out->data, values, count * sizeof *values));
    free(values);
    json_t *shape = json_pack("[I]", (json_int_t)columns);
    if (rows) json_array_insert_new(shape, 0, json_integer((json_int_t)rows));
    json_t *entry =
        json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape, "data_offsets", start, (json_int_t)out->data.size);
    require(json_object_set_new(out->header, name, entry) == 0);
}

/* Keeps the size of its input, so that each layer adds as much as the embedding does. */
static void add_matrix(writer *out, const char *suffix, size_t rows, size_t columns) {
    add_tensor(out, suffix, rows, columns, 0, 1 / sqrt((double)columns));
}

static void add_gain(writer *out, const char *suffix, size_t size) {
    add_tensor(out, suffix, 0, size, 1, 0.2);
}

static void add_layer(writer *out) {
    const tiny_model *model = out->model;
    const size_t queries = model->heads * model->head_size;
    const size_t keys = model->kv_heads * model->head_size;
    add_gain(out, "input_layernorm.weight", model->hidden);
    add_matrix(out, "self_attn.q_proj.weight", queries, model->hidden);
    add_matrix(out, "self_attn.k_proj.weight", keys, model->hidden);
    add_matrix(out, "self_attn.v_proj.weight", keys, model->hidden);
    add_matrix(out, "self_attn.o_proj.weight", model->hidden, queries);
    if (model->architecture == TINY_QWEN2) {
        add_tensor(out, "self_attn.q_proj.bias", 0, queries, 0, 0.5);
        add_tensor(out, "self_attn.k_proj.bias", 0, keys, 0, 0.5);
        add_tensor(out, "self_attn.v_proj.bias", 0, keys, 0, 0.5);
    }
    if (model->architecture == TINY_QWEN3) {
        add_gain(out, "self_attn.q_norm.weight", model->head_size);
        add_gain(out, "self_attn.k_norm.weight", model->head_size);
    }
    add_gain(out, "post_attention_layernorm.weight", model->hidden);
    add_matrix(out, "mlp.gate_proj.weight", model->intermediate, model->hidden);
    add_matrix(out, "mlp.up_proj.weight", model->intermediate, model->hidden);
    add_matrix(out, "mlp.down_proj.weight", model->hidden, model->intermediate);
}

static void write_weights(const dnk_path *folder, const tiny_model *model) {
    writer out = {
        .model = model, .random = {model->seed}, .header = json_pack("{s{ss}}", "__metadata__", "format", "pt")};
    add_matrix(&out, "model.embed_tokens.weight", model->vocabulary, model->hidden);
    add_gain(&out, "model.norm.weight", model->hidden);
    if (!model->tied) add_matrix(&out, "lm_head.weight", model->vocabulary, model->hidden);
    for (size_t layer = 0; layer < model->layers; layer++) {
        snprintf(out.prefix, sizeof out.prefix, "model.layers.%zu.", layer);
        add_layer(&out);
    }

    char *header = json_dumps(out.header, JSON_COMPACT);
    require(header);
    const uint64_t header_size = dnk_round_up(strlen(header), 8);
    dnk_buffer file = {0};
    dnk_buffer_append(&file, &header_size, sizeof header_size);
    dnk_buffer_printf(&file, "%-*s", (int)header_size, header);
    require(dnk_buffer_append(&file, out.data.data, out.data.size));
    folder_write(folder, "model.safetensors", file.data, file.size);
    free(header);
    json_decref(out.header);
    dnk_buffer_free(&out.data);
    dnk_buffer_free(&file);
}

static void write_config(const dnk_path *folder, const tiny_model *model) {
    static const char *const names[][2] = {[TINY_LLAMA] = {"llama", "LlamaForCausalLM"},
                                           [TINY_QWEN2] = {"qwen2", "Qwen2ForCausalLM"},
                                           [TINY_QWEN3] = {"qwen3", "Qwen3ForCausalLM"}};
    json_t *config =
        json_pack("{ss s[s] ss sf sf sb si si}", "model_type", names[model->architecture][0], "architectures",
                  names[model->architecture][1], "hidden_act", "silu", "rms_norm_eps", 1e-6, "rope_theta", 10000.0,
                  "tie_word_embeddings", model->tied, "bos_token_id", TINY_BOS, "eos_token_id", TINY_EOS);
    const struct {
        const char *key;
        size_t value;
    } sizes[] = {{"vocab_size", model->vocabulary},
                 {"hidden_size", model->hidden},
                 {"intermediate_size", model->intermediate},
                 {"num_hidden_layers", model->layers},
                 {"num_attention_heads", model->heads},
                 {"num_key_value_heads", model->kv_heads},
                 {"head_dim", model->head_size},
                 {"max_position_embeddings", model->context}};
    for (size_t i = 0; i < DNK_COUNT_OF(sizes); i++) {
        json_object_set_new(config, sizes[i].key, json_integer((json_int_t)sizes[i].value));
    }
    if (model->config) require(json_object_update_new(config, json_loads(model->config, 0, NULL)) == 0);
    require(json_dump_file(config, folder_path(folder, "config.json").text, JSON_INDENT(2)) == 0);
    json_decref(config);
}

dnk_path tiny_model_create(tiny_model model) {
    if (!model.vocabulary) model.vocabulary = TINY_VOCABULARY;
    if (!model.hidden) model.hidden = 64;
    if (!model.intermediate) model.intermediate = 96;
    if (!model.layers) model.layers = 2;
    if (!model.heads) model.heads = 4;
    if (!model.kv_heads) model.kv_heads = 2;
    if (!model.head_size) model.head_size = model.hidden / model.heads;
    if (!model.context) model.context = 256;

    const dnk_path folder = folder_create();
    write_config(&folder, &model);
    write_weights(&folder, &model);
    if (model.vocabulary >= tiny_tokenizer_size(&model.tokenizer)) tiny_tokenizer_write(&folder, &model.tokenizer);
    return folder;
}
