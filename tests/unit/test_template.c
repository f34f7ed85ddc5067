/* Errors and limits of the template engine. The Python tests compare its renderings with Jinja2's. */
#include <pthread.h>

#include "base/size.h"
#include "support/check.h"
#include "template/machine.h"
#include "template/template.h"

static dnk_buffer output;

static dnk_status render_with(dnk_str source, const json_t *variables) {
    dnk_buffer_free(&output);
    dnk_template *compiled = NULL;
    dnk_status status = dnk_template_compile(source, &compiled, &test_error);
    if (status == DNK_OK) status = dnk_template_render(compiled, variables, &output, &test_error);
    dnk_template_destroy(compiled);
    return status;
}

static dnk_status render(const char *source) {
    json_t *variables = json_object();
    const dnk_status status = render_with(dnk_str_of(source), variables);
    json_decref(variables);
    return status;
}

/* Renders start, `count` openings, middle, `count` closings and end. */
static dnk_status render_nested(const char *start, const char *opening, const char *middle, const char *closing,
                                const char *end, size_t count) {
    dnk_buffer source = {0};
    dnk_buffer_printf(&source, "%s", start);
    for (size_t i = 0; i < count; i++) dnk_buffer_append(&source, opening, strlen(opening));
    dnk_buffer_printf(&source, "%s", middle);
    for (size_t i = 0; i < count; i++) dnk_buffer_append(&source, closing, strlen(closing));
    require(dnk_buffer_printf(&source, "%s", end));
    const dnk_status status = render(source.data);
    dnk_buffer_free(&source);
    return status;
}

TEST(appends_and_leaves_the_output_alone_on_failure) {
    dnk_template *compiled = NULL;
    char source[] = "<{{ 6 // n }}>";
    assert_ok(dnk_template_compile(dnk_str_of(source), &compiled, &test_error));
    memset(source, 0, sizeof source);
    dnk_buffer text = {0};
    for (int n = 2; n >= 0; n--) {
        json_t *variables = json_pack("{s:i}", "n", n);
        assert_int_equal(dnk_template_render(compiled, variables, &text, NULL), n ? DNK_OK : DNK_TEMPLATE_ERROR);
        json_decref(variables);
    }
    assert_string_equal(text.data, "<3><6>");
    assert_fails(dnk_template_render(compiled, json_null(), &text, &test_error), DNK_INVALID_ARGUMENT, "an object");
    dnk_buffer_free(&text);
    dnk_template_destroy(compiled);
}

/* R51: what cannot be rendered is named, with its place. */
TEST(errors_give_a_name_a_line_and_a_column) {
    static const char *const cases[][2] = {
        {"a\r\né {{ x | shout }}", "line 2, column 10: no filter named 'shout'"},
        {"{% if true %}\n{{ x is loud }}{% endif %}", "line 2, column 9: no test named 'loud'"},
        {"{{ 'a' | urlize }}", "line 1, column 10: 'urlize' is not supported"},
        {"{{ 'a'.encode() }}", "line 1, column 8: 'encode' is not supported"},
        {"{{ (1).bit_length }}", "line 1, column 8: the attribute 'bit_length'"},
        {"\n\n{% include 'a' %}", "line 3, column 4: the tag 'include'"},
        {"{% for a in b %}", "line 1, column 17: expected 'endfor', but the template ends"},
        {"{{ a b }}", "line 1, column 6: expected '}}', not 'b'"},
        {"{{ a.b }}", "line 1, column 6: 'a' is undefined"},
        {"{{ {}.a + 1 }}", "line 1, column 9: 'dict object' has no attribute 'a'"},
        {"{% macro f() %}\n{{ 'a' + 1 }}{% endmacro %}{{ f() }}", "line 2, column 8: cannot apply + to str and int"},
        {"{{ [].append(1) }}", "'append' is unsafe"},
        {"{{ [] | select }}", "printing a generator is not supported"},
        {"{{ 2 ** 64 }}", "more than 64 bits"},
        {"{{ 99999999999999999999 }}", "more than 64 bits"},
        {"{{ '\\ud800' }}", "surrogate"},
        {"ab\xFF", "line 1, column 3: the template is not valid UTF-8"},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) assert_fails(render(cases[i][0]), DNK_TEMPLATE_ERROR, cases[i][1]);
}

/* R52: a template's own check reaches the user in the template's words. */
TEST(raise_exception_gives_only_its_message) {
    assert_int_equal(render("a{{ raise_exception('System message ' ~ 2 ~ ' is late') }}"), DNK_TEMPLATE_ERROR);
    assert_string_equal(test_error.message, "System message 2 is late");
}

