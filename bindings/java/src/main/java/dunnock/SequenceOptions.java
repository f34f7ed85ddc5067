package dunnock;

/** How much a sequence holds. Zero or false is the default of each. */
public final class SequenceOptions {
    private int maxTokens;
    private boolean shift;
    private int keep;

    /** At most the model's context, which is the default. */
    public SequenceOptions maxTokens(int value) {
        maxTokens = value;
        return this;
    }

    /** When tokens do not fit, drop the oldest but the first few, instead of failing. */
    public SequenceOptions shift(boolean value) {
        shift = value;
        return this;
    }

    /** Leading tokens that a shift keeps. By default 4. It needs {@link #shift}. */
    public SequenceOptions keep(int value) {
        keep = value;
        return this;
    }

    boolean shifts() {
        return shift;
    }
}
