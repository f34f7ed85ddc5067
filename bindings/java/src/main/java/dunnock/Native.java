package dunnock;

import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;

/** The functions of src/main/c. They trust their handles, so the callers keep those alive and to one thread. */
final class Native {
    static {
        System.loadLibrary("dunnock_jni");
    }

    private Native() {
    }

    /** Returns null after the last. */
    static native Device device(int index);

    /** With a null path, these two read the descriptor's range. */
    static native long open(String path, int fd, long offset, long length, ModelOptions options);
    static native MemoryPrediction predict(String path, int fd, long offset, long length, ModelOptions options);

    static native Verification verify(String path, ModelOptions options);
    static native ModelInfo describe(long model);
    static native int[] encode(long model, String text, boolean isPrompt, int context);
    static native int[] encodeChat(long model, String json, int context);
    static native void closeModel(long model);

    static native long createSequence(long model, SequenceOptions options);
    static native int assign(long sequence, int[] tokens);
    static native void cancel(long sequence);
    static native void withdrawCancel(long sequence);
    static native Saved save(long sequence, String path, byte[] data);
    static native Saved restore(long sequence, String path);
    static native byte[] savedData(String path);
    static native void destroySequence(long sequence);

    /** {@code chat} may be null. */
    static native long createReply(long sequence, ReplyOptions options, String chat);
    static native Piece next(long reply);
    static native void destroyReply(long reply);

    /** JNI's own string functions speak a modified UTF-8 that has no emoji, so the C code calls these two instead. */
    private static byte[] toUtf8(String text) {
        CharBuffer input = CharBuffer.wrap(text);
        try {
            ByteBuffer output = StandardCharsets.UTF_8.newEncoder().encode(input);
            byte[] bytes = new byte[output.remaining()];
            output.get(bytes);
            return bytes;
        } catch (CharacterCodingException e) {
            String unit = Integer.toHexString(input.get());
            throw new DunnockException(Status.INVALID_ARGUMENT, "a text has half of a surrogate pair, \\u" + unit);
        }
    }

    private static String fromUtf8(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }
}
