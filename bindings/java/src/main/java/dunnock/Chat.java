package dunnock;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The messages of a conversation, and its tools, for one thread at a time. Special tokens that a user or a tool spells
 * stay text.
 */
public final class Chat {
    private final List<String> messages = new ArrayList<>();
    private final Map<String, String> variables = new LinkedHashMap<>();
    /** For each message, the JSON fields that name each call with no result by then. */
    private final List<List<String>> unanswered = new ArrayList<>();
    private int callCount;

    public Chat system(String content) {
        return add("system", content, "", waiting());
    }

    public Chat user(String content) {
        return add("user", content, "", waiting());
    }

    public Chat assistant(String content) {
        return add("assistant", content, "", waiting());
    }

    /** Adds what the reply has said so far, with its reasoning and its calls. */
    public Chat assistant(Reply reply) {
        String reasoning = reply.getReasoning();
        StringBuilder fields = new StringBuilder();
        if (!reasoning.isEmpty()) fields.append(",\"reasoning_content\":").append(quote(reasoning));
        List<String> calls = new ArrayList<>();
        List<String> waiting = new ArrayList<>();
        for (ToolCall call : reply.getCalls()) {
            // Mistral's templates insist on nine letters or digits.
            String id = quote(Integer.toString(100_000_000 + callCount++));
            String name = quote(call.name);
            calls.add("{\"id\":" + id + ",\"type\":\"function\",\"function\":{\"name\":" + name +
                      ",\"arguments\":" + call.arguments + "}}");
            waiting.add(",\"tool_call_id\":" + id + ",\"name\":" + name);
        }
        if (!calls.isEmpty()) fields.append(",\"tool_calls\":").append(array(calls));
        return add("assistant", reply.getText(), fields.toString(), waiting);
    }

    /** Answers the first call of the last {@link #assistant(Reply)} that has no result yet. */
    public Chat toolResult(String content) {
        List<String> waiting = waiting();
        if (waiting.isEmpty()) throw new IllegalStateException("no call is waiting for a result");
        return add("tool", content, waiting.get(0), new ArrayList<>(waiting.subList(1, waiting.size())));
    }

    /** Adds a message that is a JSON object in OpenAI's form, such as one that the app has stored. */
    public Chat message(String json) {
        return append(Objects.requireNonNull(json), waiting());
    }

    /** Takes back the last message, such as one that was refused or got no reply. */
    public Chat removeLast() {
        if (messages.isEmpty()) throw new IllegalStateException("the chat has no message");
        messages.remove(messages.size() - 1);
        unanswered.remove(unanswered.size() - 1);
        return this;
    }

    /** Offers tools: a JSON list in OpenAI's form. */
    public Chat tools(String json) {
        return variable("tools", json);
    }

    /** Sets a variable of the chat template to a JSON value, as in {@code variable("enable_thinking", "false")}. */
    public Chat variable(String name, String json) {
        if (name.equals("messages")) throw new DunnockException(Status.INVALID_ARGUMENT, "messages is no variable");
        variables.put(quote(name), Objects.requireNonNull(json));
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

    private List<String> waiting() {
        return unanswered.isEmpty() ? Collections.emptyList() : unanswered.get(unanswered.size() - 1);
    }

    private Chat add(String role, String content, String fields, List<String> waiting) {
        return append("{\"role\":\"" + role + "\",\"content\":" + quote(content) + fields + "}", waiting);
    }

    private Chat append(String json, List<String> waiting) {
        messages.add(json);
        unanswered.add(waiting);
        return this;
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
