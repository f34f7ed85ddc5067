package dunnock;

/** A failure that the library reported. The message names the cause. */
public final class DunnockException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public final Status status;

    DunnockException(Status status, String message) {
        super(message);
        this.status = status;
    }

    /** {@code code} is a {@code dnk_status} other than 0. */
    DunnockException(int code, String message) {
        this(Status.values()[code - 1], message);
    }
}
