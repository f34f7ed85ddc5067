// Text from the user and from the server enters the document only as text nodes, so markup in it stays text.

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));

// Those of `dunnock run`. The API's own defaults filter nothing, under which a small model soon loses its way.
const SAMPLING = { temperature: 0.7, top_k: 40, top_p: 0.95 };

let apiKey = "";
let chat = newChat();
let running = null; // The AbortController of the reply under way.
let awaitsKey = false; // The message in the box was refused for want of a key.

// ---- The server ----

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function call(path, options = {}) {
  const headers = { ...options.headers, ...(apiKey && { Authorization: `Bearer ${apiKey}` }) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, body?.error?.message ?? `The server answered with status ${response.status}.`);
}

// Asked before each turn, since the server may have been restarted with another model.
async function findModel(signal) {
  const response = await call("v1/models", { signal });
  const { id } = (await response.json()).data[0];
  ui.model.textContent = id.split("/").pop();
  ui.model.title = id;
  return id;
}

// Only [DONE] tells a whole stream from one that was cut between two events.
async function* readChunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new Error("The reply broke off.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

async function requestReply(messages, signal) {
  const response = await call("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Conversation-Id": chat.id },
    body: JSON.stringify({ model: await findModel(signal), messages, stream: true, ...SAMPLING }),
    signal,
  });
  return readChunks(response);
}

// ---- What is shown ----

// The view follows the end of the conversation, unless the user has scrolled up from it.
let followsEnd = true;
let lastTop = 0;
ui.scroller.addEventListener("scroll", () => {
  const { scrollHeight, scrollTop, clientHeight } = ui.scroller;
  followsEnd = scrollHeight - scrollTop - clientHeight < 8 || (followsEnd && scrollTop >= lastTop);
  lastTop = scrollTop;
});
const sizes = new ResizeObserver(() => {
  if (followsEnd) ui.scroller.scrollTop = ui.scroller.scrollHeight;
});
sizes.observe(ui.log);
sizes.observe(ui.scroller);
// What the user unfolds stays where it is.
ui.log.addEventListener("click", (event) => {
  if (event.target.matches("summary") && !running) followsEnd = false;
});

function addTurn(question) {
  ui.log.querySelector(".dropped")?.remove();
  const root = ui.turn.content.firstElementChild.cloneNode(true);
  const part = (name) => root.querySelector(`.${name}`);
  part("question").textContent = question;
  ui.log.append(root);
  followsEnd = true;
  return { root, reasoning: part("reasoning"), answer: part("answer"), note: part("note") };
}

function describe(finishReason, timings = {}) {
  const { predicted_n: count, predicted_per_second: decode, prompt_per_second: prefill } = timings;
  const parts = [
    finishReason === "length" && "Cut at the length limit",
    count && `${count} ${count === 1 ? "token" : "tokens"}`,
    decode && `${decode.toFixed(1)} tokens/s`,
    prefill && `prompt at ${prefill.toFixed(0)} tokens/s`,
  ];
  return parts.filter(Boolean).join(" \u00b7 ");
}

function showChunk(turn, chunk) {
  const { delta, finish_reason: finishReason } = chunk.choices[0] ?? {};
  if (delta?.reasoning_content) {
    turn.reasoning.parentElement.hidden = false;
    turn.reasoning.append(delta.reasoning_content);
  }
  if (delta?.content) turn.answer.append(delta.content);
  if (finishReason) turn.note.textContent = describe(finishReason, chunk.timings);
}

function showError(error) {
  if (error.status !== 401) {
    ui.error.textContent = error.message;
    return;
  }
  ui.error.textContent = apiKey ? "The server refused that API key." : "This server needs an API key.";
  ui.unlock.hidden = false;
  ui.key.focus();
}

function fitBox() {
  ui.message.style.height = "auto";
  ui.message.style.height = `${ui.message.scrollHeight + 2}px`;
}

function setBox(text) {
  ui.message.value = text;
  fitBox();
}

function setRunning(controller) {
  running = controller;
  // A button that is hidden would take the keyboard's focus with it.
  if ([ui.send, ui.stop].includes(document.activeElement)) ui.message.focus();
  ui.send.hidden = Boolean(running);
  ui.stop.hidden = !running;
}

// ---- The conversation ----

// A proxy keeps a chat on one replica by its id. crypto.randomUUID is absent from pages served over plain HTTP.
function newChat() {
  return { id: crypto.getRandomValues(new Uint32Array(4)).join("-"), messages: [] };
}

// Leaves a turn out of the conversation, and puts its message back in the box, before whatever was typed since.
function takeBack(turn, text) {
  setBox([text, ui.message.value].filter(Boolean).join("\n"));
  turn.root.classList.add("dropped");
  turn.note.textContent = "Not part of the conversation. Your message is back in the box.";
  if (!turn.answer.textContent && !turn.reasoning.textContent) turn.root.remove();
}

async function send() {
  const text = ui.message.value;
  if (running || !text.trim()) return;
  const controller = new AbortController();
  const question = { role: "user", content: text };
  setRunning(controller);
  setBox("");
  ui.error.textContent = "";
  const turn = addTurn(text);
  turn.root.setAttribute("aria-busy", "true");

  let failure = null;
  try {
    for await (const chunk of await requestReply([...chat.messages, question], controller.signal)) {
      showChunk(turn, chunk);
    }
  } catch (error) {
    failure = error;
  }
  if (running !== controller) return; // A new chat has begun.

  const stopped = failure && controller.signal.aborted;
  controller.abort();
  setRunning(null);
  awaitsKey = failure?.status === 401;
  turn.root.removeAttribute("aria-busy");
  if (!failure || (stopped && turn.answer.textContent)) {
    chat.messages.push(question, { role: "assistant", content: turn.answer.textContent });
    if (stopped) turn.note.textContent = "Stopped";
  } else {
    takeBack(turn, text);
    if (!stopped) showError(failure);
  }
}

ui.composer.addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});

ui.message.addEventListener("input", fitBox);

// Enter and Escape belong to an input method while it composes. Safari marks its last key only by the code 229.
const isComposing = (event) => event.isComposing || event.keyCode === 229;

ui.message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
  event.preventDefault();
  send();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !isComposing(event)) running?.abort();
});

ui.stop.addEventListener("click", () => running?.abort());

ui.new.addEventListener("click", () => {
  running?.abort();
  setRunning(null);
  chat = newChat();
  ui.log.replaceChildren();
  ui.error.textContent = "";
  ui.message.focus();
});

ui.unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  apiKey = ui.key.value.trim();
  ui.key.value = "";
  ui.unlock.hidden = true;
  ui.error.textContent = "";
  ui.message.focus();
  if (awaitsKey && ui.message.value.trim()) {
    send();
  } else {
    findModel().catch(showError);
  }
});

findModel().catch(showError);
