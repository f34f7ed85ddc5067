#include <locale.h>

#include "graph/print.h"
#include "support/check.h"
#include "support/probe_op.h"

static void assert_sample_prints_in_full(void) {
    dnk_graph *graph = probe_graph_sample();
    graph->first->inputs[3]->packing.format = &(dnk_format){.name = "q4"};
    dnk_buffer text = {0};
    dnk_graph_print(graph, &text);
    assert_string_equal(text.data, "input x = %0: F32[new, 4]\n"
                                   "output y = %5: F32[new, 8]\n"
                                   "slot 0: 3 heads of 64\n"
                                   "%3: F32[new, 2], %4: F32[new, 2] = "
                                   "Probe(%0, gain: F32[4], -, \"layer.weights\": F32[2, 4] as q4) "
                                   "{width=2, scale=0.125, axes=[0, -1], mode=\"two\\x0alines\"}  # first\n"
                                   "%5: F32[new, 8] = Probe(%3, %4) {width=8, scale=1.0000001}  # second\n");
    dnk_buffer_free(&text);
    dnk_graph_destroy(graph);
}

TEST(each_node_takes_one_line) {
    assert_sample_prints_in_full();
}

TEST(a_decimal_comma_changes_nothing) {
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8")) {
        print_message("the locale de_DE.UTF-8 is not installed\n");
        skip();
    }
    assert_sample_prints_in_full();
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_NUMERIC, "C");
}

TEST(long_lists_are_cut) {
    static const int64_t axes[1000] = {0};
    dnk_graph *graph = probe_graph_create();
    DNK_APPLY(graph, &probe_op, "", &(probe_attrs){.axes = ((dnk_ints){axes, 1000})}, graph->inputs[0].value);
    dnk_buffer text = {0};
    dnk_graph_print(graph, &text);
    require(text.data && text.size < 200);
    assert_non_null(strstr(text.data, "0, 0, ... 1000 in all]}\n"));
    dnk_buffer_free(&text);
    dnk_graph_destroy(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_node_takes_one_line),
        cmocka_unit_test(a_decimal_comma_changes_nothing),
        cmocka_unit_test(long_lists_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
