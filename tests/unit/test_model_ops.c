/* The model-level ops: reference kernels against values worked by hand, and what their shape rules refuse. */
#include <math.h>

#include "base/size.h"
#include "ops/model.h"
#include "support/check.h"
#include "support/coded_matrix.h"
#include "support/numbers.h"

/* A case is a call: the node is built from its inputs' types, so each case tests the shape rule as well. */
#define FLOATS(rows, width, ...) (&(dnk_tensor){DNK_F32, 2, {rows, width}, .data = (float[]){__VA_ARGS__}})
#define VECTOR(size, ...) (&(dnk_tensor){DNK_F32, 1, {size}, .data = (float[]){__VA_ARGS__}})
#define INTS(size, ...) (&(dnk_tensor){DNK_I32, 1, {size}, .data = (int32_t[]){__VA_ARGS__}})
#define MATRIX(channels, depth, ...) \
    (&(dnk_tensor){DNK_F32, \
                   2, \
                   {channels, depth}, \
                   .matrix = (dnk_matrix[]){plain_matrix((float[]){__VA_ARGS__}, channels, depth)}})
#define CALL(given, ...) \
    (dnk_call) { \
        .attrs = (given), .inputs = (const dnk_tensor *[]){__VA_ARGS__}, \
        .input_count = sizeof((const dnk_tensor *[]){__VA_ARGS__}) / sizeof(dnk_tensor *), .output_count = 1 \
    }

enum { MOST_OUTPUTS = 3, MOST_VALUES = 8 };

typedef struct results {
    dnk_tensor tensors[MOST_OUTPUTS];
    float values[MOST_OUTPUTS][MOST_VALUES];
} results;

/* The graph has two tokens, and a slot for one head of size 2. */
static dnk_status infer(const dnk_op *op, const dnk_call *call, results *out) {
    dnk_graph *graph = NULL;
    assert_ok(dnk_graph_create(&graph, &test_error));
    dnk_graph_input(graph, "tokens", &(dnk_type){DNK_I32, 1, {dnk_dim_constant(graph->dims, 2)}});
    dnk_graph_slot(graph, (dnk_slot){.heads = 1, .head_size = 2});
    dnk_value *inputs[DNK_LINEAR_MAX_INPUTS] = {0};
    for (size_t i = 0; i < call->input_count; i++) {
        const dnk_tensor *input = call->inputs[i];
        if (!input) continue;
        inputs[i] = input->matrix ? dnk_graph_matrix(graph, "", input->matrix) : dnk_graph_constant(graph, "", input);
    }
    const dnk_node *node = dnk_graph_node(graph, op, "n", inputs, call->input_count, call->attrs, call->output_count);
    for (size_t i = 0; node && i < node->output_count; i++) {
        const dnk_type *type = &node->outputs[i]->type;
        dnk_tensor *tensor = &out->tensors[i];
        *tensor = (dnk_tensor){type->dtype, type->rank, .data = out->values[i]};
        for (size_t axis = 0; axis < type->rank; axis++) {
            tensor->dims[axis] = (size_t)dnk_dim_range(type->dims[axis]).high;
        }
        require(dnk_tensor_count(tensor) <= MOST_VALUES);
    }
    const dnk_status status = dnk_graph_status(graph, &test_error);
    dnk_graph_destroy(graph);
    return status;
}

static dnk_status run(const dnk_op *op, dnk_call call, results *out) {
    *out = (results){0};
    DNK_TRY(infer(op, &call, out));
    call.outputs = (const dnk_tensor *[]){&out->tensors[0], &out->tensors[1], &out->tensors[2]};
    return op->reference(&call, &test_error);
}

static void gives_output(const dnk_op *op, dnk_call call, size_t index, const dnk_tensor *expected) {
    results actual;
    assert_ok(run(op, call, &actual));
    require(actual.tensors[index].dtype == DNK_F32 && actual.tensors[index].rank == expected->rank);
    assert_memory_equal(actual.tensors[index].dims, expected->dims, sizeof expected->dims);
    for (size_t i = 0; i < dnk_tensor_count(expected); i++) {
        name_case("%s, value %zu of output %zu", op->name, i, index);
        assert_near(actual.values[index][i], ((const float *)expected->data)[i], 2e-6);
    }
}

static void gives(const dnk_op *op, dnk_call call, const dnk_tensor *expected) {
    gives_output(op, call, 0, expected);
}

