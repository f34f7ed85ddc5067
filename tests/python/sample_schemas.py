"""Schemas as pydantic, zod and people write them, and seeded random ones."""

import datetime
import enum
import random
import uuid
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter


def record(*optional, **properties):
    return {"type": "object", "properties": properties, "required": [key for key in properties if key not in optional]}


def text(most, **more):
    return {"type": "string", "maxLength": most, **more}


def some(items, least=1, most=3):
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


class Level(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Ticket(BaseModel):
    id: uuid.UUID
    level: Level = Field(description="How urgent it is")
    due: datetime.date | None = None


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    barks: bool


class Tree(BaseModel):
    value: int = Field(ge=0, lt=100)
    left: "Tree | None" = None


ZOD_EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
BOOLEAN = {"type": "boolean"}

# What to ask for, and its schema.
SCHEMAS = {
    "a person's name": {**record(name={"type": "string"}), "additionalProperties": False},
    "a ticket": Ticket.model_json_schema(),
    "a pet": TypeAdapter(Annotated[Cat | Dog, Field(discriminator="kind")]).json_schema(),
    "a tree": Tree.model_json_schema(),
    "a point": TypeAdapter(tuple[int, float, bool]).json_schema(),
    "one empty object": {"type": "object"},
    "one colour": {"enum": ["red", "re", "grün", "紅", 'a "b"', 1, 12, 1.5, None, [1, {"a": True}]]},
    "a year": {"type": "integer", "exclusiveMinimum": 1899, "maximum": 2100, "multipleOf": 4},
    "a place": record(lat={"type": "number", "minimum": -90, "maximum": 90}, p={"exclusiveMinimum": 0, "maximum": 0.1}),
    "a few tags": some(text(12, minLength=2), 2, 4),
    "a meeting": record(at={"type": "string", "format": "date-time"}, lasts={"type": "string", "format": "duration"}),
    "a product code": record(code={"type": "string", "pattern": r"^[A-Z]{2,3}-\d{4}(/[a-f])?$"}),
    "an address for mail": record(mail=text(30, format="email", pattern=ZOD_EMAIL)),
    "a server": record(ip={"format": "ipv4"}, url=text(30, format="uri")),
    "two scores by name": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": BOOLEAN},
    "a note": record(
        "title", "done", title={"type": ["string", "null"], "maxLength": 20}, n={"const": 3}, done=BOOLEAN
    ),
    "a result": {"anyOf": [record(ok=BOOLEAN), record(ok=BOOLEAN, why=text(16)), some({"type": "null"})]},
    "a book": {
        "definitions": {"a/b": record(title=text(20))},
        "allOf": [{"$ref": "#/definitions/a~1b"}, record(title={"minLength": 3}, sold=BOOLEAN)],
    },
    "a route": {"type": "array", "prefixItems": [{"const": "go"}, text(8)], "items": BOOLEAN, "maxItems": 4},
    "a short table": record("never", **{'名 "前"': some(some({"enum": [0, 1]}, 2, 2), 1, 2), "never": False}),
}

KEYS = ["a", "ab", "b", 'é"']
NUMBERS = [-10, -1, -0.5, 0, 0.25, 1, 2, 2.5, 3, 10, 12, 100]
SCALARS = [None, True, False, "", "a", "ab", "ba", "abab", "é😀", "a\nb", *NUMBERS]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["^a", "b$", "^(ab)*$", "^.{2}$", r"\W", "^[^b]+$", "^(?!a)"]


def random_value(rng: random.Random, depth=2):
    kind = rng.randrange(4) if depth else 0
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {key: random_value(rng, depth - 1) for key in KEYS if rng.random() < 0.5}
    return rng.choice(SCALARS)


def random_schema(rng: random.Random, depth=2, canonical=False):
    """A canonical schema lets every valid value through, as random_value orders its keys."""
    if rng.random() < 0.1:
        return rng.random() < 0.7

    def inner():
        return random_schema(rng, depth - 1, canonical)

    def member():
        return {"$ref": "#"} if rng.random() < 0.1 else inner()

    makers = {
        "enum": lambda: [random_value(rng, 1) for _ in range(6)],
        "pattern": lambda: rng.choice([p for p in PATTERNS if not canonical or p != r"\W"]),
        "multipleOf": lambda: rng.choice([2, 3]),
    }
    for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[name] = lambda: rng.choice(NUMBERS)
    for name in ("minLength", "maxLength", "minItems", "maxItems"):
        makers[name] = lambda: rng.randrange(4)
    schema = {name: make() for name, make in makers.items() if rng.random() < 0.15}
    if canonical or rng.random() < 0.7:
        schema["type"] = rng.sample(TYPES, rng.randint(1, 6))
    if canonical or rng.random() < 0.3:
        schema |= {"properties": dict.fromkeys(KEYS, True), "required": rng.sample(KEYS, rng.randrange(2))}
    if depth == 0:
        return schema
    if rng.random() < 0.5:
        schema["properties"] = {key: member() for key in KEYS if canonical or rng.random() < 0.5}
    schema |= {name: member() for name in ("items", "additionalProperties") if rng.random() < 0.3}
    for name in ("prefixItems", "anyOf", "allOf", "oneOf"):
        if rng.random() < 0.15:
            schema[name] = [inner(), inner()]
    return schema
