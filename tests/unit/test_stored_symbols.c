/* Graphs with Dims nodes and symbols of their own go through a .dnk file, and run on each back end. */
#include "backend/cpu/cpu.h"
#include "backend/reference/reference.h"
#include "export/dnk.h"
#include "graph/decoder.h"
#include "import/import.h"
#include "ops/math.h"
#include "ops/model.h"
#include "ops/movement.h"
#include "passes/fold.h"
#include "support/check.h"
#include "support/trial.h"

enum { CONTEXT = 16 };

/* Destroys the graph. */
static dnk_imported store_and_read(dnk_graph *graph) {
    graph->context_limit = CONTEXT;
    dnk_graph_tidy(graph);
    assert_ok(dnk_graph_status(graph, &test_error));
    dnk_sink sink = {0};
    assert_ok(dnk_export_dnk(graph, &(dnk_export_options){.threads = 1}, &sink, &test_error));
    dnk_graph_destroy(graph);
    dnk_imported imported = {.region = sink.region};
    assert_ok(dnk_import_region(&imported, &test_error));
    return imported;
}

TEST(an_inputs_elements_keep_their_symbols) {
    trial t = trial_begin();
    dnk_value *x = trial_input(&t, "x", "F32[n]");
    dnk_value *start = trial_input(&t, "the start", "I64[1]");
    dnk_value *end = DNK_FOLD(t.graph, &dnk_op_shape, NULL, NULL, x);
    trial_output(&t, DNK_FOLD(t.graph, &dnk_op_slice, NULL, NULL, x, start, end));

    dnk_imported imported = store_and_read(t.graph);
    t.graph = imported.graph;
    assert_string_equal(trial_ops(&t), "Dims Slice");
    assert_ok(TRIAL_RUN(&t, "F32[5]", "I64[1] -2"));
    assert_string_equal(trial_show(&t, t.graph->outputs[0].value), "F32[2] 3 4");
    dnk_frame_free(&t.frame);
    dnk_imported_free(&imported);
}

/* A token's one logit is its position, plus the sum of the step's indices of tokens that are not 0. */
static dnk_imported counting_decoder(bool uses_past) {
    dnk_graph *graph = NULL;
    assert_ok(dnk_graph_create(&graph, &test_error));
    const dnk_decoder ports = dnk_decoder_begin(graph);
    const dnk_dim *fresh = dnk_symbol_dim(graph->dims, ports.new_symbol);
    const dnk_dim *past = dnk_decoder_past(graph);
    dnk_value *start = dnk_dim_scalar(graph, past);
    dnk_value *limit = dnk_dim_scalar(graph, dnk_dim_add(graph->dims, past, fresh));
    dnk_value *places = uses_past ? DNK_FOLD(graph, &dnk_op_range, NULL, NULL, start, limit, dnk_int_scalar(graph, 1))
                                  : DNK_FOLD(graph, &dnk_op_cast, NULL, &(dnk_cast_attrs){DNK_I64}, ports.positions);
    dnk_value *found = DNK_FOLD(graph, &dnk_op_non_zero, NULL, NULL, ports.tokens);
    dnk_value *x = DNK_FOLD(graph, &dnk_op_add, NULL, NULL, dnk_flatten(graph, NULL, places, 1),
                            DNK_FOLD(graph, &dnk_op_reduce_sum, NULL, NULL, found));
    x = DNK_FOLD(graph, &dnk_op_cast, NULL, &(dnk_cast_attrs){DNK_F32}, x);
    dnk_decoder_end(graph, DNK_APPLY(graph, &dnk_op_select_rows, NULL, NULL, x, ports.rows));
    return store_and_read(graph);
}

static void check_counting(const dnk_backend *backend, bool uses_past) {
    dnk_imported imported = counting_decoder(uses_past);
    dnk_program *program = NULL;
    dnk_state *states[2] = {0};
    const dnk_program_options options = {.threads = 2, .context = CONTEXT, .kv = DNK_F32};
    assert_ok(backend->compile(imported.graph, &options, &program, &test_error));
    for (size_t i = 0; i < 2; i++) assert_ok(backend->create_state(program, CONTEXT, &states[i], &test_error));

    const int32_t tokens[] = {0, 1, 0, 1};
    float logits[2] = {0};
    const dnk_segment segments[] = {
        {states[0], tokens, 4, 0, 2}, {states[0], tokens, 1, 4, 1}, {states[1], tokens, 2, 0, 1}};
    assert_ok(backend->step(program, &(dnk_step){segments, 1, logits, NULL}, &test_error));
    assert_true(logits[0] == 2 + 4 && logits[1] == 3 + 4);
    assert_ok(backend->step(program, &(dnk_step){segments + 1, 1, logits, NULL}, &test_error));
    assert_true(logits[0] == 4);
    const dnk_status status = backend->step(program, &(dnk_step){segments + 1, 2, logits, NULL}, &test_error);
    if (uses_past) {
        assert_fails(status, DNK_UNSUPPORTED, "one sequence at a time");
    } else {
        assert_true(status == DNK_OK && logits[0] == 4 + 2 && logits[1] == 1 + 2);
    }
    for (size_t i = 0; i < 2; i++) backend->destroy_state(states[i]);
    backend->destroy(program);
    dnk_imported_free(&imported);
}

TEST(back_ends_set_past_and_sizes_that_depend_on_data) {
    for (int uses_past = 0; uses_past < 2; uses_past++) {
        check_counting(&dnk_backend_reference, uses_past);
        check_counting(&dnk_backend_cpu, uses_past);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_inputs_elements_keep_their_symbols),
        cmocka_unit_test(back_ends_set_past_and_sizes_that_depend_on_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