static void fails(const dnk_op *op, dnk_call call, dnk_status status, const char *words) {
    results ignored;
    assert_fails(run(op, call, &ignored), status, words);
}

static void refuses(const dnk_op *op, dnk_call call, const char *words) {
    fails(op, call, DNK_INVALID_MODEL, words);
}

static dnk_call with_outputs(size_t count, dnk_call call) {
    call.output_count = count;
    return call;
}

TEST(embedding) {
    const dnk_op *op = &dnk_op_embedding;
    const dnk_tensor *table = MATRIX(3, 2, 1, 2, 3, 4, 5, 6);
    const dnk_tensor wide_ids = {DNK_I64, 2, {1, 1}, .data = (int64_t[]){1}};
    gives(op, CALL(NULL, INTS(2, 2, 0), table), FLOATS(2, 2, 5, 6, 1, 2));
    gives(op, CALL(NULL, &wide_ids, table), &(dnk_tensor){DNK_F32, 3, {1, 1, 2}, .data = (float[]){3, 4}});
    fails(op, CALL(NULL, INTS(1, 3), table), DNK_INVALID_ARGUMENT, "id 3 is outside");
    fails(op, CALL(NULL, INTS(1, -1), table), DNK_INVALID_ARGUMENT, "id -1 is outside");
    refuses(op, CALL(NULL, VECTOR(1, 0), table), "I32 or I64");
    refuses(op, CALL(NULL, INTS(1, 0), FLOATS(1, 1, 0)), "must be a weight matrix");
}

TEST(select_rows) {
    const dnk_op *op = &dnk_op_select_rows;
    const dnk_tensor *x = FLOATS(3, 2, 1, 2, 3, 4, 5, 6);
    gives(op, CALL(NULL, x, INTS(2, 0, 2)), FLOATS(2, 2, 1, 2, 5, 6));
    fails(op, CALL(NULL, x, INTS(1, 3)), DNK_INVALID_ARGUMENT, "row 3");
    fails(op, CALL(NULL, x, INTS(1, -1)), DNK_INVALID_ARGUMENT, "row -1");
    refuses(op, CALL(NULL, x, VECTOR(1, 0)), "I32 vector");
    refuses(op, CALL(NULL, INTS(1, 0), INTS(1, 0)), "not F32 rows");
}

TEST(rms_norm) {
    const dnk_op *op = &dnk_op_rms_norm;
    const dnk_tensor *x = FLOATS(1, 4, 3, 3, 5, -3);
    /* The mean square is 13 over the row, and 9 and 17 over its halves. */
    gives(op, CALL(&(dnk_norm_attrs){3}, x, VECTOR(4, 1, 2, 4, 8)), FLOATS(1, 4, 0.75F, 1.5F, 5, -6));
    gives(op, CALL(&(dnk_norm_attrs){0}, x, VECTOR(2, 1, 2)), FLOATS(1, 4, 1, 2, 1.2126781F, -1.4552138F));
    refuses(op, CALL(NULL, x, VECTOR(3, 1, 1, 1)), "does not divide");
    refuses(op, CALL(NULL, x, x), "the gain is F32[1, 4]");
}

TEST(layer_norm) {
    const dnk_op *op = &dnk_op_layer_norm;
    const dnk_tensor *x = FLOATS(1, 4, 13, 13, 11, 3); /* The mean is 10, and the variance 17. */
    const dnk_tensor *gain = VECTOR(4, 5, 10, 5, 5);
    gives(op, CALL(&(dnk_norm_attrs){8}, x, gain), FLOATS(1, 4, 3, 6, 1, -7));
    gives(op, CALL(&(dnk_norm_attrs){8}, x, gain, VECTOR(4, 1, 2, 3, 4)), FLOATS(1, 4, 4, 8, 4, -3));
    refuses(op, CALL(NULL, x, VECTOR(2, 1, 1)), "the gain is F32[2]");
    refuses(op, CALL(NULL, x, gain, VECTOR(2, 1, 1)), "the bias is F32[2]");
}

