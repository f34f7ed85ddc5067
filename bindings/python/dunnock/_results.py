"""What a model says. Pieces and replies are strings, with the rest as attributes."""

import ctypes
import json
import random
import string
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from ._structs import dnk_piece

FinishReason = Literal["stop", "length", "context", "tool_calls"]

FINISH_REASONS: tuple[FinishReason | None, ...] = (None, "stop", "length", "context", "tool_calls")


@dataclass(frozen=True)
class ToolCall:
    id: str
    """For the `tool_call_id` of the message that answers it."""
    name: str
    arguments: dict[str, Any]


class Piece(str):
    """The text that became certain with one token: whole characters, and perhaps none."""

    token: int | None
    """None if the reply ended with no new token."""
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    """Those that became whole with this token."""
    logprob: float | None
    """With `logprobs`. It is the model's own, before biases, constraints and temperature."""
    top_logprobs: dict[int, float]
    """By token, likeliest first."""
    finish_reason: FinishReason | None
    """Set in the last piece."""


class Reply(str):
    """The text of a whole reply, without reasoning or tool calls."""

    pieces: tuple[Piece, ...]
    finish_reason: FinishReason | None
    """None if it has not ended, or was interrupted."""
    prompt_tokens: int
    cached_tokens: int
    """How many of the prompt's tokens did not have to run."""

    @property
    def tokens(self) -> list[int]:
        """The generated ids, with the one that ended the turn."""
        return [piece.token for piece in self.pieces if piece.token is not None]

    @property
    def reasoning(self) -> str:
        return "".join(piece.reasoning for piece in self.pieces)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for piece in self.pieces for call in piece.tool_calls]

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, to add to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": str(self)}
        if reasoning := self.reasoning:
            message["reasoning_content"] = reasoning
        if calls := self.tool_calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in calls
            ]
        return message


def _new_call_id() -> str:
    """Mistral's templates take only nine letters and digits."""
    return "".join(random.SystemRandom().choices(string.ascii_letters + string.digits, k=9))


def copy_piece(lent: dnk_piece, with_logprob: bool) -> Piece:
    piece = Piece(ctypes.string_at(lent.text, lent.size).decode())
    piece.token = lent.token if lent.token >= 0 else None
    piece.reasoning = ctypes.string_at(lent.reasoning, lent.reasoning_size).decode()
    piece.tool_calls = tuple(
        ToolCall(_new_call_id(), call.name.decode(), json.loads(call.arguments))
        for call in lent.calls[: lent.call_count]
    )
    piece.logprob = lent.logprob if with_logprob and piece.token is not None else None
    piece.top_logprobs = {entry.token: entry.value for entry in lent.top[: lent.top_count]}
    piece.finish_reason = FINISH_REASONS[lent.finish]
    return piece


def join_pieces(pieces: Iterable[Piece], prompt_tokens: int, cached_tokens: int) -> Reply:
    pieces = tuple(pieces)
    reply = Reply("".join(pieces))
    reply.pieces, reply.prompt_tokens, reply.cached_tokens = pieces, prompt_tokens, cached_tokens
    reply.finish_reason = pieces[-1].finish_reason if pieces else None
    return reply
