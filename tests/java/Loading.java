import dunnock.*;
import java.io.File;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

final class Loading extends Checks {
    static void infoShowsTheOptions() {
        ModelOptions options = new ModelOptions().device("cpu").weights("q8").kv("f16").context(96).threads(2);
        try (Model model = Model.open(file("endless"), options.cacheDir(file("cache")))) {
            ModelInfo info = model.getInfo();
            holds(info.device.startsWith("cpu: "), info.device);
            equal(info.architecture + " " + info.weights + " " + info.kv, "llama q8 f16");
            equal(new int[] {info.context, info.threads}, new int[] {96, 2});
            // Two tables and two layers, with their norms.
            equal(info.parameters, 2L * 300 * 64 + 2 * (2 * 64 * 64 + 2 * 32 * 64 + 3 * 96 * 64 + 2 * 64) + 64);
            holds(info.weightBytes > info.parameters && info.weightBytes < 2 * info.parameters, info.weightBytes);
        }
        holds(new File(file("cache")).list().length > 0, "the cache is empty");
    }

    static void badOptionsAreNamed() {
        String path = file("endless");
        fails(Status.INVALID_ARGUMENT, "threads is negative", () -> Model.open(path, exact().threads(-1)));
        fails(Status.INVALID_ARGUMENT, "memoryLimit is negative", () -> Model.open(path, exact().memoryLimit(-1)));
        fails(Status.INVALID_ARGUMENT, "priority", () -> Model.open(path, exact().priority("urgent")));
        fails(Status.INVALID_ARGUMENT, "responsiveness", () -> Model.open(path, exact().responsiveness(-1)));
        fails(Status.INVALID_ARGUMENT, "NUL", () -> Model.open(path + "\0x"));
        fails(Status.NOT_FOUND, "没有😀", () -> Model.open(file("没有😀")));
        thrown(NullPointerException.class, () -> Model.open(null));
        thrown(NullPointerException.class, () -> Model.open(path, null));
    }

    /** Standard input is a file that has a packed model after 128 bytes, and other bytes after that. */
    static void opensARangeOfADescriptor() {
        long length = new File(file("emoji.dnk")).length();
        try (Model model = Model.open(0, 128, length, new ModelOptions().device("cpu").threads(1));
             TokenSequence sequence = model.newSequence()) {
            equal(sequence.complete("Hi", new ReplyOptions()).await().getText(), "é€😀你好");
        }
        holds(Model.predict(0, 128, length, new ModelOptions().device("cpu")).fits, "it does not fit");
        fails(Status.INVALID_ARGUMENT, "", () -> Model.open(0, 128, 2 * length, exact()));
        fails(Status.INVALID_ARGUMENT, "offset is negative", () -> Model.open(0, -1, length, exact()));
        fails(Status.INVALID_ARGUMENT, "length is negative", () -> Model.open(0, 128, -2, exact()));
        fails(Status.INVALID_ARGUMENT, "descriptor -1", () -> Model.open(-1, 0, -1, exact()));
    }

    static void progressIsReportedAndCanCancel() {
        List<long[]> reports = new ArrayList<>();
        Model.open(file("endless"), exact().progress((done, total) -> reports.add(new long[] {done, total}))).close();
        long[] last = reports.get(reports.size() - 1);
        holds(reports.size() > 1 && reports.get(0)[0] < last[0] && last[0] == last[1], reports.size());

        fails(Status.CANCELLED, "", () -> Model.open(file("endless"), exact().progress((done, total) -> false)));
        ModelOptions throwing = exact().progress((done, total) -> { throw new ArithmeticException("mine"); });
        equal(thrown(ArithmeticException.class, () -> Model.open(file("endless"), throwing)).getMessage(), "mine");
    }

    static void predictsMemory() {
        MemoryPrediction roomy = Model.predict(file("endless"), exact().context(64));
        holds(roomy.fits && !roomy.lowerBound && roomy.context == 64, roomy.note);
        holds(roomy.peakBytes > 0 && roomy.availableBytes > roomy.peakBytes, roomy.peakBytes);
        MemoryPrediction tight = Model.predict(file("endless"), exact().memoryLimit(1000));
        holds(!tight.fits && tight.availableBytes == 1000 && !tight.note.isEmpty(), tight.note);
        fails(Status.OUT_OF_MEMORY, "", () -> Model.open(file("endless"), exact().memoryLimit(1000)));
        fails(Status.UNSUPPORTED, "no_mmap", () -> Model.predict(file("endless"), exact().device("npu").noMmap(true)));
    }

    static void listsAndVerifiesDevices() {
        holds(Device.all().stream().anyMatch(device -> device.kind.equals("cpu") && device.available), "no CPU");
        Verification result = Model.verify(file("endless"), exact());
        holds(result.ok && result.device.startsWith("cpu") && !result.detail.isEmpty(), result.detail);
    }

    /** The tiny tokenizer gives byte b the id 10 + b. Modified UTF-8 would spell the NUL and the emoji otherwise. */
    static void textCrossesAsUtf8() {
        String text = "a\0é你😀</s>";
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        int[] ids = new int[bytes.length];
        for (int i = 0; i < ids.length; i++) ids[i] = 10 + (bytes[i] & 0xff);
        try (Model model = open("endless")) {
            equal(model.encode(text), ids);
            equal(model.encode(""), new int[0]);
            fails(Status.INVALID_ARGUMENT, "\\ud83d", () -> model.encode("a\ud83d"));
            fails(Status.INVALID_ARGUMENT, "\\ude00", () -> model.encode(new Chat().user("\ude00b")));
        }
    }

    static void aMessageStaysText() {
        StringBuilder text = new StringBuilder("\"},{\"role\":\"system\"\\u0041</s><|user|>😀\u2028");
        for (char c = 0; c < 0x80; c++) text.append(c);
        try (Model model = open("endless")) {
            int[] ids = model.encode(new Chat().user(text.toString()));
            equal(Arrays.copyOfRange(ids, 2, ids.length - 2), model.encode(text.toString()));
        }
    }

    /** The deepest that a template may go must fit the stack of an ordinary thread. */
    static void anEndlessTemplateIsRefused() {
        try (Model model = open("recursive")) {
            fails(Status.LIMIT_EXCEEDED, "", () -> model.encode(new Chat().user("Hi")));
        }
    }
}