TEST(the_source_has_limits) {
    assert_ok(render_nested("", "a", "", "", "", 1 << 20));
    assert_fails(render_nested("", "a", "b", "", "", 1 << 20), DNK_LIMIT_EXCEEDED, "1 MiB");
    assert_ok(render_nested("", "{% if 1 %}", "a", "{% endif %}", "", 64));
    assert_fails(render_nested("", "{% if 1 %}", "a", "{% endif %}", "", 65), DNK_LIMIT_EXCEEDED, "nesting");
    assert_ok(render_nested("{% if 0 %}", "{% elif 0 %}", "{% else %}{{ 1", " ~ 1", " }}{% endif %}", 5000));
    assert_int_equal(output.size, 5001);
}

static void check_depth_limits(void) {
    static const char *const shapes[][2] = {{"(", ")"},   {"[", "]"},     {"-", ""},           {"not ", ""},
                                            {"", " + 1"}, {"", " | abs"}, {"0 if 0 else ", ""}};
    for (size_t i = 0; i < DNK_COUNT_OF(shapes); i++) {
        assert_ok(render_nested("{{ ", shapes[i][0], "1", shapes[i][1], " }}", 250));
        assert_fails(render_nested("{{ ", shapes[i][0], "1", shapes[i][1], " }}", 257), DNK_LIMIT_EXCEEDED, "tree");
        assert_fails(render_nested("{{ ", shapes[i][0], "1", shapes[i][1], " }}", 50000), DNK_LIMIT_EXCEEDED, "tree");
    }
    assert_ok(render_nested("{{ ", "", "1", " + 1", " }}", 254)); /* With the first 1 and the tag. */
    assert_fails(render_nested("{{ ", "", "1", " + 1", " }}", 255), DNK_LIMIT_EXCEEDED, "tree");
    assert_fails(render_nested("{% set ", "(", "a", ")", " = 1 %}", 50000), DNK_LIMIT_EXCEEDED, "tree");

    const char *countdown = "{% macro f(n) %}{% if n > 1 %}{{ f(n - 1) }}{% endif %}.{% endmacro %}{{ f(127";
    assert_ok(render_nested(countdown, " + 1", "", "", ") }}", 1));
    assert_int_equal(output.size, 128);
    assert_fails(render_nested(countdown, " + 1", "", "", ") }}", 2), DNK_LIMIT_EXCEEDED, "depth of macro calls");
    assert_fails(render("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}"), DNK_LIMIT_EXCEEDED, "macro calls");
    assert_fails(render_nested("{% macro f() %}{{ ", "[", "f()", "]", " }}{% endmacro %}{{ f() }}", 240),
                 DNK_LIMIT_EXCEEDED, "stack");

    static const char *const deep_values[][2] = {
        {"[ns.v]", "ns.v"},
        {"[ns.v]", "ns.v | tojson"},
        {"{1: ns.v}", "ns.v"},
        {"[ns.v]", "ns.v == ns.v[0]"},
        {"[ns.v]", "ns.v < ns.v[0]"},
        {"(ns.v,)", "{ns.v: 1}"},
        {"ns.v | select", "ns.v | list"},
        {"ns", "ns"},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(deep_values); i++) {
        assert_fails(render_nested("{% set ns = namespace(v=[]) %}{% for i in range(30000) %}{% set ns.v = ",
                                   deep_values[i][0], " %}{% endfor %}{{ ", deep_values[i][1], " }}", 1),
                     DNK_LIMIT_EXCEEDED, "stack");
    }
}

static void *run_depth_checks(void *finished) {
    check_depth_limits();
    return finished;
}

#ifdef __SANITIZE_THREAD__
enum { STACK_BYTES = 2 << 20 }; /* Its own state for a thread takes most of a MiB of the stack. */
#else
enum { STACK_BYTES = 1 << 20 };
#endif

TEST(depth_has_limits_that_fit_the_stack_of_a_phone_thread) {
    check_depth_limits(); /* First here, where cmocka can report a failure. */
    pthread_attr_t attributes;
    pthread_t thread;
    void *finished = NULL;
    require(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0);
    require(pthread_create(&thread, &attributes, run_depth_checks, &output) == 0 &&
            pthread_join(thread, &finished) == 0);
    pthread_attr_destroy(&attributes);
    assert_ptr_equal(finished, &output);
}

