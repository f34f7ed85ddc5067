import dunnock.DunnockException;
import dunnock.Model;
import dunnock.ModelOptions;
import dunnock.Status;
import java.lang.reflect.InvocationTargetException;
import java.util.Objects;

/** Runs the checks named as CLASS.METHOD, and prints "NAME ok" for each that passes. test_java.py makes the files. */
class Checks {
    public static void main(String[] names) throws ReflectiveOperationException {
        for (String name : names) {
            String[] parts = name.split("\\.");
            try {
                Class.forName(parts[0]).getDeclaredMethod(parts[1]).invoke(null);
                System.out.println(name + " ok");
            } catch (InvocationTargetException e) {
                e.getCause().printStackTrace();
            }
        }
    }

    static String file(String name) {
        return System.getProperty("files") + "/" + name;
    }

    static ModelOptions exact() {
        return new ModelOptions().device("cpu").weights("f32").kv("f32").threads(1);
    }

    static Model open(String name) {
        return Model.open(file(name), exact());
    }

    static void equal(Object actual, Object expected) {
        if (!Objects.deepEquals(actual, expected)) throw new AssertionError(actual + " is not " + expected);
    }

    static void holds(boolean condition, Object evidence) {
        if (!condition) throw new AssertionError(evidence);
    }

    static <T extends Throwable> T thrown(Class<T> type, Runnable action) {
        try {
            action.run();
        } catch (RuntimeException e) {
            if (type.isInstance(e)) return type.cast(e);
            throw e;
        }
        throw new AssertionError("there was no " + type);
    }

    static void fails(Status status, String words, Runnable action) {
        DunnockException e = thrown(DunnockException.class, action);
        holds(e.status == status && e.getMessage().contains(words), e.status + ": " + e.getMessage());
    }
}
