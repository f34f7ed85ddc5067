import dunnock.*;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiConsumer;

final class Threads extends Checks {
    static final class Task<T> extends FutureTask<T> {
        final Thread thread = new Thread(this);

        Task(Callable<T> work) {
            super(work);
            thread.setDaemon(true);
            thread.start();
        }

        T result() throws Exception {
            return get(20, TimeUnit.MINUTES);
        }

        void awaitNative(String method) throws InterruptedException {
            while (Arrays.stream(thread.getStackTrace())
                       .noneMatch(frame -> frame.isNativeMethod() && frame.getMethodName().equals(method))) {
                holds(!isDone(), "it ended before " + method);
                Thread.sleep(1);
            }
        }
    }

    /** Stops a reply in its prompt, which would run for minutes, or else among its tokens, which never end. */
    static void interrupt(TokenSequence sequence, boolean inPrompt, BiConsumer<TokenSequence, Reply> stop)
        throws Exception {
        char[] text = new char[inPrompt ? 200_000 : 2];
        Arrays.fill(text, 'a');
        Reply reply = sequence.complete(new String(text), new ReplyOptions().bias(2, Float.NEGATIVE_INFINITY));
        Task<Reply> task = new Task<>(reply::await);
        task.awaitNative(inPrompt ? "assign" : "next");
        stop.accept(sequence, reply);
        equal(task.result().getFinish(), Finish.CANCELLED);
        equal(reply.getPromptTokens(), inPrompt ? 0 : 3);
    }

    static Model openLong() {
        return Model.open(file("endless"), exact().context(1 << 18));
    }

    static List<Integer> answer(TokenSequence sequence) {
        return Replies.tokens(sequence.complete("aab", Replies.brief()));
    }

    /** R12. */
    static void aNewPromptIsAnsweredAfterACancel() throws Exception {
        try (Model model = openLong(); TokenSequence sequence = model.newSequence()) {
            List<Integer> expected = answer(sequence);
            for (boolean inPrompt : new boolean[] {true, false}) {
                interrupt(sequence, inPrompt, (s, reply) -> reply.cancel());
                equal(answer(sequence), expected);
                interrupt(sequence, inPrompt, (s, reply) -> s.cancel());
                equal(answer(sequence), expected);
                interrupt(sequence, inPrompt, (s, reply) -> equal(answer(s), expected));
            }
        }
    }

    static void closingStopsARunningCall() throws Exception {
        try (Model model = openLong()) {
            interrupt(model.newSequence(), true, (sequence, reply) -> sequence.close());
            interrupt(model.newSequence(), false, (sequence, reply) -> sequence.close());
        }
    }

    static void aCancelIsNeitherLostNorPassedOn() {
        try (Model model = open("endless"); TokenSequence sequence = model.newSequence()) {
            sequence.cancel();
            Reply early = sequence.complete("Hi", Replies.brief());
            early.cancel();
            equal(early.await().getFinish() + " " + early.getGeneratedTokens(), "CANCELLED 0");

            Reply ended = sequence.complete("Hi", Replies.brief()).await();
            ended.cancel();
            Reply later = sequence.complete("Ho", Replies.brief());
            ended.cancel();
            early.cancel();
            equal(ended.getFinish() + " " + later.await().getFinish(), "LENGTH LENGTH");
        }
    }

    static void closedHandlesRefuseWork() {
        Model model = open("endless");
        TokenSequence sequence = model.newSequence();
        List<Integer> expected = answer(sequence);
        model.close();
        model.close();
        thrown(IllegalStateException.class, model::newSequence);
        thrown(IllegalStateException.class, () -> model.encode("a"));
        equal(answer(sequence), expected);

        Reply reply = sequence.complete("Hi", Replies.brief());
        reply.iterator().next();
        sequence.close();
        sequence.close();
        sequence.cancel();
        reply.cancel();
        equal(reply.await().getFinish(), Finish.CANCELLED);
        thrown(IllegalStateException.class, () -> answer(sequence));
        thrown(IllegalStateException.class, () -> sequence.save(file("closed"), new byte[0]));
        thrown(IllegalStateException.class, () -> sequence.restore(file("closed")));
    }

    /** However the calls fall, a reply is the start of the right one, and a refusal says that something is closed. */
    static void everythingRacesWithClose() throws Exception {
        List<Integer> expected;
        try (Model model = open("endless"); TokenSequence sequence = model.newSequence()) {
            expected = answer(sequence);
        }
        Random random = new Random(1);
        for (int round = 0; round < 60; round++) {
            Model model = open("endless");
            TokenSequence sequence = model.newSequence();
            Runnable read = () -> {
                List<Integer> tokens = answer(sequence);
                equal(tokens, expected.subList(0, tokens.size()));
            };
            Runnable[] actions = {read,
                                  read,
                                  sequence::cancel,
                                  sequence::close,
                                  sequence::close,
                                  model::close,
                                  model::close,
                                  ()
                                      -> model.encode(new Chat().user("Hi")),
                                  () -> model.newSequence().close()};
            CyclicBarrier start = new CyclicBarrier(actions.length);
            List<Task<?>> tasks = new ArrayList<>();
            for (Runnable action : actions) {
                long delay = random.nextInt(action == read ? 200_000 : 1_000_000);
                tasks.add(new Task<>(() -> {
                    start.await();
                    LockSupport.parkNanos(delay);
                    try {
                        action.run();
                    } catch (IllegalStateException e) {
                        holds(e.getMessage().endsWith("is closed"), e);
                    }
                    return null;
                }));
            }
            for (Task<?> task : tasks) task.result();
        }
    }

    /** A packed file is mapped for as long as anything owns the model. */
    static void theLastOwnerFreesTheModel() throws Exception {
        Model model = Model.open(file("emoji.dnk"), new ModelOptions().device("cpu").threads(1));
        thrown(DunnockException.class, () -> model.newSequence(new SequenceOptions().maxTokens(-1)));
        TokenSequence sequence = model.newSequence();
        sequence.complete("Hi", new ReplyOptions()).iterator().next();
        model.close();
        holds(isMapped("emoji.dnk"), "it is freed too soon");
        sequence.close();
        holds(!isMapped("emoji.dnk"), "it is never freed");
    }

    static boolean isMapped(String name) throws IOException {
        return new String(Files.readAllBytes(Paths.get("/proc/self/maps")), StandardCharsets.UTF_8).contains(name);
    }
}
