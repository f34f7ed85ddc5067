package dunnock;

/** Hears of the packing of weights, on the thread that opens the model. A packed model has nothing to report. */
public interface ProgressListener {
    /** Counts bytes of the source. Returning false fails the load with {@link Status#CANCELLED}. */
    boolean onProgress(long done, long total);
}
