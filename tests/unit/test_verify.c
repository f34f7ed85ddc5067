#include "graph/print.h"
#include "graph/verify.h"
#include "support/check.h"
#include "support/probe_op.h"

/* Damages the sample graph in way number `kind`. Returns what the verifier must say, or NULL past the last way. */
static const char *damage(dnk_graph *graph, int kind) {
    dnk_node *first = graph->first;
    dnk_node *second = graph->last;
    dnk_value *x = first->inputs[0];
    dnk_value *gain = first->inputs[1];
    dnk_value *matrix = first->inputs[3];
    dnk_value *middle = first->outputs[0];
    dnk_value *y = second->outputs[0];
    const dnk_dim *rows = x->type.dims[0];
    switch (kind) {
    case 0: first->inputs[2] = y; return "read before it is made";
    case 1: second->inputs[0] = y; return "read before it is made";
    case 2: graph->input_count = 0; return "'x' is read before it is made";
    case 3: graph->last = first, first->next = NULL, graph->node_count = 1; return "output 'y': value";
    case 4: middle->replacement = first->outputs[1]; return "after being replaced";
    case 5: second->previous = NULL; return "Probe node 'second': its link to the previous node";
    case 6: second->next = first; return "Probe node 'first': its link to the previous node";
    case 7: graph->last = first; return "last node";
    case 8: graph->node_count++; return "counts 3 nodes, but has 2";
    case 9: middle->uses++; return "counts 2 uses, but has 1";
    case 10: gain->uses = 0; return "'gain' counts 0 uses, but has 1";
    case 11: middle->producer = second; return "wrong producer";
    case 12: first->outputs[1] = middle; return "made twice";
    case 13: gain->id = x->id; return "shares its id";
    case 14: y->id = graph->value_count; return "out of range";
    case 15: middle->data = gain->data; return "more than one of";
    case 16: y->type.rank = DNK_MAX_RANK + 1; return "malformed type";
    case 17: y->type.dims[1] = NULL; return "malformed type";
    case 18: gain->type.dims[0] = rows; return "does not fit its data";
    case 19: matrix->type.dims[0] = matrix->type.dims[1]; return "does not fit its data";
    case 20: second->inputs[0] = NULL; return "input 0 is missing";
    case 21: second->input_count = 0; return "input 0 is missing";
    case 22: second->output_count = 0; return "cannot have 0 outputs";
    case 23: first->outputs[1] = NULL; return "result 1 is missing";
    case 24: first->inputs[2] = matrix; return "input 2 cannot be a weight matrix";
    case 25: first->inputs[3] = gain; return "input 3 must be a weight matrix";
    case 26: y->type.dims[1] = rows; return "is F32[new, new], but its op derives F32[new, 8]";
    case 27: first->outputs[1]->type.dtype = DNK_I32; return "result 1 is I32[new, 2]";
    case 28: ((probe_attrs *)second->attrs)->width = -1; return "'second': the width is negative";
    case 29: second->attrs = NULL; return "attributes are missing";
    case 30: graph->outputs[0].value = NULL; return "output 'y': it has no value";
    case 31: dnk_graph_fail(graph, DNK_INVALID_MODEL, "an earlier failure"); return "an earlier failure";
    default: return NULL;
    }
}

TEST(each_kind_of_damage_is_named) {
    const char *words = "";
    for (int kind = 0; words; kind++) {
        dnk_graph *graph = probe_graph_sample();
        assert_ok(dnk_graph_verify(graph, &test_error));
        words = damage(graph, kind);
        if (words) assert_fails(dnk_graph_verify(graph, &test_error), DNK_INVALID_MODEL, words);
        dnk_graph_destroy(graph);
    }
}

TEST(verifying_does_not_repair_a_wrong_type) {
    dnk_graph *graph = probe_graph_sample();
    dnk_type *type = &graph->last->outputs[0]->type;
    type->dtype = DNK_F16;
    assert_fails(dnk_graph_verify(graph, &test_error), DNK_INVALID_MODEL, "derives");
    const dnk_dim_text shown = dnk_type_show(graph, type);
    assert_string_equal(shown.text, "F16[new, 8]");
    assert_ok(dnk_graph_status(graph, &test_error));
    dnk_graph_destroy(graph);
}

TEST(a_rewritten_graph_passes_once_it_is_tidy) {
    dnk_graph *graph = probe_graph_sample();
    dnk_value *old = graph->first->outputs[0];
    graph->cursor = graph->last;
    dnk_graph_replace(graph, old, DNK_APPLY(graph, &probe_op, "", &(probe_attrs){.width = 2}, graph->inputs[0].value));
    dnk_graph_tidy(graph);
    assert_ok(dnk_graph_verify(graph, &test_error));
    dnk_graph_destroy(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_damage_is_named),
        cmocka_unit_test(verifying_does_not_repair_a_wrong_type),
        cmocka_unit_test(a_rewritten_graph_passes_once_it_is_tidy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
