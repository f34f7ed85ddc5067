/* Reasoning and tool calls through the public API, from scripted models. */
#include <jansson.h>

#include "base/buffer.h"
#include "base/size.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/scripted_model.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

#define TURNS "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}</s>{% endfor %}<|assistant|>"
#define HERMES "{% if tools %}{{ tools | tojson }} Use <tool_call>.{% endif %}{# <think> #}" TURNS
#define ASK "{\"messages\": [{\"role\": \"user\", \"content\": \"?\"}]"

static const char PLAIN[] = ASK "}";
static const char WITH_TOOLS[] = ASK
    ", \"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"add\", \"parameters\": {\"type\": \"object\","
    "\"properties\": {\"a\": {\"const\": 7}}, \"required\": [\"a\"], \"additionalProperties\": false}}}]}";

static dnk_sequence *scripted(const char *const *pieces) {
    dnk_path folder = scripted_model_create((tiny_tokenizer){.pieces = pieces});
    dnk_model *model = judge_open(&folder, (dnk_model_options){.device = "cpu", .threads = 1});
    dnk_sequence *sequence = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    dnk_model_close(model);
    folder_remove(&folder);
    assert_ok(dnk_sequence_append(sequence, (int32_t[]){TINY_BOS}, 1, &test_error));
    return sequence;
}

static dnk_status begin(dnk_sequence *sequence, const char *source, const char *json, dnk_reply_options options,
                        dnk_reply **out) {
    const dnk_chat chat = {.struct_size = sizeof chat, .json = json, .template_source = source, .fit_tools = true};
    options.struct_size = sizeof options;
    options.chat = json ? &chat : NULL;
    if (!options.max_tokens) options.max_tokens = 200;
    return dnk_reply_create(sequence, &options, out, &test_error);
}