TEST(activation) {
    const dnk_op *op = &dnk_op_activation;
    const dnk_tensor *x = VECTOR(4, -1000, -1, 0, 2);
    gives(op, CALL(&(dnk_activation_attrs){DNK_SILU}, x), VECTOR(4, 0, -0.2689414F, 0, 1.7615942F));
    gives(op, CALL(&(dnk_activation_attrs){DNK_GELU}, x), VECTOR(4, 0, -0.1586553F, 0, 1.9544997F));
    gives(op, CALL(&(dnk_activation_attrs){DNK_GELU_TANH}, x), VECTOR(4, 0, -0.1588080F, 0, 1.9545977F));
    fails(op, CALL(&(dnk_activation_attrs){DNK_ACTIVATION_COUNT}, x), DNK_UNSUPPORTED, "is unknown");
}

TEST(residual_and_gate) {
    gives(&dnk_op_residual, CALL(NULL, VECTOR(2, 2, 3), VECTOR(2, 5, -7)), VECTOR(2, 7, -4));
    gives(&dnk_op_gate, CALL(NULL, VECTOR(2, 2, 3), VECTOR(2, 5, -7)), VECTOR(2, 10, -21));
    refuses(&dnk_op_residual, CALL(NULL, VECTOR(2, 2, 3), VECTOR(1, 5)), "the second operand");
    refuses(&dnk_op_gate, CALL(NULL, VECTOR(2, 2, 3), FLOATS(1, 2, 5, 7)), "the second operand");
}

TEST(linear) {
    const dnk_op *op = &dnk_op_linear;
    const dnk_linear_attrs attrs = {.epsilon = 3};
    const dnk_tensor *x = FLOATS(2, 2, 1, -1, 5, 1); /* With that epsilon, the norm divides by 2 and by 4. */
    const dnk_tensor *w = MATRIX(3, 2, 1, 2, 3, 4, 0, -1);
    const dnk_tensor *bias = VECTOR(3, 10, 20, 30);
    gives(op, CALL(&attrs, x, w), FLOATS(2, 3, -1, -1, 1, 7, 19, -1));
    gives(op, CALL(&attrs, x, w, bias, VECTOR(2, 4, 8), FLOATS(2, 3, 1, 2, 3, 4, 5, 6)),
          FLOATS(2, 3, 5, 12, 37, 23, 48, 34));
    refuses(op, CALL(&attrs, bias, w), "rows of 3 meet weights of depth 2");
    refuses(op, CALL(&attrs, x, w, VECTOR(2, 0, 0)), "the bias");
    refuses(op, CALL(&attrs, x, w, NULL, bias), "the gain");
    refuses(op, CALL(&attrs, x, w, NULL, NULL, x), "the residual");
    refuses(op, CALL(&attrs, w, w), "cannot be a weight matrix");
}

TEST(gated_linear) {
    const dnk_op *op = &dnk_op_gated_linear;
    const dnk_linear_attrs attrs = {3, DNK_GELU};
    const dnk_tensor *x = FLOATS(1, 2, 1, -1);
    const dnk_tensor *gate = MATRIX(1, 2, 3, 1);
    const dnk_tensor *up = MATRIX(1, 2, 1, 2);
    /* The norm gives (1, -2); then gelu(1 + 1) * (-3 + 5). */
    gives(op, CALL(&attrs, x, gate, VECTOR(1, 1), VECTOR(2, 2, 4), up, VECTOR(1, 5)), FLOATS(1, 1, 3.9089995F));
    refuses(op, CALL(&attrs, x, gate), "input 4 is missing");
    refuses(op, CALL(&attrs, x, gate, NULL, NULL, MATRIX(2, 2, 0, 0, 0, 0)), "the up projection");
    fails(op, CALL(&(dnk_linear_attrs){.activation = -1}, x, gate, NULL, NULL, up), DNK_UNSUPPORTED, "activation -1");
}

TEST(split_linear) {
    const dnk_op *op = &dnk_op_split_linear;
    const dnk_linear_attrs attrs = {.epsilon = 3};
    const dnk_tensor *x = FLOATS(1, 2, 1, -1);
    const dnk_tensor *w = MATRIX(1, 2, 3, 1);
    const dnk_call call = with_outputs(
        3, CALL(&attrs, x, w, NULL, VECTOR(2, 2, 4), MATRIX(2, 2, 1, 0, 0, 1), VECTOR(2, 10, 20), w, VECTOR(1, 5)));
    gives_output(op, call, 0, FLOATS(1, 1, 1));
    gives_output(op, call, 1, FLOATS(1, 2, 11, 18));
    gives_output(op, call, 2, FLOATS(1, 1, 6));
    refuses(op, with_outputs(2, call), "one output for each");
    refuses(op, with_outputs(3, CALL(&attrs, x, w, NULL, NULL, NULL, NULL, w)), "input 4 is missing");
    refuses(op, with_outputs(2, CALL(&attrs, x, w, NULL, NULL, MATRIX(1, 1, 0))), "depth 1");
}