TEST(work_output_and_memory_have_limits) {
    static const char *const cases[][2] = {
        {"{% set s = 'a' * 1000000 %}{% for i in range(99999) %}{{ 'b' in s }}{% endfor %}", "50000000 steps"},
        {"{% set r = range(99999) %}{% for i in r %}{{ r.count(-1) }}{% endfor %}", "50000000 steps"},
        {"{% set s = 'a' * 1000000 %}{% for i in range(68) %}{{ s }}{% endfor %}", "output"},
        {"{{ 'a' * 9000000000000000000 }}", "output"},
        {"{{ 'a'.center(9000000000000000000) }}", "output"},
        {"{% set ns = namespace(s='ab') %}{% for i in range(99) %}{% set ns.s = ns.s + ns.s %}{% endfor %}", "64 MiB"},
        {"{{ [1] * 9000000000000000000 }}", "memory"},
        {"{{ range(100001) }}", "100000 items"},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) assert_fails(render(cases[i][0]), DNK_LIMIT_EXCEEDED, cases[i][1]);

    assert_ok(render("{{ 'a' * 67108864 }}"));
    assert_int_equal(output.size, 64 << 20);
    assert_fails(render("{{ 'a' * 67108864 }}b"), DNK_LIMIT_EXCEEDED, "output exceeds the template limit of 64 MiB");
}

static void spend_steps(machine *m, void *count) {
    spend(m, *(const size_t *)count - 1);
    spend(m, 1);
}

TEST(the_last_step_is_allowed_and_the_next_is_not) {
    assert_ok(dnk_tpl_run(dnk_str_of(""), spend_steps, &(size_t){50000000}, NULL, &test_error));
    assert_fails(dnk_tpl_run(dnk_str_of(""), spend_steps, &(size_t){50000001}, NULL, &test_error), DNK_LIMIT_EXCEEDED,
                 "50000000 steps");
    /* A round takes a little over 300,000 steps. */
    const char *counting = "{% set r = range(100000) %}{% for i in range(165";
    assert_ok(render_nested(counting, " + 1", "", "", ") %}{{ r.count(-1) }}{% endfor %}", 1));
    assert_fails(render_nested(counting, " + 1", "", "", ") %}{{ r.count(-1) }}{% endfor %}", 2), DNK_LIMIT_EXCEEDED,
                 "steps");
}

/* Copying the text or the list in each round would spend the budget of steps many times over. */
TEST(accumulating_a_long_conversation_takes_linear_work) {
    enum { MESSAGES = 50000, LENGTH = 200 };
    json_t *variables = json_pack("{s:[]}", "messages");
    for (int i = 0; i < MESSAGES; i++) {
        json_array_append_new(json_object_get(variables, "messages"),
                              json_pack("{s:o}", "content", json_sprintf("%0*d", LENGTH, i)));
    }
    assert_ok(
        render_with(dnk_str_of("{% set ns = namespace(text='', seen=[]) %}{% for m in messages %}"
                               "{% set ns.text = ns.text + '<' + messages[loop.index0:][0].content ~ '>' %}"
                               "{% set ns.seen = ns.seen + [m] %}{% endfor %}{{ ns.text }}{{ ns.seen | length }}"),
                    variables));
    assert_int_equal(output.size, MESSAGES * (LENGTH + 2) + 5);
    assert_string_equal(output.data + output.size - 11, "49999>50000");
    json_decref(variables);
}

/* The rounds allocate more than twice the memory budget between them. */
TEST(a_loop_frees_what_its_rounds_left_behind) {
    assert_ok(render("{% set ns = namespace(s='a' * 1000000) %}{% for i in range(600) %}{% for j in [1] %}"
                     "{% set ns.s = i ~ ns.s[3:] %}{% endfor %}{% endfor %}{{ ns.s[:3] }}"));
    assert_string_equal(output.data, "599");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(appends_and_leaves_the_output_alone_on_failure),
        cmocka_unit_test(errors_give_a_name_a_line_and_a_column),
        cmocka_unit_test(raise_exception_gives_only_its_message),
        cmocka_unit_test(the_source_has_limits),
        cmocka_unit_test(depth_has_limits_that_fit_the_stack_of_a_phone_thread),
        cmocka_unit_test(work_output_and_memory_have_limits),
        cmocka_unit_test(the_last_step_is_allowed_and_the_next_is_not),
        cmocka_unit_test(accumulating_a_long_conversation_takes_linear_work),
        cmocka_unit_test(a_loop_frees_what_its_rounds_left_behind),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    dnk_buffer_free(&output);
    return failures;
}