/* Each piece is written as ~reasoning, text and @name(arguments), then `bar`. */
static void expect_joined(const char *const *script, const char *source, const char *json, dnk_reply_options options,
                          const char *bar, const char *expected, dnk_finish finish) {
    dnk_sequence *sequence = scripted(script);
    dnk_reply *reply = NULL;
    assert_ok(begin(sequence, source, json, options, &reply));
    dnk_buffer joined = {0};
    dnk_piece piece = {.struct_size = sizeof piece};
    while (!piece.finish) {
        assert_ok(dnk_reply_next(reply, &piece, &test_error));
        require(strlen(piece.text) == piece.size && strlen(piece.reasoning) == piece.reasoning_size);
        dnk_buffer_printf(&joined, "%s%s%s", piece.reasoning_size ? "~" : "", piece.reasoning, piece.text);
        for (size_t i = 0; i < piece.call_count; i++) {
            dnk_buffer_printf(&joined, "@%s(%s)", piece.calls[i].name, piece.calls[i].arguments);
        }
        dnk_buffer_printf(&joined, "%s", bar);
    }
    assert_string_equal(joined.data, expected);
    assert_int_equal(piece.finish, finish);
    assert_ok(dnk_reply_next(reply, &piece, &test_error));
    assert_true(piece.token == -1 && !piece.size && !piece.reasoning_size && !piece.call_count);
    assert_int_equal(piece.finish, finish);
    dnk_buffer_free(&joined);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

static void expect(const char *const *script, const char *json, dnk_reply_options options, const char *expected,
                   dnk_finish finish) {
    expect_joined(script, HERMES, json, options, "|", expected, finish);
}

static const dnk_reply_options FREE = {0};
static const char CALL[] = "\n{\"name\": \"add\", \"arguments\": {\"a\": 1.50}}\n";

TEST(reasoning_text_and_calls_come_apart_as_soon_as_they_are_certain) {
    expect(LIST("<think>", "\nHm.\n", "</think>", "\n\nSure.\n", "<tool_call>", CALL, "</tool_call>", "</s>"),
           WITH_TOOLS, FREE, "|~Hm.||Sure.|||@add({\"a\": 1.50})||", DNK_FINISH_CALLS);
    expect(LIST("a <tool", "s> b", "</s>"), WITH_TOOLS, FREE, "a |<tools> b||", DNK_FINISH_STOP);
}

TEST(r57_untagged_json_is_text) {
    expect(LIST("{\"name\": \"add\", \"arguments\": {}}", "</s>"), WITH_TOOLS, FREE,
           "{\"name\": \"add\", \"arguments\": {}}||", DNK_FINISH_STOP);
}

TEST(a_call_that_the_limit_cuts_off_is_text) {
    expect(LIST("<tool_call>", "{\"name\"", "</s>"), WITH_TOOLS, (dnk_reply_options){.max_tokens = 2},
           "|<tool_call>{\"name\"|", DNK_FINISH_LENGTH);
}

TEST(a_single_call_ends_the_reply) {
    expect(LIST("<tool_call>", CALL, "</tool_call>"), WITH_TOOLS, (dnk_reply_options){.single_call = true},
           "||@add({\"a\": 1.50})|", DNK_FINISH_CALLS);
}

TEST(stop_strings_apply_to_the_text_alone) {
    expect(LIST("<think>a</think>", "<tool_call>", CALL, "</tool_call>", "beat"), WITH_TOOLS,
           (dnk_reply_options){.stop = LIST("a"), .stop_count = 1}, "~a|||@add({\"a\": 1.50})|be|", DNK_FINISH_CALLS);
}

#define WITH_SIGN(sign) "{{ tools }}{# " sign " #}" TURNS

TEST(a_forced_call_is_valid_in_every_format_though_the_model_prefers_prose) {
    static const char *const sources[] = {WITH_SIGN("<tool_call>"),           WITH_SIGN("<tool_call><parameter="),
                                          WITH_SIGN("<tool_call><arg_key>"),  WITH_SIGN("[TOOL_CALLS][ARGS]"),
                                          WITH_SIGN("[TOOL_CALLS]"),          WITH_SIGN("\"parameters\": dictionary"),
                                          WITH_SIGN("# 可用工具 metadata"),   WITH_SIGN("<|/tool|>"),
                                          WITH_SIGN("<｜tool▁sep｜> ```json")};
    dnk_sequence *sequence = scripted(LIST("Hello", "</s>"));
    for (size_t i = 0; i < 4 * DNK_COUNT_OF(sources); i++) {
        const dnk_reply_options options = {
            .tool_name = i % 2 ? "add" : NULL, .tool_required = i % 2 == 0, .temperature = 1, .seed = i};
        dnk_reply *reply = NULL;
        assert_ok(dnk_sequence_rewind(sequence, 1, &test_error));
        assert_ok(begin(sequence, sources[i / 4], WITH_TOOLS, options, &reply));
        dnk_piece piece = {.struct_size = sizeof piece};
        while (!piece.finish) {
            assert_ok(dnk_reply_next(reply, &piece, &test_error));
            assert_string_equal(piece.text, "");
        }
        require(piece.finish == DNK_FINISH_CALLS && piece.call_count == 1);
        assert_string_equal(piece.calls[0].name, "add");
        json_t *arguments = json_loads(piece.calls[0].arguments, 0, NULL);
        assert_true(json_object_size(arguments) == 1 && json_number_value(json_object_get(arguments, "a")) == 7);
        json_decref(arguments);
        dnk_reply_destroy(reply);
    }
    dnk_sequence_destroy(sequence);
}

static const char CALL_OF_7[] = "<tool_call>\n{\"name\": \"add\", \"arguments\": {\"a\": 7}}\n</tool_call>";

#define TOOL(parameters) ASK ", \"tools\": [{\"name\": \"add\", \"parameters\": " parameters "}]}"

TEST(forced_arguments_are_an_object_whatever_the_schema_leaves_out) {
    static const char *const chats[] = {TOOL("null"), TOOL("{}"),
                                        TOOL("{\"$ref\": \"#/$defs/a\", \"$defs\": {\"a\": {\"type\": \"object\"}}}")};
    /* The model would go on with a list, and the bias makes its second choice an object. */
    const dnk_token_value biases[] = {{TINY_FIRST_BYTE + '{', 1}};
    const char *const *script =
        LIST("<tool_call>\n{\"name\": \"add\", \"arguments\": ", "[]}\n</tool_call>", "{", "}}\n</tool_call>");
    const dnk_reply_options options = {.tool_required = true, .biases = biases, .bias_count = 1};
    for (size_t i = 0; i < DNK_COUNT_OF(chats); i++) expect(script, chats[i], options, "||@add({})|", DNK_FINISH_CALLS);

    dnk_sequence *sequence = scripted(script);
    dnk_reply *reply = NULL;
    assert_fails(begin(sequence, HERMES, TOOL("{\"type\": \"array\"}"), options, &reply), DNK_INVALID_ARGUMENT,
                 "object");
    assert_fails(begin(sequence, HERMES, TOOL("{\"dependentSchemas\": {\"a\": false}}"), options, &reply),
                 DNK_UNSUPPORTED, "the tool 'add'");
    dnk_sequence_destroy(sequence);
}

TEST(a_constraint_waits_for_the_reasoning) {
    const dnk_reply_options forced = {.tool_name = "add"};
    expect(LIST("<think>", "Hm", "</think>", "\n\n", CALL_OF_7), WITH_TOOLS, forced, "|~Hm|||@add({\"a\": 7})|",
           DNK_FINISH_CALLS);
    const dnk_reply_options schema = {.json_schema = "{\"const\": [true]}"};
    expect(LIST("<think>", "Hm", "</think>", "\n\n", "[true]", "</s>"), PLAIN, schema, "|~Hm|||[true]||",
           DNK_FINISH_STOP);
    expect_joined(LIST("Hm", "</think>", "[true]", "</s>"), TURNS "<think>\n", PLAIN, schema, "|", "~Hm||[true]||",
                  DNK_FINISH_STOP);
    expect_joined(LIST("<think>", "[true]", "</s>"), TURNS "<think></think>", PLAIN,
                  (dnk_reply_options){.json_schema = "{\"const\": 5}",
                                      .max_tokens = 1,
                                      .biases = &(dnk_token_value){TINY_FIRST_BYTE + '5', 1},
                                      .bias_count = 1},
                  "|", "5|", DNK_FINISH_LENGTH);
}

TEST(with_tools_and_a_schema_the_reply_is_a_call_or_the_json) {
    const dnk_reply_options schema = {.json_schema = "{\"type\": \"string\"}"};
    expect(LIST(CALL_OF_7), WITH_TOOLS, schema, "@add({\"a\": 7})|", DNK_FINISH_CALLS);
    expect_joined(LIST("\"[TOOL_CALLS]add[ARGS]{}\"", "</s>"), WITH_SIGN("[TOOL_CALLS][ARGS]"), WITH_TOOLS, schema, "|",
                  "\"[TOOL_CALLS]add[ARGS]{}\"||", DNK_FINISH_STOP);
}

TEST(a_special_token_is_kept_only_as_a_marker) {
    const char *const *script = LIST("\nHi", "<|spare|>", "<|assistant|>", "add\n{}", "</s>");
    const char *source = WITH_SIGN("# 可用工具 metadata");
    expect_joined(script, source, WITH_TOOLS, FREE, "|", "Hi|||@add({})||", DNK_FINISH_CALLS);
    expect_joined(script, source, PLAIN, FREE, "|", "Hi|||add\n{}||", DNK_FINISH_STOP);
}

TEST(tools_that_cannot_work_are_refused) {
    dnk_sequence *sequence = scripted(LIST("</s>"));
    dnk_reply *reply = NULL;
    assert_fails(begin(sequence, NULL, WITH_TOOLS, FREE, &reply), DNK_UNSUPPORTED, "does not show tools");
    assert_fails(begin(sequence, "{{ tools }}", WITH_TOOLS, FREE, &reply), DNK_UNSUPPORTED, "format");
    assert_fails(begin(sequence, HERMES, ASK ", \"tools\": [{}]}", FREE, &reply), DNK_INVALID_ARGUMENT, "needs a name");
    const dnk_reply_options named = {.tool_name = "sub"};
    assert_fails(begin(sequence, HERMES, NULL, named, &reply), DNK_INVALID_ARGUMENT, "need a chat");
    assert_fails(begin(sequence, HERMES, PLAIN, named, &reply), DNK_INVALID_ARGUMENT, "has no tools");
    assert_fails(begin(sequence, HERMES, WITH_TOOLS, named, &reply), DNK_INVALID_ARGUMENT, "no tool named 'sub'");
    const dnk_reply_options both = {.tool_required = true, .json_schema = "{}"};
    assert_fails(begin(sequence, HERMES, WITH_TOOLS, both, &reply), DNK_INVALID_ARGUMENT, "no text for json_schema");
    assert_null(reply);
    dnk_sequence_destroy(sequence);
}

TEST(tools_need_fitting_which_an_older_struct_never_asks_for) {
    dnk_sequence *sequence = scripted(LIST("</s>"));
    dnk_chat chat;
    memset(&chat, 1, sizeof chat); /* Its padding too. */
    chat.struct_size = offsetof(dnk_chat, template_source) + sizeof chat.template_source;
    chat.messages = NULL;
    chat.message_count = 0;
    chat.json = WITH_TOOLS;
    chat.template_source = HERMES;
    const dnk_reply_options options = {.struct_size = sizeof options, .chat = &chat};
    dnk_reply *reply = NULL;
    assert_fails(dnk_reply_create(sequence, &options, &reply, &test_error), DNK_INVALID_ARGUMENT, "fit_tools");
    chat.json = PLAIN;
    assert_ok(dnk_reply_create(sequence, &options, &reply, &test_error));
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reasoning_text_and_calls_come_apart_as_soon_as_they_are_certain),
        cmocka_unit_test(r57_untagged_json_is_text),
        cmocka_unit_test(a_call_that_the_limit_cuts_off_is_text),
        cmocka_unit_test(a_single_call_ends_the_reply),
        cmocka_unit_test(stop_strings_apply_to_the_text_alone),
        cmocka_unit_test(a_forced_call_is_valid_in_every_format_though_the_model_prefers_prose),
        cmocka_unit_test(forced_arguments_are_an_object_whatever_the_schema_leaves_out),
        cmocka_unit_test(a_constraint_waits_for_the_reasoning),
        cmocka_unit_test(with_tools_and_a_schema_the_reply_is_a_call_or_the_json),
        cmocka_unit_test(a_special_token_is_kept_only_as_a_marker),
        cmocka_unit_test(tools_that_cannot_work_are_refused),
        cmocka_unit_test(tools_need_fitting_which_an_older_struct_never_asks_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
