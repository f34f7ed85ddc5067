package dunnock;

import java.util.Objects;

/** Weights and a tokenizer. Threads may share it. Opening blocks, and nothing but {@link #close} frees it. */
public final class Model implements AutoCloseable {
    private final Object lock = new Object();
    private final long handle;
    private final ModelInfo info;
    /** The caller until it closes the model, each open sequence, and each running call. */
    private int owners = 1;
    private boolean closed;

    private Model(long handle) {
        this.handle = handle;
        info = Native.describe(handle);
    }

    public static Model open(String path) {
        return open(path, new ModelOptions());
    }

    /** {@code path} is a safetensors folder, a GGUF, ONNX or .dnk file, or a folder of static graphs. */
    public static Model open(String path, ModelOptions options) {
        return new Model(Native.open(Objects.requireNonNull(path), -1, 0, 0, Objects.requireNonNull(options)));
    }

    /**
     * Opens the .dnk or GGUF file that is {@code length} bytes at {@code offset} in an open file, as an Android asset
     * is. A length of -1 reaches to the end. The descriptor stays the caller's, and may be closed at once.
     */
    public static Model open(int fd, long offset, long length, ModelOptions options) {
        return new Model(Native.open(null, fd, offset, length, Objects.requireNonNull(options)));
    }

    /** Tells what {@code open} would take, and loads nothing. A model that does not fit is no failure. */
    public static MemoryPrediction predict(String path, ModelOptions options) {
        return Native.predict(Objects.requireNonNull(path), -1, 0, 0, Objects.requireNonNull(options));
    }

    public static MemoryPrediction predict(int fd, long offset, long length, ModelOptions options) {
        return Native.predict(null, fd, offset, length, Objects.requireNonNull(options));
    }

    /** Opens the model with these options and again on the CPU, and compares the two. */
    public static Verification verify(String path, ModelOptions options) {
        return Native.verify(Objects.requireNonNull(path), Objects.requireNonNull(options));
    }

    public ModelInfo getInfo() {
        return info;
    }

    /** The tokens of the text alone. What spells a special token stays text. */
    public int[] encode(String text) {
        long model = retain();
        try {
            return Native.encode(model, Objects.requireNonNull(text), false, 0);
        } finally {
            release();
        }
    }

    /** The tokens that a reply to this chat would start from. */
    public int[] encode(Chat chat) {
        long model = retain();
        try {
            return Native.encodeChat(model, chat.toJson(), 0);
        } finally {
            release();
        }
    }

    public TokenSequence newSequence() {
        return newSequence(new SequenceOptions());
    }

    public TokenSequence newSequence(SequenceOptions options) {
        long model = retain();
        try {
            int longestPrompt = options.shifts() ? 0 : info.context;
            return new TokenSequence(this, model, Native.createSequence(model, options), longestPrompt);
        } catch (RuntimeException | Error e) {
            release();
            throw e;
        }
    }

    /** Never waits for a call. Open sequences go on working, and the memory is freed with the last of them. */
    @Override
    public void close() {
        synchronized (lock) {
            if (closed) return;
            closed = true;
        }
        release();
    }

    private long retain() {
        synchronized (lock) {
            if (closed) throw new IllegalStateException("the model is closed");
            owners++;
            return handle;
        }
    }

    void release() {
        synchronized (lock) {
            if (--owners > 0) return;
        }
        Native.closeModel(handle);
    }
}
