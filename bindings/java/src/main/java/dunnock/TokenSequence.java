package dunnock;

import java.util.Objects;

/**
 * The tokens of one conversation and their KV cache. Each reply runs only the part of its prompt that the sequence does
 * not hold yet. Any thread may call any method; a new reply, {@link #restore} and {@link #close} cancel the last reply.
 */
public final class TokenSequence implements AutoCloseable {
    /** Held while the library works on the sequence. */
    private final Object work = new Object();
    /** Held briefly, and taken after {@link #work}, so that a cancel never waits for the model. */
    private final Object control = new Object();

    private final Model model;
    private final long modelHandle;
    private final long handle;
    /** In tokens, or 0 for any length. */
    private final int longestPrompt;

    /** Under {@link #control}. Every reply but the current one is cancelled. */
    private Reply current;
    private boolean closed;

    /** Under {@link #work}: the library's side of the last reply to start, or 0. */
    private long replyHandle;

    /** Takes over one ownership of the model. */
    TokenSequence(Model model, long modelHandle, long handle, int longestPrompt) {
        this.model = model;
        this.modelHandle = modelHandle;
        this.handle = handle;
        this.longestPrompt = longestPrompt;
    }

    public Reply reply(Chat chat) {
        return reply(chat, new ReplyOptions());
    }

    /** Returns at once: the model runs as the reply is read. Later changes to the arguments do not affect it. */
    public Reply reply(Chat chat, ReplyOptions options) {
        return makeCurrent(new Reply(this, chat.toJson(), true, options.copy()));
    }

    /** Continues a text as it is, with no chat template. What spells a special token becomes that token. */
    public Reply complete(String text, ReplyOptions options) {
        return makeCurrent(new Reply(this, Objects.requireNonNull(text), false, options.copy()));
    }

    /** Cancels the last reply, if it has not ended. It never affects a later one. */
    public void cancel() {
        synchronized (control) {
            if (current == null) return;
            current = null;
            Native.cancel(handle);
        }
    }

    /** Writes the sequence and up to 256 MiB of the app's own data. The file appears whole or not at all. */
    public Saved save(String path, byte[] data) {
        synchronized (work) {
            checkOpen();
            return Native.save(handle, Objects.requireNonNull(path), Objects.requireNonNull(data));
        }
    }

    /** Makes the sequence hold what was saved, from any device or weight format of the same model. */
    public Saved restore(String path) {
        Objects.requireNonNull(path);
        cancel();
        synchronized (work) {
            checkOpen();
            return Native.restore(handle, path);
        }
    }

    /** The app's data in a saved sequence. It needs no model. */
    public static byte[] savedData(String path) {
        return Native.savedData(Objects.requireNonNull(path));
    }

    /** Cancels the reply, and waits until the call that is running has stopped. */
    @Override
    public void close() {
        synchronized (control) {
            if (closed) return;
            closed = true;
            cancel();
        }
        synchronized (work) {
            destroyReply();
            Native.destroySequence(handle);
        }
        model.release();
    }

    void cancel(Reply reply) {
        synchronized (control) {
            if (current == reply) cancel();
        }
    }

    /** Runs the prompt first, if the reply has not started. Returns null if the reply is cancelled. */
    Piece next(Reply reply) {
        synchronized (work) {
            if (!isCurrent(reply)) return null;
            try {
                if (!reply.hasStarted() && !start(reply)) return null;
                Piece piece = Native.next(replyHandle);
                if (piece.finish != Finish.NONE) destroyReply();
                return piece;
            } catch (DunnockException e) {
                destroyReply();
                if (e.status == Status.CANCELLED) return null;
                throw e;
            }
        }
    }

    private boolean start(Reply reply) {
        destroyReply();
        int[] tokens = reply.isChat ? Native.encodeChat(modelHandle, reply.prompt, longestPrompt)
                                    : Native.encode(modelHandle, reply.prompt, true, longestPrompt);
        // A request that was meant for an earlier reply may be waiting. One for this reply must not be withdrawn.
        synchronized (control) {
            if (current != reply) return false;
            Native.withdrawCancel(handle);
        }
        int reused = Native.assign(handle, tokens);
        replyHandle = Native.createReply(handle, reply.options, reply.isChat ? reply.prompt : null);
        reply.started(tokens.length, reused);
        return true;
    }

    private void destroyReply() {
        Native.destroyReply(replyHandle);
        replyHandle = 0;
    }

    private Reply makeCurrent(Reply reply) {
        synchronized (control) {
            checkOpen();
            cancel();
            current = reply;
            return reply;
        }
    }

    private boolean isCurrent(Reply reply) {
        synchronized (control) {
            return current == reply;
        }
    }

    private void checkOpen() {
        synchronized (control) {
            if (closed) throw new IllegalStateException("the sequence is closed");
        }
    }
}
