package dunnock;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** One generated token, and what became certain with it. The texts are whole characters, and may be empty. */
public final class Piece {
    /** -1 if the reply ended with no new token. */
    public final int token;
    public final String text;
    /** What the model thinks before it answers a {@link Chat}. */
    public final String reasoning;
    /** Those that became whole with this token. */
    public final List<ToolCall> calls;
    /** With {@link ReplyOptions#logprobs}: the model's own, before biases, constraints and temperature. */
    public final float logprob;
    final Finish finish;

    Piece(int token, String text, String reasoning, ToolCall[] calls, float logprob, int finish) {
        this.token = token;
        this.text = text;
        this.reasoning = reasoning;
        this.calls = Collections.unmodifiableList(Arrays.asList(calls));
        this.logprob = logprob;
        this.finish = Finish.values()[finish];
    }
}
