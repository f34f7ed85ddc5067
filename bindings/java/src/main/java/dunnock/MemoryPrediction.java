package dunnock;

/** The memory that a model with one full sequence would take. */
public final class MemoryPrediction {
    /** Otherwise a load would be refused, with {@link Status#OUT_OF_MEMORY}. */
    public final boolean fits;
    /** That a load would get. */
    public final int context;
    public final long peakBytes;
    /** Now, and within the limit. {@code Long.MAX_VALUE} if the system does not tell. */
    public final long availableBytes;
    /** A GPU's driver or ONNX Runtime adds memory that cannot be known in advance. */
    public final boolean lowerBound;
    /** Why it does not fit, or the note that a load would give. Usually empty. */
    public final String note;

    MemoryPrediction(boolean fits, int context, long peakBytes, long availableBytes, boolean lowerBound, String note) {
        this.fits = fits;
        this.context = context;
        this.peakBytes = peakBytes;
        this.availableBytes = availableBytes;
        this.lowerBound = lowerBound;
        this.note = note;
    }
}