TEST(rope_angles) {
    const dnk_op *op = &dnk_op_rope_angles;
    const dnk_call call = with_outputs(2, CALL(&(dnk_rope_angles_attrs){2}, INTS(2, 0, 2), VECTOR(2, 1, 0.25F)));
    gives_output(op, call, 0, FLOATS(2, 2, 2, 2, -0.8322937F, 1.7551651F));
    gives_output(op, call, 1, FLOATS(2, 2, 0, 0, 1.8185949F, 0.9588511F));
    /* In F32, 1,000,000 * 0.1 is exactly 100,000; in double it would be 0.0015 more. */
    gives_output(op, with_outputs(2, CALL(&(dnk_rope_angles_attrs){1}, INTS(1, 1000000), VECTOR(1, 0.1F))), 1,
                 FLOATS(1, 1, 0.0357488F));
    refuses(op, with_outputs(1, call), "two outputs");
    refuses(op, with_outputs(2, CALL(NULL, VECTOR(1, 0), VECTOR(1, 1))), "I32 vector");
    refuses(op, with_outputs(2, CALL(NULL, INTS(1, 0), FLOATS(1, 1, 1))), "the frequencies");
}

TEST(rope_by_length) {
    const dnk_op *op = &dnk_op_rope_by_length;
    const dnk_rope_by_length_attrs attrs = {.original = 2, .scale = 1, .long_scale = 2, .theta = 4, .factor = 2};
    const dnk_tensor *near = VECTOR(2, 1, 0.5F);
    const dnk_tensor *far = VECTOR(2, 0.5F, 0.25F);
    gives_output(op, with_outputs(2, CALL(&attrs, INTS(1, 1), near, far)), 1, FLOATS(1, 2, 0.841471F, 0.4794255F));
    gives_output(op, with_outputs(2, CALL(&attrs, INTS(1, 2), near, far)), 1, FLOATS(1, 2, 1.682942F, 0.9588511F));
    /* At a length of 3 the base is 4 * (2 * 3 / 2 - 1)^2 = 16, so the frequencies are 1 and 1/4. */
    gives_output(op, with_outputs(2, CALL(&attrs, INTS(1, 2), near)), 1, FLOATS(1, 2, 1.8185949F, 0.9588511F));
    refuses(op, with_outputs(2, CALL(NULL, INTS(1, 0), near, far)), "original length");
    refuses(op, with_outputs(2, CALL(&(dnk_rope_by_length_attrs){.original = 2}, INTS(1, 0), near)), "theta");
    refuses(op, with_outputs(2, CALL(&attrs, INTS(1, 0), near, VECTOR(1, 1))), "the long frequencies");
}

TEST(pick_by_length) {
    const dnk_op *op = &dnk_op_pick_by_length;
    const dnk_pick_by_length_attrs attrs = {.original = 3};
    const dnk_tensor *near = FLOATS(2, 1, 1, 2);
    const dnk_tensor *far = FLOATS(2, 1, 3, 4);
    gives(op, CALL(&attrs, near, far, INTS(2, 1, 2)), near);
    gives(op, CALL(&attrs, near, far, INTS(2, 2, 3)), far);
    refuses(op, CALL(NULL, near, far, INTS(2, 1, 2)), "original length");
    refuses(op, CALL(&attrs, near, FLOATS(1, 1, 3), INTS(2, 1, 2)), "the long rows");
    refuses(op, CALL(&attrs, near, far, INTS(1, 1)), "the positions");
}

