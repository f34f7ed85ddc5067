package dunnock;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * One answer. Iterating runs the model on the calling thread, a token for each piece, and a second loop goes on where
 * the first one left off. Any thread may cancel it, or ask what it has said so far. It needs no closing.
 */
public final class Reply implements Iterable<Piece> {
    final String prompt;
    final boolean isChat;
    final ReplyOptions options;
    private final TokenSequence sequence;

    private final StringBuffer text = new StringBuffer();
    private final StringBuffer reasoning = new StringBuffer();
    private final List<ToolCall> calls = new CopyOnWriteArrayList<>();
    private volatile Finish finish = Finish.NONE;
    private volatile int promptTokens;
    private volatile int reusedTokens;
    private volatile int generatedTokens;

    /** Guards the two fields after it. */
    private final Object reading = new Object();
    /** Generated, but not yet handed out. */
    private Piece ahead;
    private RuntimeException failure;

    Reply(TokenSequence sequence, String prompt, boolean isChat, ReplyOptions options) {
        this.sequence = sequence;
        this.prompt = prompt;
        this.isChat = isChat;
        this.options = options;
    }

    /** Its methods throw {@link DunnockException} if the prompt or the options are refused, or the model fails. */
    @Override
    public Iterator<Piece> iterator() {
        return new Iterator<Piece>() {
            @Override
            public boolean hasNext() {
                return peek() != null;
            }

            @Override
            public Piece next() {
                Piece piece = take();
                if (piece == null) throw new NoSuchElementException();
                return piece;
            }
        };
    }

    /** Runs the model until the reply ends. */
    public Reply await() {
        while (take() != null) continue;
        return this;
    }

    /** Returns at once. The loop ends within one chunk of the prompt or one token, with {@link Finish#CANCELLED}. */
    public void cancel() {
        sequence.cancel(this);
    }

    public String getText() {
        return text.toString();
    }

    public String getReasoning() {
        return reasoning.toString();
    }

    public List<ToolCall> getCalls() {
        return new ArrayList<>(calls);
    }

    public Finish getFinish() {
        return finish;
    }

    /** 0 until the prompt has run. */
    public int getPromptTokens() {
        return promptTokens;
    }

    /** Those of the prompt that did not have to run. */
    public int getReusedTokens() {
        return reusedTokens;
    }

    public int getGeneratedTokens() {
        return generatedTokens;
    }

    /** The library starts no reply on an empty prompt. */
    boolean hasStarted() {
        return promptTokens > 0;
    }

    void started(int total, int reused) {
        reusedTokens = reused;
        promptTokens = total;
    }

    private Piece take() {
        synchronized (reading) {
            Piece piece = peek();
            ahead = null;
            return piece;
        }
    }

    private Piece peek() {
        synchronized (reading) {
            if (failure != null) throw failure;
            if (ahead != null || finish != Finish.NONE) return ahead;
            try {
                ahead = sequence.next(this);
            } catch (RuntimeException e) {
                failure = e;
                throw e;
            }
            if (ahead == null) {
                finish = Finish.CANCELLED;
                return null;
            }
            text.append(ahead.text);
            reasoning.append(ahead.reasoning);
            calls.addAll(ahead.calls);
            if (ahead.token >= 0) generatedTokens++;
            finish = ahead.finish;
            return ahead;
        }
    }
}
