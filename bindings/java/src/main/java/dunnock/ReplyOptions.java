package dunnock;

import java.util.Arrays;
import java.util.Objects;

/** How to sample and when to stop. By default, the likeliest token each time until the turn ends. */
public final class ReplyOptions implements Cloneable {
    private int maxTokens;
    private float temperature;
    private int topK;
    private float topP;
    private float minP;
    private long seed;
    private float presencePenalty;
    private float frequencyPenalty;
    private boolean logprobs;
    private boolean lookup;
    private String jsonSchema;
    private String toolName;
    private boolean toolRequired;
    private boolean singleCall;
    private String[] stop = {};
    private int[] biasTokens = {};
    private float[] biasValues = {};

    public ReplyOptions maxTokens(int value) {
        maxTokens = value;
        return this;
    }

    /** 0 takes the likeliest token. Top-k, top-p and min-p apply after it, in that order. */
    public ReplyOptions temperature(float value) {
        temperature = value;
        return this;
    }

    public ReplyOptions topK(int value) {
        topK = value;
        return this;
    }

    public ReplyOptions topP(float value) {
        topP = value;
        return this;
    }

    public ReplyOptions minP(float value) {
        minP = value;
        return this;
    }

    /** The same seed and prompt give the same reply, so pass a new one for variety. */
    public ReplyOptions seed(long value) {
        seed = value;
        return this;
    }

    /** Taken once from the logit of each token that the reply has used. */
    public ReplyOptions presencePenalty(float value) {
        presencePenalty = value;
        return this;
    }

    /** Taken from it for every use. */
    public ReplyOptions frequencyPenalty(float value) {
        frequencyPenalty = value;
        return this;
    }

    /** Fills {@link Piece#logprob}. */
    public ReplyOptions logprobs(boolean value) {
        logprobs = value;
        return this;
    }

    /** Guesses that the text repeats an earlier part of itself. It changes only the speed. */
    public ReplyOptions lookup(boolean value) {
        lookup = value;
        return this;
    }

    /** The text is JSON that satisfies this schema, unless it is cut short. {@code {"type": "object"}} is JSON mode. */
    public ReplyOptions jsonSchema(String value) {
        jsonSchema = value;
        return this;
    }

    /** The reply is one call of this tool of the chat, with arguments that satisfy its parameters. */
    public ReplyOptions toolName(String value) {
        toolName = value;
        return this;
    }

    /** Likewise, of the tool that the model chooses. */
    public ReplyOptions toolRequired(boolean value) {
        toolRequired = value;
        return this;
    }

    /** The reply ends with its first call. */
    public ReplyOptions singleCall(boolean value) {
        singleCall = value;
        return this;
    }

    /** The reply ends before the first of these: at most 64, each 1 to 1024 bytes of UTF-8. */
    public ReplyOptions stop(String... texts) {
        for (String text : texts) Objects.requireNonNull(text, "a stop string is null");
        stop = texts.clone();
        return this;
    }

    /** Adds to the logit of a token from {@link Model#encode}. Negative infinity bans it. */
    public ReplyOptions bias(int token, float value) {
        biasTokens = Arrays.copyOf(biasTokens, biasTokens.length + 1);
        biasValues = Arrays.copyOf(biasValues, biasValues.length + 1);
        biasTokens[biasTokens.length - 1] = token;
        biasValues[biasValues.length - 1] = value;
        return this;
    }

    /** The copy can share the arrays, since they are only ever replaced. */
    ReplyOptions copy() {
        try {
            return (ReplyOptions)clone();
        } catch (CloneNotSupportedException e) {
            throw new AssertionError(e);
        }
    }
}
