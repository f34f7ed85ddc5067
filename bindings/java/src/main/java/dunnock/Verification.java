package dunnock;

/** Whether a device computes what the CPU does. */
public final class Verification {
    public final boolean ok;
    /** What was checked. */
    public final String device;
    /** What was run or, unless {@link #ok}, where the results part. */
    public final String detail;

    Verification(boolean ok, String device, String detail) {
        this.ok = ok;
        this.device = device;
        this.detail = detail;
    }
}
