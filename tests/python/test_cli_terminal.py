"""The chat, and what reaches a terminal. Each test types into a pseudo-terminal of its own."""

import contextlib
import fcntl
import json
import os
import re
import select
import subprocess
import termios
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from harness import BUILD, dunnock
from tiny_models import CHAT_TEMPLATE, END_OF_TURN, copy_model, reference_chat, tiny_model

EXACT = ["--weights", "f32", "--kv", "f32", "--temperature", "0"]
CTRL_A, CTRL_C, CTRL_D, UP, BACKSPACE = "\x01", "\x03", "\x04", "\x1b[A", "\x7f"
PATIENCE_S = 120


class Terminal:
    def __init__(self, words, stdout=None):
        self.screen, device = os.openpty()
        self.process = subprocess.Popen(
            [BUILD / "dunnock", *map(str, words)],
            stdin=device,
            stdout=stdout or device,
            stderr=device,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(device)

    def read(self):
        """Whatever is shown next; nothing once the program has ended."""
        assert select.select([self.screen], [], [], PATIENCE_S)[0], "the program hangs"
        with contextlib.suppress(OSError):
            return os.read(self.screen, 1 << 16)
        return b""

    def is_editing(self):
        return not termios.tcgetattr(self.screen)[3] & termios.ICANON

    def press(self, keys):
        os.write(self.screen, keys.encode())

    def until_prompt(self, prompt=b"\n> "):
        shown = b""
        while not shown.endswith(prompt):
            more = self.read()
            assert more, f"the program ended after {shown!r}"
            shown += more
        while not self.is_editing():
            assert self.process.poll() is None
        return shown.decode(errors="replace")

    def say(self, keys):
        self.press(keys + "\r")
        return self.until_prompt()

    def until_end(self):
        shown = b"".join(iter(self.read, b"")).decode()
        return self.process.wait(), shown


@pytest.fixture
def start():
    terminals = []

    def start_one(*words, stdout=None):
        terminals.append(Terminal(words, stdout))
        return terminals[-1]

    yield start_one
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.screen)


@pytest.fixture
def answers(tmp_path):
    """A file for standard output, which holds the answers apart from what is typed."""
    with open(tmp_path / "answers", "w+", encoding="utf-8", newline="") as file:
        yield file


def expected_answers(model, messages, history=()):
    """Transformers' greedy answers of 6 tokens to each message in turn, as printed, and the prompts' lengths."""
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    history, printed, lengths = list(history), "", []
    for message in messages:
        history.append({"role": "user", "content": message})
        prompt, reply = reference_chat(model, history, 6)
        history.append({"role": "assistant", "content": tokenizer.decode(reply, skip_special_tokens=False)})
        printed += history[-1]["content"] + "\n"
        lengths.append(len(prompt))
    return printed, lengths


def leave(chat, answers):
    chat.press(CTRL_D)
    status, shown = chat.until_end()
    assert status == 0, shown
    answers.seek(0)
    return answers.read(), shown


def test_a_chat_is_saved_at_each_turn_and_at_clear(start, answers, tmp_path):
    model, file = tiny_model(), tmp_path / "talk"
    words = ("run", model, "-n", 6, *EXACT)
    chat = start(*words, "--save", file, stdout=answers)
    chat.until_prompt()
    chat.say("one")
    chat.process.kill()
    chat = start(*words, "--resume", file, "--save", file, stdout=answers)
    chat.until_prompt()
    chat.say("two")
    assert b'"two"' in file.read_bytes()
    chat.say("/clear")
    assert leave(chat, answers)[0] == expected_answers(model, ["one", "two"])[0]
    assert dunnock(*words, "three", "--resume", file).stdout == expected_answers(model, ["three"])[0]


def test_a_chat_edits_lines_remembers_turns_and_reuses_the_cache(start, answers):
    model = tiny_model()
    chat = start("run", model, "-n", 6, *EXACT, stdout=answers)
    chat.until_prompt()
    chat.say(f"你好 😀😀{BACKSPACE}{CTRL_A}Café ")
    chat.say("")
    chat.say(UP + "!")
    chat.say("one\\\rtwo")
    printed, shown = leave(chat, answers)
    expected, lengths = expected_answers(model, ["Café 你好 😀", "Café 你好 😀!", "one\ntwo"])
    assert printed == expected
    assert int(re.search(r"prefill (\d+) tokens", shown)[1]) <= lengths[-1]


def test_a_chat_that_shifts_goes_on_and_still_reuses_the_cache(start, answers):
    turns, (_, [one_turn]) = 12, expected_answers(tiny_model(), ["Hello"])
    chat = start("run", tiny_model(), "-n", 1, "--context", 96, "--shift", *EXACT, stdout=answers)
    chat.until_prompt()
    notes = "".join(chat.say("Hello") for _ in range(turns))
    _, shown = leave(chat, answers)
    assert notes.count("no longer fit") >= 2 and "left out" not in notes
    assert int(re.search(r"prefill (\d+) tokens", shown)[1]) <= turns * (one_turn + 5)


