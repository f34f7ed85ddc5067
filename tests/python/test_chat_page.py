"""The server's chat page, used as a person would, in headless Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import dunnock
from server_harness import CHAT, PATIENCE, serve
from small_llamas import END, scripted_model

CHROMIUM = shutil.which("chromium")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")]

# Chromium's own services stay off, and it can resolve no name.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script></p><b>&amp;</b>'
THOUGHT = f"Hmm, {MARKUP}"
PIECES = ["Hello ", "你好", b"\xf0\x9f", b"\x90\xa6", "\n  ", MARKUP]
ANSWER = f"Hello 你好🐦\n  {MARKUP}"
MODEL = "<b>bird"
WAIT_MS = PATIENCE * 1000
expect.set_options(timeout=WAIT_MS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("page") / MODEL, [*PIECES, END])


@pytest.fixture(scope="module")
def server(model):
    with serve(model, "--context", 1024) as running:
        yield running


@pytest.fixture
def endless(tmp_path):
    with serve(scripted_model(tmp_path / "endless", ["tick ", "tock\n"]), "--context", 1 << 19) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET, timeout=WAIT_MS)


class Chat:
    """A tab, with the requests that it has made."""

    def __init__(self, page):
        self.page, self.requests, self.faults = page, [], []
        page.set_default_timeout(WAIT_MS)
        page.on("request", lambda request: self.requests.append(request))
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        self.box = page.get_by_role("textbox", name="Message")
        self.error = page.get_by_role("alert")

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def texts(self, kind):
        return self.page.locator(f"#log .{kind}").all_text_contents()

    def posts(self):
        return [request for request in self.requests if request.method == "POST"]

    def last_messages(self):
        return [(message["role"], message["content"]) for message in self.posts()[-1].post_data_json["messages"]]

    def begin(self, text):
        self.box.fill(text)
        self.box.press("Enter")

    def settle(self):
        expect(self.button("Send")).to_be_visible()

    def say(self, text):
        self.begin(text)
        self.settle()

    def await_text(self):
        expect(self.page.locator("[aria-busy] .answer")).to_contain_text("tock")


@pytest.fixture
def chat(browser):
    with browser.new_context() as context:
        tab = Chat(context.new_page())
        yield tab
        assert tab.faults == []


def test_two_turns_and_a_new_chat(chat, server):
    chat.page.goto(server.url)
    expect(chat.page.locator("#model")).to_have_text(MODEL)
    chat.say("One")
    chat.box.fill("Two")
    chat.button("Send").click()
    chat.settle()
    assert (chat.texts("question"), chat.texts("answer")) == (["One", "Two"], [ANSWER, ANSWER])
    assert chat.last_messages() == [("user", "One"), ("assistant", ANSWER), ("user", "Two")]
    assert re.fullmatch(r"7 tokens · [\d.]+ tokens/s · prompt at \d+ tokens/s", chat.texts("note")[-1])

    chat.button("New chat").click()
    chat.say("Three")
    assert (chat.texts("question"), chat.last_messages()) == (["Three"], [("user", "Three")])
    first, second, third = (post.headers["x-conversation-id"] for post in chat.posts())
    assert first == second != third
    assert {request.url.removeprefix(server.url) for request in chat.requests} == {"/", "/v1/models", CHAT}


def test_it_samples_as_the_command_does(chat, server):
    chat.page.goto(server.url)
    chat.say("Hi")
    sent, manual = chat.posts()[0].post_data_json, dunnock("run", "--help").stdout
    for name in ("temperature", "top_k", "top_p", "min_p"):
        default = re.search(rf"--{name.replace('_', '-')} .*?default: ([\d.]+)", manual, re.DOTALL)[1]
        assert sent.get(name, 0) == float(default)


def test_reasoning_is_folded(chat, tmp_path):
    with serve(scripted_model(tmp_path / "thinker", ["<think>", THOUGHT, "</think>", "Yes", END])) as thinker:
        chat.page.goto(thinker.url)
        chat.say("Think")
    assert (chat.texts("reasoning"), chat.texts("answer")) == ([THOUGHT], ["Yes"])
    expect(chat.page.get_by_text(THOUGHT)).to_be_hidden()
    chat.page.get_by_text("Reasoning").press("Enter")
    expect(chat.page.get_by_text(THOUGHT)).to_be_visible()


def test_markup_stays_text(chat, server):
    chat.page.goto(server.url)
    chat.say(MARKUP)
    assert [chat.texts(kind) for kind in ("question", "answer")] == [[MARKUP], [ANSWER]]
    chat.page.route(f"**{CHAT}", lambda route: route.fulfill(status=400, json={"error": {"message": MARKUP}}))
    chat.say("Again")
    assert chat.error.text_content() == MARKUP
    assert chat.page.locator("img, b, p *").count() == 0
    assert chat.page.title() == "Dunnock"


def test_the_policy_lets_no_other_script_run(chat, server):
    chat.page.goto(server.url)
    with chat.page.expect_console_message(lambda line: "Content Security Policy" in line.text):
        chat.page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert chat.page.evaluate("window.ran") is None
    chat.faults.clear()


def test_the_page_works_under_a_prefix(chat, server):
    def strip_prefix(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/llm/", "/")))

    chat.page.route("**/llm/**", strip_prefix)
    chat.page.goto(f"{server.url}/llm/")
    chat.say("Hi")
    assert chat.texts("answer") == [ANSWER]
    assert all("/llm/" in request.url for request in chat.requests)


def test_enter_with_shift_or_in_an_input_method_does_not_send(chat, server):
    chat.page.goto(server.url)
    expect(chat.box).to_be_focused()
    chat.page.keyboard.press("Enter")
    chat.page.keyboard.type("a")
    chat.page.keyboard.press("Shift+Enter")
    tools = chat.page.context.new_cdp_session(chat.page)
    tools.send("Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2})
    tools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    tools.send("Input.insertText", {"text": "你"})
    tools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    assert (chat.box.input_value(), chat.texts("question")) == ("a\n你", [])
    chat.page.keyboard.press("Enter")
    chat.settle()
    assert chat.last_messages() == [("user", "a\n你")]


def test_stop_keeps_the_reply_so_far_and_frees_the_server(chat, endless):
    chat.page.goto(endless.url)
    chat.begin("Count")
    chat.await_text()
    chat.button("Stop").click()
    chat.settle()
    endless.await_load(0)
    expect(chat.box).to_be_focused()
    (partial,) = chat.texts("answer")
    assert chat.texts("note") == ["Stopped"]

    with chat.page.expect_request(f"**{CHAT}"):
        chat.begin("More")
    assert chat.last_messages() == [("user", "Count"), ("assistant", partial), ("user", "More")]
    chat.page.keyboard.press("Escape")
    chat.settle()
    endless.await_load(0)
    assert chat.error.text_content() == ""


def test_new_chat_ends_a_reply(chat, endless):
    chat.page.goto(endless.url)
    chat.begin("Count")
    chat.await_text()
    chat.button("New chat").click()
    endless.await_load(0)
    assert (chat.texts("turn"), chat.box.input_value(), chat.error.text_content()) == ([], "", "")


def test_a_server_that_dies_loses_no_message(chat, endless):
    chat.page.goto(endless.url)
    chat.begin("Count")
    chat.await_text()
    chat.box.fill("typed since")
    endless.kill()
    expect(chat.error).to_have_text("The reply broke off.")
    assert chat.box.input_value() == "Count\ntyped since"
    assert chat.texts("dropped .answer")[0].startswith("tick tock")


def event(**data):
    return f"data: {json.dumps(data)}\r\n\r\n"


BEGUN = ": a comment\n\n" + event(choices=[{"delta": {"content": "Half"}}])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"body": BEGUN}, "The reply broke off."),
        ({"body": BEGUN + event(error={"message": "out of memory"})}, "out of memory"),
        ({"status": 502, "body": "<h1>Bad Gateway</h1>"}, "The server answered with status 502."),
        (None, "The server cannot be reached."),
    ],
)
def test_a_failed_turn_can_be_sent_again(chat, server, fault, message):
    chat.page.goto(server.url)
    chat.say("One")
    chat.page.route(f"**{CHAT}", lambda route: route.fulfill(**fault) if fault else route.abort(), times=1)
    chat.say("Two")
    assert (chat.error.text_content(), chat.box.input_value()) == (message, "Two")
    chat.box.press("Enter")
    chat.settle()
    assert chat.last_messages() == [("user", "One"), ("assistant", ANSWER), ("user", "Two")]
    assert (chat.texts("answer"), chat.error.text_content()) == ([ANSWER, ANSWER], "")


def test_a_message_past_the_context_comes_back(chat, server):
    chat.page.goto(server.url)
    chat.say("x" * 2000)
    assert "1024" in chat.error.text_content()
    assert (chat.box.input_value(), chat.texts("turn")) == ("x" * 2000, [])


def test_it_asks_for_the_key(chat, model):
    with serve(model, "--api-key", "sesame") as locked:
        chat.page.goto(locked.url)
        key = chat.page.get_by_label("API key")
        expect(key).to_be_focused()
        chat.say("Hi")
        for guess in ("鍵", "wrong"):
            key.fill(guess)
            key.press("Enter")
        expect(chat.error).to_have_text("The server refused that API key.")
        key.fill(" sesame ")
        key.press("Enter")
        chat.settle()
        assert (chat.texts("question"), chat.texts("answer")) == (["Hi"], [ANSWER])
        expect(key).to_be_hidden()


def test_a_phone_in_the_dark(chat, server):
    chat.page.set_viewport_size({"width": 320, "height": 480})
    chat.page.goto(server.url)
    for text in ("w" * 200, "Two"):
        chat.say(text)
    for part in (chat.box, chat.button("Send"), chat.button("New chat"), chat.page.locator("#log .note").last):
        expect(part).to_be_in_viewport(ratio=1)
    assert chat.page.evaluate("[...document.querySelectorAll('html, main')].map((e) => e.scrollWidth)") == [320, 320]

    def brightness(scheme):
        chat.page.emulate_media(color_scheme=scheme)
        return int(re.search(r"\d+", chat.page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness("dark") < 64 < 192 < brightness("light")
