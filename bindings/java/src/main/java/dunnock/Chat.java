package dunnock;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The messages of a conversation, and its tools. Special tokens that a user or a tool spells stay text. */
public final class Chat {
    private final List<String> messages = new ArrayList<>();
    private final Map<String, String> variables = new LinkedHashMap<>();
    private final List<String> unanswered = new ArrayList<>();
    private int callCount;

    public Chat system(String content) {
        return add("system", content, "");
    }

    public Chat user(String content) {
        return add("user", content, "");
    }

    public Chat assistant(String content) {
        return add("assistant", content, "");
    }

    /** Adds what the reply has said so far, with its reasoning and its calls. */
    public Chat assistant(Reply reply) {
        String reasoning = reply.getReasoning();
        StringBuilder fields = new StringBuilder();
        if (!reasoning.isEmpty()) fields.append(",\"reasoning_content\":").append(quote(reasoning));
        List<String> calls = new ArrayList<>();
        unanswered.clear();
        for (ToolCall call : reply.getCalls()) {
            // Mistral's templates insist on nine letters or digits.
            String id = quote(Integer.toString(100_000_000 + callCount++));
            String name = quote(call.name);
            calls.add("{\"id\":" + id + ",\"type\":\"function\",\"function\":{\"name\":" + name +
                      ",\"arguments\":" + call.arguments + "}}");
            unanswered.add(",\"tool_call_id\":" + id + ",\"name\":" + name);
        }
        if (!calls.isEmpty()) fields.append(",\"tool_calls\":").append(array(calls));
        return add("assistant", reply.getText(), fields.toString());
    }

    /** Answers the first call of the last {@link #assistant(Reply)} that has no result yet. */
    public Chat toolResult(String content) {
        if (unanswered.isEmpty()) throw new IllegalStateException("no call is waiting for a result");
        add("tool", content, unanswered.get(0));
        unanswered.remove(0);
        return this;
    }

    /** Adds a message that is a JSON object in OpenAI's form, such as one that the app has stored. */
    public Chat message(String json) {
        messages.add(json);
        return this;
    }

    /** Offers tools: a JSON list in OpenAI's form. */
    public Chat tools(String json) {
        return variable("tools", json);
    }

    /** Sets a variable of the chat template to a JSON value, as in {@code variable("enable_thinking", "false")}. */
    public Chat variable(String name, String json) {
        if (name.equals("messages")) throw new DunnockException(Status.INVALID_ARGUMENT, "messages is no variable");
        variables.put(quote(name), json);
        return this;
    }

    /** The object of {@code messages}, {@code tools} and variables that the library is given. */
    public String toJson() {
        StringBuilder json = new StringBuilder("{\"messages\":").append(array(messages));
        for (Map.Entry<String, String> variable : variables.entrySet()) {
            json.append(',').append(variable.getKey()).append(':').append(variable.getValue());
        }
        return json.append('}').toString();
    }

    private Chat add(String role, String content, String fields) {
        return message("{\"role\":\"" + role + "\",\"content\":" + quote(content) + fields + "}");
    }

    private static String array(List<String> items) {
        StringBuilder json = new StringBuilder("[");
        for (String item : items) json.append(json.length() > 1 ? "," : "").append(item);
        return json.append(']').toString();
    }

    private static String quote(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (int i = 0; i < text.length(); i++) {
            char c = text.charAt(i);
            if (c < ' ') {
                json.append(c < 0x10 ? "\\u000" : "\\u00").append(Integer.toHexString(c));
            } else {
                json.append(c == '"' || c == '\\' ? "\\" : "").append(c);
            }
        }
        return json.append('"').toString();
    }
}
