package dunnock;

/** A call that the model asks the app to make. */
public final class ToolCall {
    public final String name;
    /** A JSON object, as text. */
    public final String arguments;

    ToolCall(String name, String arguments) {
        this.name = name;
        this.arguments = arguments;
    }
}