def test_a_refused_message_loses_nothing_and_clear_keeps_the_system_message(start, answers, tmp_path):
    model = copy_model(tiny_model(), tmp_path / "strict")
    guard = "{% if messages[-1].content == 'rude' %}{{ raise_exception('Be kind') }}{% endif %}"
    (model / "chat_template.jinja").write_text(guard + CHAT_TEMPLATE)
    chat = start("run", model, "-n", 6, "--system", "Sing", *EXACT, stdout=answers)
    chat.until_prompt()
    chat.say("Hello")
    assert "but the context holds 256" in chat.say("~" * 300)
    assert "Be kind" in chat.say("rude")
    chat.say("there")
    chat.say("/clear")
    chat.say("again")
    system = [{"role": "system", "content": "Sing"}]
    expected = [expected_answers(model, messages, system)[0] for messages in (["Hello", "there"], ["again"])]
    assert leave(chat, answers)[0] == "".join(expected)


def test_ctrl_c_at_the_prompt_abandons_the_line(start, answers):
    chat = start("run", tiny_model(), "-n", 6, *EXACT, stdout=answers)
    chat.until_prompt()
    chat.press("never mind")
    chat.until_prompt(b"mind")
    chat.press(CTRL_C)
    chat.until_prompt()
    chat.say("Hello")
    assert leave(chat, answers)[0] == expected_answers(tiny_model(), ["Hello"])[0]


def test_ctrl_c_stops_an_answer_or_a_prompt_and_the_chat_goes_on(start, tmp_path):
    endless = copy_model(tiny_model(), tmp_path / "endless", max_position_embeddings=1 << 16)
    weights = load_file(tiny_model() / "model.safetensors")
    weights["lm_head.weight"][END_OF_TURN] = 0
    save_file(weights, endless / "model.safetensors")
    chat = start("run", endless, "--context", 1 << 16, *EXACT)
    chat.until_prompt()

    def interrupt_answer():
        chat.press("Hello\r")
        shown = b""
        while len(shown) < 100:
            shown += chat.read()
            assert not shown.endswith(b"\n> "), "the answer ended by itself"
        chat.press(CTRL_C)
        assert "is full" not in chat.until_prompt()
        return shown[:100]

    def interrupt_prompt():
        def ticks():
            return int(Path(f"/proc/{chat.process.pid}/stat").read_text().rpartition(")")[2].split()[11])

        chat.press("~" * 3000 + "\r")
        shown = b""
        while shown.count(b"~") < 3000 or b"\n" not in shown.rpartition(b"~")[2]:
            shown += chat.read()
        before = ticks()
        while ticks() < before + 2:  # Only the model takes that much CPU time.
            if select.select([chat.screen], [], [], 0.001)[0]:
                assert chat.read()  # If the answer has begun, a full terminal would stop it.
        chat.press(CTRL_C)
        assert "is full" not in chat.until_prompt()

    fresh = interrupt_answer()
    for interrupt in (interrupt_answer, interrupt_prompt):
        interrupt()
        chat.say("/clear")
        assert interrupt_answer() == fresh
    chat.press("/exit\r")
    assert chat.until_end()[0] == 0


@pytest.mark.parametrize("flag", ["--raw", "--json"])
def test_what_a_chat_cannot_do_is_a_wrong_call(start, flag):
    status, shown = start("run", tiny_model(), flag).until_end()
    assert status == 2 and f"{flag} needs a prompt" in shown


def test_a_model_cannot_drive_the_terminal(start):
    words = ["run", tiny_model(), "Hi", "--temperature", 100, "--top-k", 0, "--seed", 1]
    piped = dunnock(*words).stdout
    control = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
    assert len(control.findall(piped)) > 3
    status, shown = start(*words).until_end()
    spelled = control.sub(lambda match: f"\\u{ord(match[0]):04x}", piped.replace("\r", ""))
    assert status == 0 and shown.replace("\r\n", "\n").startswith(spelled)


def test_json_on_a_terminal_has_no_controls_and_means_the_same(start, tmp_path):
    text = "\x1b]0;title\x07 \x9b2J \x7f \r ©"
    (tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": text}]))
    status, shown = start("tokenize", tiny_model(), "--messages", tmp_path / "chat.json", "--json").until_end()
    assert status == 0 and shown.rstrip().isprintable()
    assert text in json.loads(shown)["text"]


def test_packing_shows_progress_only_on_a_terminal(start, tmp_path):
    words = ["convert", tiny_model(), "-o", tmp_path / "tiny.dnk"]
    assert "Packing weights 100%" in start(*words).until_end()[1]
    assert "Packing" not in dunnock(*words).stderr
