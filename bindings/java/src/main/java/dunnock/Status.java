package dunnock;

/** Why a call failed. The names and their order are those of {@code dnk_status}. */
public enum Status {
    /** The call was wrong. */
    INVALID_ARGUMENT,
    /** A model's files are damaged, or disagree with each other. */
    INVALID_MODEL,
    /** Valid, but this version or this machine cannot run it. */
    UNSUPPORTED,
    NOT_FOUND,
    IO_ERROR,
    OUT_OF_MEMORY,
    /** Input is past a documented limit. */
    LIMIT_EXCEEDED,
    /** The prompt does not fit the sequence. */
    CONTEXT_FULL,
    /** A {@link ProgressListener} stopped a load. A cancelled reply is no failure: see {@link Finish#CANCELLED}. */
    CANCELLED,
    /** The chat template is invalid, or it rejected these messages. */
    TEMPLATE_ERROR,
    /** A GPU, an NPU or its driver failed. */
    DEVICE_ERROR
}
