package dunnock;

import java.util.ArrayList;
import java.util.List;

/** A kind of processor that can run a model, or that this machine lacks. */
public final class Device {
    /** A value for {@link ModelOptions#device}. */
    public final String kind;
    public final boolean available;
    /** What would run; if the device is not available, why not. */
    public final String description;

    Device(String kind, boolean available, String description) {
        this.kind = kind;
        this.available = available;
        this.description = description;
    }

    /** Loads the drivers that it finds, so it may block. */
    public static List<Device> all() {
        List<Device> devices = new ArrayList<>();
        for (Device device; (device = Native.device(devices.size())) != null;) devices.add(device);
        return devices;
    }
}
