package dunnock;

/** How to load a model. Zero or null is the default of each. */
public final class ModelOptions {
    private String device;
    private String weights;
    private String kv;
    private String cacheDir;
    private int context;
    private int threads;
    private int chunk;
    private long memoryLimit;
    private String priority;
    private float responsiveness;
    private String npuMode;
    private int soc;
    private boolean noMmap;
    private ProgressListener progress;

    /** "auto", "cpu", "gpu" or "npu". A named one that cannot run is an error. */
    public ModelOptions device(String value) {
        device = value;
        return this;
    }

    /** "auto", "e0m4", "q4", "q8", "f16" or "f32". */
    public ModelOptions weights(String value) {
        weights = value;
        return this;
    }

    /** The format of the KV cache: "auto", "q8" (on the CPU only), "f16" or "f32". */
    public ModelOptions kv(String value) {
        kv = value;
        return this;
    }

    /** Packed weights are written to this folder once, and mapped later. By default each load packs in memory. */
    public ModelOptions cacheDir(String value) {
        cacheDir = value;
        return this;
    }

    /** The most tokens in a sequence. By default the model's own limit, up to 8192 or what fits memory. */
    public ModelOptions context(int value) {
        context = value;
        return this;
    }

    /** By default one for each core, but for a phone's little ones. */
    public ModelOptions threads(int value) {
        threads = value;
        return this;
    }

    /** Tokens per step of a prompt. */
    public ModelOptions chunk(int value) {
        chunk = value;
        return this;
    }

    /** Bytes that the model and one full sequence may take. By default what the system has. */
    public ModelOptions memoryLimit(long value) {
        memoryLimit = value;
        return this;
    }

    /** Of work on a GPU or an NPU: "auto", "low", "normal" or "high". */
    public ModelOptions priority(String value) {
        priority = value;
        return this;
    }

    /** Milliseconds for which one submission may occupy a GPU. By default 8. */
    public ModelOptions responsiveness(float value) {
        responsiveness = value;
        return this;
    }

    /** QNN's performance mode, such as "burst" or "power_saver". */
    public ModelOptions npuMode(String value) {
        npuMode = value;
        return this;
    }

    /** QNN's number for the chip. By default this one. */
    public ModelOptions soc(int value) {
        soc = value;
        return this;
    }

    /** Copies the weights into memory, so that truncating their file cannot crash the app. */
    public ModelOptions noMmap(boolean value) {
        noMmap = value;
        return this;
    }

    public ModelOptions progress(ProgressListener value) {
        progress = value;
        return this;
    }
}
