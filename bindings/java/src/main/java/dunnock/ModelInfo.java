package dunnock;

/** What was loaded and where it runs, with every "auto" resolved. */
public final class ModelInfo {
    public final String architecture;
    /** The kind, then what really runs: "cpu: AMD EPYC, avx2". */
    public final String device;
    public final String weights;
    public final String kv;
    /** Lines that a user should see, such as why a device was passed over. Usually empty. */
    public final String notes;
    public final int context;
    public final int threads;
    public final long parameters;
    public final long weightBytes;

    ModelInfo(String architecture, String device, String weights, String kv, String notes, int context, int threads,
              long parameters, long weightBytes) {
        this.architecture = architecture;
        this.device = device;
        this.weights = weights;
        this.kv = kv;
        this.notes = notes;
        this.context = context;
        this.threads = threads;
        this.parameters = parameters;
        this.weightBytes = weightBytes;
    }
}
