import dunnock.*;
import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;

final class Chats extends Checks {
    static final String CITY = "{\"type\": \"object\", \"properties\": {\"city\": {\"enum\": [\"北京😀\"]}}, "
                               + "\"required\": [\"city\"], \"additionalProperties\": false}";
    static final String TOOLS = "[" + tool("weather") + ", " + tool("time") + "]";

    static String tool(String name) {
        return "{\"type\": \"function\", \"function\": {\"name\": \"" + name + "\", \"parameters\": " + CITY + "}}";
    }

    static String compact(String json) {
        return json.replaceAll("\\s", "");
    }

    static void aSecondTurnRunsOnlyItsOwnTokens() {
        try (Model model = open("emoji"); TokenSequence sequence = model.newSequence()) {
            Chat chat = new Chat().system("Be brief.").user("你好");
            Reply first = sequence.reply(chat).await();
            equal(first.getText(), "é€😀你好");
            equal(first.getPromptTokens(), model.encode(chat).length);
            Reply second = sequence.reply(chat.assistant(first).user("Again")).await();
            // The script's last piece is a token that encoding never yields.
            equal(second.getReusedTokens(), first.getPromptTokens() + 9);
        }
    }

    static void reasoningAndCallsMakeARoundTrip() {
        try (Model model = open("caller"); TokenSequence sequence = model.newSequence()) {
            Chat chat = new Chat().tools(TOOLS).user("Rain?");
            thrown(IllegalStateException.class, () -> chat.toolResult("early"));
            Reply reply = sequence.reply(chat).await();
            equal(reply.getFinish(), Finish.CALLS);
            equal(reply.getReasoning().trim() + "|" + reply.getText().trim(), "想🤔|");
            equal(reply.getCalls().size(), 2);
            ToolCall call = reply.getCalls().get(0);
            equal(call.name + compact(call.arguments) + reply.getCalls().get(1).name,
                  "weather{\"city\":\"北京😀\"}time");

            chat.assistant(reply).toolResult("wet").toolResult("noon");
            String json = chat.toJson();
            holds(json.contains("\"wet\",\"tool_call_id\":\"100000000\",\"name\":\"weather\""), json);
            holds(json.contains("\"noon\",\"tool_call_id\":\"100000001\",\"name\":\"time\""), json);
            String prompt = spell(model.encode(chat));
            holds(prompt.contains("想🤔") && prompt.contains("\"weather\", \"arguments\": {\"city\": \"北京😀\"}"),
                  prompt);

            equal(chat.removeLast().toolResult("noon").toJson(), json);
            equal(sequence.reply(chat, new ReplyOptions().singleCall(true)).await().getCalls().size(), 1);
        }
    }

    static void aRefusedMessageCanBeTakenBack() {
        try (Model model = open("emoji"); TokenSequence sequence = model.newSequence()) {
            Chat chat = new Chat().user("\ud83d");
            fails(Status.INVALID_ARGUMENT, "surrogate", sequence.reply(chat)::await);
            thrown(IllegalStateException.class, chat.removeLast()::removeLast);
            thrown(NullPointerException.class, () -> chat.message(null));
            thrown(NullPointerException.class, () -> chat.tools(null));
            equal(chat.user("Hi").toJson(), new Chat().user("Hi").toJson());
            equal(sequence.reply(chat).await().getFinish(), Finish.STOP);
        }
    }

    static void aCallCanBeForced() {
        try (Model model = open("endless_caller"); TokenSequence sequence = model.newSequence()) {
            Chat chat = new Chat().tools(TOOLS).variable("enable_thinking", "false").user("Rain?");
            Reply named = sequence.reply(chat, new ReplyOptions().maxTokens(999).toolName("time")).await();
            equal(named.getCalls().get(0).name + compact(named.getCalls().get(0).arguments),
                  "time{\"city\":\"北京😀\"}");
            equal(sequence.reply(chat, new ReplyOptions().maxTokens(999).toolRequired(true)).await().getFinish(),
                  Finish.CALLS);
            fails(Status.INVALID_ARGUMENT, "other", sequence.reply(chat, new ReplyOptions().toolName("other"))::await);
        }
    }

    static void aSchemaShapesTheText() {
        try (Model model = open("endless"); TokenSequence sequence = model.newSequence()) {
            Chat chat = new Chat().user("Where?");
            Reply reply = sequence.reply(chat, new ReplyOptions().maxTokens(999).jsonSchema(CITY)).await();
            equal(compact(reply.getText()) + reply.getFinish(), "{\"city\":\"北京😀\"}STOP");
            ReplyOptions odd = new ReplyOptions().jsonSchema("{\"unevaluatedItems\": false}");
            fails(Status.UNSUPPORTED, "unevaluatedItems", sequence.reply(chat, odd)::await);
        }
    }

    /** The text of the tiny tokenizer's byte tokens. */
    static String spell(int[] ids) {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        for (int id : ids) bytes.write(id < 10 ? '|' : id - 10);
        return new String(bytes.toByteArray(), StandardCharsets.UTF_8);
    }
}
