import dunnock.*;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;

final class Replies extends Checks {
    static ReplyOptions brief() {
        return new ReplyOptions().maxTokens(24);
    }

    static List<Integer> tokens(Iterable<Piece> reply) {
        List<Integer> tokens = new ArrayList<>();
        for (Piece piece : reply) tokens.add(piece.token);
        return tokens;
    }

    /** R31. The model spells its first three characters a byte at a time. */
    static void piecesAreWholeCharacters() {
        try (Model model = open("emoji"); TokenSequence sequence = model.newSequence()) {
            Reply reply = sequence.complete("Hi", new ReplyOptions());
            List<String> texts = new ArrayList<>();
            for (Piece piece : reply) texts.add(piece.text);
            equal(texts, Arrays.asList("", "é", "", "", "€", "", "", "", "😀", "你好", ""));
            equal(reply.getText() + reply.getFinish() + reply.getGeneratedTokens(), "é€😀你好STOP11");
            thrown(NoSuchElementException.class, () -> reply.iterator().next());

            Reply cut = sequence.complete("Hi", new ReplyOptions().maxTokens(7)).await();
            equal(cut.getText() + cut.getFinish(), "é€\ufffdLENGTH");
            equal(sequence.complete("Hi", new ReplyOptions().stop("x", "😀你")).await().getText(), "é€");
        }
    }

    static void aSecondLoopGoesOn() {
        try (Model model = open("endless"); TokenSequence sequence = model.newSequence()) {
            List<Integer> whole = tokens(sequence.complete("Hi", brief()));
            ReplyOptions options = brief();
            Reply reply = sequence.complete("Hi", options);
            options.maxTokens(1);
            Iterator<Piece> first = reply.iterator();
            holds(first.next().token == whole.get(0) && first.hasNext() && first.hasNext(), whole);
            equal(tokens(reply), whole.subList(1, 24));
        }
    }

    static void samplingFollowsTheOptions() {
        try (Model model = open("endless"); TokenSequence sequence = model.newSequence()) {
            List<Integer> greedy = tokens(sequence.complete("Hi", brief()));
            List<Integer> warm = tokens(sequence.complete("Hi", brief().temperature(1).seed(-1)));
            holds(!warm.equals(greedy), warm);
            equal(tokens(sequence.complete("Hi", brief().temperature(1).seed(-1))), warm);
            holds(!tokens(sequence.complete("Hi", brief().temperature(1).seed(0xffffffffL))).equals(warm), warm);
            equal(tokens(sequence.complete("Hi", brief().temperature(1).topK(1))), greedy);
            equal(tokens(sequence.complete("Hi", brief().temperature(1).topP(1e-6f))), greedy);
            equal(tokens(sequence.complete("Hi", brief().temperature(1).minP(1))), greedy);
            equal(tokens(sequence.complete("Hi", brief().lookup(true))), greedy);

            int a = model.encode("a")[0];
            int b = model.encode("b")[0];
            ReplyOptions biased = new ReplyOptions().maxTokens(4).bias(a, 1000).bias(b, 900);
            equal(sequence.complete("Hi", biased).await().getText(), "aaaa");
            equal(sequence.complete("Hi", biased.presencePenalty(150)).await().getText(), "abaa");
            equal(sequence.complete("Hi", biased.presencePenalty(0).frequencyPenalty(150)).await().getText(), "abab");

            float likeliest = sequence.complete("Hi", brief().logprobs(true)).iterator().next().logprob;
            holds(likeliest < 0 && likeliest > -Math.log(300), likeliest);
        }
    }

    static void aRefusalLeavesTheSequenceUsable() {
        String[] many = new String[1000];
        Arrays.fill(many, "x");
        try (Model model = open("endless"); TokenSequence sequence = model.newSequence()) {
            Reply refused = sequence.complete("Hi", brief().topP(2));
            fails(Status.INVALID_ARGUMENT, "top_p", refused::await);
            fails(Status.INVALID_ARGUMENT, "top_p", refused::await);
            fails(Status.INVALID_ARGUMENT, "topK is negative", sequence.complete("Hi", brief().topK(-1))::await);
            fails(Status.INVALID_ARGUMENT, "NUL", sequence.complete("Hi", brief().stop("a\0", "b"))::await);
            fails(Status.LIMIT_EXCEEDED, "64", sequence.complete("Hi", brief().stop(many))::await);
            fails(Status.INVALID_ARGUMENT, "", sequence.reply(new Chat())::await);
            fails(Status.INVALID_ARGUMENT, "", sequence.reply(new Chat().message("{"))::await);
            equal(sequence.complete("Hi", brief()).await().getGeneratedTokens(), 24);
        }
    }

    static void aFullContextEndsOrShifts() {
        String text = "Thirty-two tokens do not hold all of this.";
        try (Model model = open("endless");
             TokenSequence fixed = model.newSequence(new SequenceOptions().maxTokens(32));
             TokenSequence shifting = model.newSequence(new SequenceOptions().maxTokens(32).shift(true).keep(2))) {
            equal(fixed.complete("Hi", new ReplyOptions()).await().getFinish(), Finish.CONTEXT);
            fails(Status.CONTEXT_FULL, "32", fixed.complete(text, brief())::await);
            fails(Status.CONTEXT_FULL, "at least",
                  fixed.complete(String.join(" ", Collections.nCopies(2 << 20, "x")), brief())::await);
            equal(shifting.complete(text, brief()).await().getFinish(), Finish.LENGTH);
            SequenceOptions greedy = new SequenceOptions().maxTokens(32).shift(true).keep(32);
            fails(Status.INVALID_ARGUMENT, "keep", () -> model.newSequence(greedy));
            fails(Status.INVALID_ARGUMENT, "needs shift", () -> model.newSequence(new SequenceOptions().keep(2)));
        }
    }

    static void aSavedSequenceIsNotRunAgain() {
        String path = file("存😀.seq");
        byte[] data = {0, -1, 7};
        List<Integer> expected;
        try (Model model = open("endless"); TokenSequence sequence = model.newSequence()) {
            expected = tokens(sequence.complete("Hello there", brief()));
            sequence.complete("Hello", brief().maxTokens(1)).await();
            sequence.cancel();
            equal(sequence.save(path, data).cached, 6);
        }
        equal(TokenSequence.savedData(path), data);
        try (Model model = open("endless"); TokenSequence sequence = model.newSequence()) {
            Reply abandoned = sequence.complete("Other", brief());
            abandoned.iterator().next();
            Saved restored = sequence.restore(path);
            equal(restored.cached + restored.note, "6");
            equal(abandoned.await().getFinish(), Finish.CANCELLED);
            fails(Status.NOT_FOUND, "absent", () -> sequence.restore(file("absent")));

            Reply reply = sequence.complete("Hello there", brief());
            equal(tokens(reply), expected);
            equal(new int[] {reply.getPromptTokens(), reply.getReusedTokens()}, new int[] {12, 6});
        }
    }
}
