package dunnock;

/** Why a reply ended. All but the last are those of {@code dnk_finish}, in its order. */
public enum Finish {
    /** It has not ended. */
    NONE,
    /** An end-of-turn token or a stop string. */
    STOP,
    /** It has {@link ReplyOptions#maxTokens} tokens. */
    LENGTH,
    /** The context is full, and the sequence does not shift. */
    CONTEXT,
    /** The turn ended, and the reply has called tools. */
    CALLS,
    CANCELLED
}
