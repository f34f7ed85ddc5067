package dunnock;

/** What went into a sequence's file, or came out of it. */
public final class Saved {
    /** Tokens whose cache did. The others run when next needed. */
    public final int cached;
    /** Why only the tokens were kept. Usually empty. */
    public final String note;

    Saved(int cached, String note) {
        this.cached = cached;
        this.note = note;
    }
}
