import dunnock.Chat;
import dunnock.DunnockException;
import dunnock.Finish;
import dunnock.Model;
import dunnock.Piece;
import dunnock.Reply;
import dunnock.TokenSequence;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;

/**
 * A chat in the terminal. Each line is a message, and an empty line stops the reply that is streaming.
 *
 * <pre>
 * java -cp build/bindings/java/dunnock.jar -Djava.library.path=build/bindings/java examples/StreamChat.java MODEL
 * </pre>
 */
public final class StreamChat {
    public static void main(String[] args) throws IOException, InterruptedException {
        if (args.length != 1) {
            System.err.println("usage: StreamChat MODEL");
            System.exit(2);
        }
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream out = new PrintStream(System.out, true, "UTF-8");

        try (Model model = Model.open(args[0]); TokenSequence sequence = model.newSequence()) {
            System.err.println(model.getInfo().device);
            Chat chat = new Chat();
            Thread speaker = new Thread();
            for (String line; (line = in.readLine()) != null;) {
                if (line.isEmpty()) {
                    sequence.cancel();
                    continue;
                }
                speaker.join();
                Reply reply = sequence.reply(chat.user(line));
                speaker = new Thread(() -> speak(reply, chat, out));
                speaker.start();
            }
            speaker.join();
        } catch (DunnockException e) {
            fail(e);
        }
    }

    /** Reading a reply runs the model, so an app does it off the thread that has the stop button. */
    private static void speak(Reply reply, Chat chat, PrintStream out) {
        try {
            for (Piece piece : reply) out.print(piece.text);
        } catch (DunnockException e) {
            fail(e);
        }
        out.println(reply.getFinish() == Finish.CANCELLED ? " [cancelled]" : "");
        chat.assistant(reply);
    }

    private static void fail(DunnockException e) {
        System.err.println(e.status + ": " + e.getMessage());
        System.exit(1);
    }
}