TEST(rope) {
    const dnk_op *op = &dnk_op_rope;
    const dnk_rope_attrs halves = {5, 0};
    const dnk_rope_attrs interleaved = {5, 1};
    const dnk_rope_attrs short_heads = {3, 0};
    const dnk_tensor *x = FLOATS(1, 5, 1, 2, 3, 4, 5);
    const dnk_tensor *cos = FLOATS(1, 2, 0, 0.6F);
    const dnk_tensor *sin = FLOATS(1, 2, 1, 0.8F);
    const dnk_tensor *two_heads = FLOATS(1, 6, 1, 2, 3, 4, 5, 6);
    gives(op, CALL(&halves, x, cos, sin), FLOATS(1, 5, -3, -2, 1, 4, 5));
    gives(op, CALL(&interleaved, x, cos, sin), FLOATS(1, 5, -2, 1, -1.4F, 4.8F, 5));
    gives(op, CALL(&short_heads, two_heads, FLOATS(1, 1, 0), FLOATS(1, 1, 1)), FLOATS(1, 6, -2, 1, 3, -5, 4, 6));
    refuses(op, CALL(&short_heads, x, cos, sin), "do not divide");
    refuses(op, CALL(NULL, x, cos, sin), "heads of 0");
    refuses(op, CALL(&short_heads, two_heads, cos, sin), "2 pairs overflow");
    refuses(op, CALL(&halves, x, cos, FLOATS(1, 1, 0)), "sin is");
    refuses(op, CALL(&halves, x, FLOATS(2, 1, 0, 0), FLOATS(2, 1, 0, 0)), "cos is");
}

TEST(attention) {
    /* With this scale, a key's weight is 3 to the power of its product with the query. */
    const dnk_attention_attrs attrs = {.scale = logf(3)};
    float keys[6] = {0, 0, NAN, NAN, NAN, NAN};
    float values[6] = {4, 0, NAN, NAN, NAN, NAN};
    const dnk_cache cache = {2, DNK_F32, keys, values, 0};
    const dnk_tensor *expected = FLOATS(2, 4, 1, 6, 2, 4, 2.8F, 4.6F, 6.8F, 1);
    const dnk_tensor *v = FLOATS(2, 2, 0, 8, 10, -1);
    dnk_call call = CALL(&attrs, FLOATS(2, 4, 1, 0, 0, 1, 1, 0, 0, 1), FLOATS(2, 2, 1, 0, 0, 1), v);
    call.runs = &(dnk_run){.position = 1, .count = 2, .caches = &cache};
    call.run_count = 1;
    /* The weights are 1:3 and 1:1 for the first token's heads, and 1:3:1 and 1:1:3 for the second's. */
    gives(&dnk_op_attention, call, expected);
    require(keys[2] == 1 && keys[5] == 1 && values[3] == 8 && values[4] == 10);

    /* A quarter turn brings these to the same queries and keys. */
    call.inputs = (const dnk_tensor *[]){FLOATS(2, 4, 0, -1, 1, 0, 0, -1, 1, 0), FLOATS(2, 2, 0, -1, 1, 0), v,
                                         FLOATS(2, 1, 0, 0), FLOATS(2, 1, 1, 1)};
    call.input_count = 5;
    gives(&dnk_op_attention, call, expected);
    require(keys[2] == 1 && keys[5] == 1);
}

TEST(attention_refusals) {
    const dnk_op *op = &dnk_op_attention;
    const dnk_tensor *x = FLOATS(2, 2, 0, 0, 0, 0);
    const dnk_tensor *narrow = FLOATS(2, 1, 0, 0);
    refuses(op, CALL(&(dnk_attention_attrs){.slot = 1}, x, x, x), "no slot 1");
    refuses(op, CALL(NULL, FLOATS(1, 2, 0, 0), x, x), "one row for each");
    refuses(op, CALL(NULL, narrow, x, x), "not whole groups");
    refuses(op, CALL(NULL, x, narrow, x), "k is");
    refuses(op, CALL(NULL, x, x, narrow), "v is");
    refuses(op, CALL(NULL, x, x, x, narrow), "must come together");
    refuses(op, CALL(NULL, x, x, x, NULL, narrow), "must come together");
    refuses(op, CALL(NULL, x, x, x, x, x), "2 pairs overflow");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(embedding),   cmocka_unit_test(select_rows),    cmocka_unit_test(rms_norm),
        cmocka_unit_test(layer_norm),  cmocka_unit_test(activation),     cmocka_unit_test(residual_and_gate),
        cmocka_unit_test(linear),      cmocka_unit_test(gated_linear),   cmocka_unit_test(split_linear),
        cmocka_unit_test(rope_angles), cmocka_unit_test(rope_by_length), cmocka_unit_test(pick_by_length),
        cmocka_unit_test(rope),        cmocka_unit_test(attention),      cmocka_unit_test(attention_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
