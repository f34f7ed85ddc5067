"""`chat` and `complete`, which a model and a sequence both have."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, SupportsIndex, Unpack, overload

from . import _arguments as arguments
from . import _tokenizer as tokenizer
from ._errors import InvalidArgumentError
from ._native import Owned
from ._options import ChatOptions, Messages, ReplyOptions, chat_struct, given, reply_struct
from ._results import Reply
from ._stream import Loan, Stream
from ._structs import DNK_ENCODE_ADD_SPECIAL, dnk_chat

Prompt = str | Iterable[SupportsIndex]


class Speaker(ABC):
    _can_draft = False

    @abstractmethod
    def _model(self) -> Owned: ...

    @abstractmethod
    def _longest_prompt(self) -> int:
        """In tokens, or 0 for any length."""

    @abstractmethod
    def _lend(self) -> Loan: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        self._model()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a model or a sequence cannot be copied or pickled; see Sequence.save")

    @overload
    def chat(self, messages: Messages, *, stream: Literal[False] = False, **options: Unpack[ChatOptions]) -> Reply: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **options: Unpack[ChatOptions]) -> Stream: ...
    @overload
    def chat(self, messages: Messages, *, stream: bool, **options: Unpack[ChatOptions]) -> Reply | Stream: ...

    def chat(self, messages: Messages, *, stream: bool = False, **options: Unpack[ChatOptions]) -> Reply | Stream:
        """Answers a conversation, or a str as the user's one message. `ChatOptions` lists the keywords.

        Give the whole conversation each time: only what follows the prefix that it shares with the last one runs.
        """
        chosen = given("chat", options, ChatOptions.__optional_keys__)
        chat = chat_struct(messages, chosen)
        chat.context = self._longest_prompt()
        return self._speak(tokenizer.encode_chat(self._model(), chat), chat, chosen, stream)

    @overload
    def complete(self, prompt: Prompt, *, stream: Literal[False] = False, **options: Unpack[ReplyOptions]) -> Reply: ...
    @overload
    def complete(self, prompt: Prompt, *, stream: Literal[True], **options: Unpack[ReplyOptions]) -> Stream: ...
    @overload
    def complete(self, prompt: Prompt, *, stream: bool, **options: Unpack[ReplyOptions]) -> Reply | Stream: ...

    def complete(self, prompt: Prompt, *, stream: bool = False, **options: Unpack[ReplyOptions]) -> Reply | Stream:
        """Continues a text or token ids, with no chat template. `ReplyOptions` lists the keywords.

        A text gets the tokenizer's BOS, and may spell special tokens.
        """
        chosen = given("complete", options, ReplyOptions.__optional_keys__)
        if isinstance(prompt, str):
            prompt = tokenizer.encode(self._model(), prompt, DNK_ENCODE_ADD_SPECIAL, self._longest_prompt())
        return self._speak(prompt, None, chosen, stream)

    def _speak(
        self, prompt: Iterable[SupportsIndex], chat: dnk_chat | None, options: Mapping[str, Any], streams: bool
    ) -> Reply | Stream:
        streams = arguments.switch("stream", streams)
        tokens, settings = arguments.tokens(prompt), reply_struct(options, chat)
        if not tokens:
            raise InvalidArgumentError("the prompt is empty: a reply needs at least one token to continue")
        lenders = [self]
        match options.get("draft"):
            case None:
                pass
            case "lookup":
                settings.lookup = True
            case Speaker(_can_draft=True) as draft:
                lenders.append(draft)
            case _:
                raise InvalidArgumentError('draft must be a Model or "lookup"')

        stream = Stream(tokens, settings, tuple(lender._lend() for lender in lenders))
        if streams:
            return stream
        with stream:
            for _ in stream:
                pass
        return stream.reply
