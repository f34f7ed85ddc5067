/* However wrong a composite node is, its expansion gives a sound graph or an error that names the node. */
#include "base/random.h"
#include "base/size.h"
#include "graph/verify.h"
#include "import/onnx/expand/expand.h"
#include "support/check.h"

enum { TRIALS = 300, MAX_INPUTS = 17, MAX_OUTPUTS = 4, MAX_ATTRIBUTES = 3 };

/* A node that is right. Each input is a word: f for F32, i for I32 or l for I64, then a digit for each size, or n or p
 * for a symbol. A dash is an absent input. Every attribute is an integer. */
typedef struct sample {
    const char *domain;
    const char *op_type;
    const char *inputs;
    size_t output_count;
    const char *attributes[MAX_ATTRIBUTES];
    int64_t values[MAX_ATTRIBUTES];
} sample;

#define MICROSOFT "com.microsoft"

static const sample samples[] = {
    {"", "Attention", "f1n8 f1n4 f1n4 fnp f11p4 f11p4", 4, {"q_num_heads", "kv_num_heads", "is_causal"}, {2, 1, 1}},
    {"", "Attention", "f12n4 f11p4 f11p4 - - - l1", 1, {"left_window_size", "qk_matmul_output_mode"}, {2, 1}},
    {"", "DequantizeLinear", "in4 f4 i4", 1, {"output_dtype"}, {10}},
    {"", "Gemm", "f4n f84 f8", 1, {"transA", "transB"}, {1, 1}},
    {"", "LayerNormalization", "fn4 f4 f4", 3, {"axis", "stash_type"}, {1, 1}},
    {"", "QuantizeLinear", "fn4 f4", 1, {"output_dtype", "axis"}, {3, 1}},
    {"", "RotaryEmbedding", "f1n8 f92 f92 l1n", 1, {"num_heads", "interleaved"}, {2, 1}},
    {MICROSOFT, "Attention", "f1n4 f46 f6 i1 f212p1", 2, {"num_heads", "unidirectional"}, {2, 1}},
    {MICROSOFT, "EmbedLayerNormalization", "i1n i1n f94 f94 f24 f4 f4 i1n i1n", 3, {0}, {0}},
    {MICROSOFT, "FastGelu", "fn4 f4", 1, {0}, {0}},
    {MICROSOFT,
     "GroupQueryAttention",
     "f1n8 - - f11p2 f11p2 i1 i f91 f91 l1n - f2 - - f2 f2",
     3,
     {"num_heads", "kv_num_heads", "do_rotary"},
     {2, 1, 1}},
    {MICROSOFT, "MultiHeadAttention", "f1n2 f1n2 f1n2 f6 i1 - f12p1 f12p1", 3, {"num_heads", "unidirectional"}, {2, 1}},
    {MICROSOFT, "RotaryEmbedding", "f1n8 l1 f92 f92", 1, {"rotary_embedding_dim"}, {0}},
    {MICROSOFT, "SkipLayerNormalization", "f1n4 f1n4 f4 f4 f4", 4, {0}, {0}},
};

/* Never, without a generator. */
static bool sometimes(dnk_random *random) {
    return random && dnk_random_next(random) % 8 == 0;
}

static dnk_value *make_input(dnk_graph *graph, const char *word, dnk_random *random) {
    if ((*word == '-') != sometimes(random)) return NULL;
    dnk_type type = {.dtype = *word == 'f' ? DNK_F32 : *word == 'i' ? DNK_I32 : DNK_I64};
    for (const char *size = word + 1; *size && *size != ' '; size++) {
        type.dims[type.rank++] =
            *size > '9' ? dnk_symbol_dim(graph->dims, *size == 'p') : dnk_dim_constant(graph->dims, *size - '0');
    }
    if (sometimes(random)) {
        const uint64_t choice = dnk_random_next(random);
        const size_t rank = choice % (DNK_MAX_RANK + 1);
        while (type.rank < rank) type.dims[type.rank++] = dnk_dim_constant(graph->dims, (int64_t)(choice >> 8 & 3U));
        type.rank = rank;
    }
    if (sometimes(random)) type.dtype = (dnk_dtype)(dnk_random_next(random) % DNK_DTYPE_COUNT);
    return dnk_graph_input(graph, "x", &type);
}

/* With a generator, the node is damaged first. Returns whether it expanded. */
static bool expands(const sample *s, dnk_random *random) {
    static const int64_t odd_values[] = {0, -1, 3, INT64_MAX, INT64_MIN};
    dnk_graph *graph = NULL;
    assert_ok(dnk_graph_create(&graph, &test_error));
    dnk_dim_symbol(graph->dims, dnk_str_of("n"), (dnk_range){0, 64});
    dnk_dim_symbol(graph->dims, dnk_str_of("p"), (dnk_range){0, 64});

    dnk_attribute attributes[MAX_ATTRIBUTES] = {0};
    dnk_value *inputs[MAX_INPUTS] = {0};
    dnk_value *outputs[MAX_OUTPUTS] = {0};
    const bool wanted[MAX_OUTPUTS] = {true, true, true, true};
    dnk_composite node = {graph, "subject", 23, attributes, 0, inputs, 0, wanted, outputs, s->output_count};
    for (size_t i = 0; i < MAX_ATTRIBUTES && s->attributes[i]; i++) {
        const int64_t value =
            sometimes(random) ? odd_values[dnk_random_next(random) % DNK_COUNT_OF(odd_values)] : s->values[i];
        attributes[node.attribute_count++] =
            (dnk_attribute){dnk_str_of(s->attributes[i]), DNK_FIELD_INT, .integer = value};
    }
    for (const char *word = s->inputs; *word; word += strcspn(word, " "), word += *word == ' ') {
        inputs[node.input_count++] = make_input(graph, word, random);
    }
    dnk_expand(dnk_expansion_find(dnk_str_of(s->domain), dnk_str_of(s->op_type)), &node);

    const bool expanded = dnk_graph_status(graph, &test_error) == DNK_OK;
    if (expanded) {
        for (size_t i = 0; i < s->output_count; i++) dnk_graph_output(graph, "y", outputs[i]);
        dnk_graph_tidy(graph);
        assert_ok(dnk_graph_verify(graph, &test_error));
    } else if (!strstr(test_error.message, "subject")) {
        fail_msg("%s: %s", s->op_type, test_error.message);
    }
    dnk_graph_destroy(graph);
    return expanded;
}

TEST(damaged_nodes_expand_soundly_or_are_refused_by_name) {
    dnk_random random = {9};
    for (const sample *s = samples; s < samples + DNK_COUNT_OF(samples); s++) {
        if (!expands(s, NULL)) fail_msg("%s", test_error.message);
        size_t refused = 0;
        for (size_t trial = 0; trial < TRIALS; trial++) refused += !expands(s, &random);
        assert_true(refused > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(damaged_nodes_expand_soundly_or_are_refused_by_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
