"""Constrained output, judged by the jsonschema package and by Python's own parsers."""

import base64
import datetime
import ipaddress
import itertools
import json
import math
import random
import re
import uuid
from typing import Literal

import pydantic
import pytest
from jsonschema import Draft202012Validator
from openai import pydantic_function_tool

from harness import driver, hub_model, run
from sample_schemas import SCHEMAS, ZOD_EMAIL, Cat, Dog, Ticket, Tree, random_schema, random_value, record, some


def ask(requests, model="tiny"):
    requests = [{**request, "schema": json.dumps(request["schema"])} for request in requests]
    return json.loads(run(driver("follow_schemas"), model, stdin=json.dumps(requests)).stdout)


def results(schema, **request):
    (answer,) = ask([{"schema": schema, **request}])
    assert "error" not in answer
    return answer["results"]


def accepted(schema, texts):
    return list(itertools.compress(texts, results(schema, texts=texts)))


def refusal(schema):
    return ask([{"schema": schema}])[0].get("error", "")


def distinct_keys(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def finite(numeral):
    assert math.isfinite(float(numeral))
    return float(numeral)


def validator(schema):
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def check(schema, text):
    assert text is not None, f"no whole reply for {schema}"
    value = json.loads(text, object_pairs_hook=distinct_keys, parse_float=finite, parse_constant=finite)
    json.dumps(value, ensure_ascii=False).encode()  # Fails on a lone surrogate.
    validator(schema).validate(value)
    return value


def walked(schema, walks):
    assert None not in walks, f"a dead end in {schema}"
    return [check(schema, bytes.fromhex(walk).decode()) for walk in walks]


def check_replies(model):
    requests = [{"schema": s, "replies": 10, "prompt": f"Give {name} as JSON."} for name, s in SCHEMAS.items()]
    replies = [(s, text) for s, a in zip(SCHEMAS.values(), ask(requests, model), strict=True) for text in a["results"]]
    assert (len(SCHEMAS), len(replies)) == (20, 200)
    for schema, text in replies:
        check(schema, text)
    assert len({text for _, text in replies}) > 100


@pytest.mark.parametrize("model", ["tiny", "tiny-sentencepiece"])
def test_200_replies_of_a_random_model_validate(model):
    check_replies(model)


@pytest.mark.slow
@pytest.mark.real_model
def test_200_replies_of_a_real_model_validate():
    check_replies(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))


def test_random_walks_through_random_schemas_end_in_valid_values():
    rng = random.Random(1)
    schemas = [*SCHEMAS.values(), *(random_schema(rng) for _ in range(500))]
    answers = ask([{"schema": schema, "walks": 10} for schema in schemas])
    for schema, answer in zip(schemas, answers, strict=True):
        assert re.search("no value satisfies|may both match|^$", answer.get("error", "")), schema
        walked(schema, answer.get("results", []))
    assert sum("results" in answer for answer in answers) > 350


def test_a_value_is_accepted_exactly_if_it_is_valid():
    rng = random.Random(2)
    cases = [(random_schema(rng, canonical=True), [random_value(rng) for _ in range(25)]) for _ in range(400)]
    layouts = itertools.cycle([{}, {"indent": 2}, {"separators": (",", ":")}, {"indent": "\t"}])
    requests = [
        {"schema": schema, "texts": [json.dumps(value, ensure_ascii=False, **next(layouts)) for value in values]}
        for schema, values in cases
    ]
    verdicts = []
    for (schema, values), answer in zip(cases, ask(requests), strict=True):
        if "may both match" in answer.get("error", ""):
            continue
        judge = validator(schema)
        expected = [judge.is_valid(value) for value in values]
        assert answer.get("results", [False] * len(values)) == expected, json.dumps([schema, answer.get("error")])
        verdicts += expected
    assert min(verdicts.count(True), verdicts.count(False)) > 1500


def test_only_json_is_accepted():
    good = ["0", "-0.5", "1E+22", r'"\ud83d\uDE00\/\u00e9"', '{"a":1,"b":{"a":2}}', "[ ]", "[\n" + " " * 64 + "]"]
    good += [str(2**63 - 1), "[" * 64 + "]" * 64]
    bad = ["", "01", "1.", ".5", "+1", "-", "1e", "1e400", "NaN", "tru", "[1,]", "[,1]", "[1 2]", '{"a"}', '{"a":1,}']
    bad += ["[1}", r'"\ud83d"', r'"\ude00"', r'"\ud83d\u0041"', r'"\u0000"', r'"\x41"', '"\n"', '{"a":1,"a":2}']
    bad += [r'{"a":1,"\u0061":2}', "[  ]", "[\n\n]", "[\n" + " " * 65 + "]", " 1", "1 ", "{}{}", str(2**63)]
    assert accepted(True, [*good, *bad, "[" * 65 + "]" * 65]) == good


def test_other_keys_come_last_and_only_when_the_schema_asks():
    schema = record("a", a={"type": "null"}, b={"type": "null"})
    texts = ['{"b":null}', '{"b":null,"c":1}', '{"b":null,"a":1}', r'{"b":null,"\u0062":1}', '{"c":1,"b":null}']
    assert accepted(schema, texts) == texts[:1]
    assert accepted({**schema, "additionalProperties": {"type": "integer"}}, texts) == texts[:2]


def test_long_and_ambiguous_replies_stay_in_bounds():
    keys = [json.dumps({str(i): [[i]] * 5 for i in range(count)}) for count in (4096, 4097)]
    assert results({"type": "object"}, texts=[*keys, keys[0].replace('"4095"', '"1"')]) == [True, False, False]
    either = {"anyOf": [{"type": "string"}, {"maxLength": 9}, {"type": "integer"}, {"type": "number"}]}
    last = {"anyOf": [some(either, 0, 99), some({"type": ["string", "integer", "null"]}, 0, 99)]}
    assert results(last, texts=[json.dumps(["a", 1] * 40 + [None])]) == [True]
    doubling = {"anyOf": [some({"$ref": "#"}, 0, 1), some({"$ref": "#"}, 0, 2)]}
    assert results(doubling, texts=["[" * 64 + "]" * 64, "[" * 64 + "]" * 63]) == [True, False]


def test_number_bounds_are_exact():
    rng = random.Random(3)
    edges = [0, 0.1, 0.3, 1e-7, 1.5, 9.99, 10, 255, 1e15, 2**53 + 1, 2.0**60, 2**63 - 1, 1e30]
    schemas = []
    for _ in range(300):
        low, high = sorted(rng.choice(edges) * rng.choice([1, -1]) for _ in range(2))
        bounds = {rng.choice(["minimum", "exclusiveMinimum"]): low, rng.choice(["maximum", "exclusiveMaximum"]): high}
        schemas.append({"type": rng.choice(["integer", "number"]), **bounds})
    texts = [sign + t for sign in ("", "-") for t in ("0.1", "0.3", "0.0000001", "0.29999", "9.99", "10", "255", "256")]
    texts += [str(sign * (n + d)) for sign in (1, -1) for n in (2**53 + 1, 2**60, 2**63 - 2) for d in (-1, 0, 1)]
    for schema, answer in zip(schemas, ask([{"schema": s, "texts": texts, "walks": 5} for s in schemas]), strict=True):
        found, judge = answer.get("results", [False] * len(texts)), validator(schema)
        assert found[: len(texts)] == [judge.is_valid(json.loads(text)) for text in texts], schema
        walked(schema, found[len(texts) :])


def test_older_drafts_spellings():
    assert accepted({"minimum": 1, "exclusiveMinimum": True}, ["1", "2"]) == ["2"]
    pair = {"items": [{"const": 1}], "additionalItems": {"const": 2}}
    assert accepted(pair, ["[1,2]", "[1,1]", "[2]"]) == ["[1,2]"]


def test_pydantic_reads_what_its_schemas_and_the_openai_clients_lead_to():
    class Order(pydantic.BaseModel):
        ticket: Ticket = pydantic.Field(description="Beside a reference")
        tree: Tree | None = None
        pet: Cat | Dog = pydantic.Field(discriminator="kind")
        size: Literal[1, "é", None]
        share: float = pydantic.Field(gt=0, le=0.3)
        point: tuple[int, bool]
        at: datetime.datetime
        code: str = pydantic.Field(pattern=r"^\w+( \w+){0,3}$", min_length=4, max_length=9)

    for schema in (Order.model_json_schema(), pydantic_function_tool(Order)["function"]["parameters"]):
        for value in walked(schema, results(schema, walks=50)):
            Order.model_validate_json(json.dumps(value))


def test_a_union_that_recurs_in_each_of_its_branches_is_proved_once():
    def union(*kinds):
        return {"oneOf": [{"$ref": f"#/$defs/{kind}"} for kind in kinds], "discriminator": {"propertyName": "kind"}}

    nodes = {str(i): record("kind", "next", kind={"const": i}, next=union(*range(40))) for i in range(40)}
    schema = {**union(*range(40)), "$defs": nodes}
    texts = ['{"kind":3,"next":{"kind":39}}', '{"kind":3,"next":{}}', '{"kind":40}']
    assert accepted(schema, texts) == texts[:1]
    # What one place proves with the help of its own keywords does not hold in another.
    plain = {"oneOf": union(0, 1)["oneOf"]}
    for helped in (union(0, 1), {**plain, "required": ["kind"]}):
        assert refusal({**record(a=helped), "$defs": nodes}) == ""
        assert "'oneOf' at #/properties/b" in refusal({**record(a=helped, b=plain), "$defs": nodes})


def random_pattern(rng, depth=2):
    def part():
        atoms = ["a", "b", ".", "[ab]", "[^a]", r"\d", r"\W", r"[^\s1]", "[a-]", r"\x61"]
        atom = f"(?:{random_pattern(rng, depth - 1)})" if depth and rng.random() < 0.3 else rng.choice(atoms)
        return atom + rng.choice(["", "", "", "*", "+", "?", "{2}", "{0,2}", "{2,}", "{0}", "+?"])

    return "|".join("".join(part() for _ in range(rng.randint(1, 2))) for _ in range(rng.randint(1, 2)))


def test_patterns_agree_with_pythons():
    rng = random.Random(4)
    frames = ["{}", "^{}", "{}$", "^({})$", "^(?!{})", "^(?={})(?!.*b$).*a"]
    patterns = [rng.choice(frames).format(random_pattern(rng)) for _ in range(200)]
    words = ["".join(word) for size in range(4) for word in itertools.product("ab1- ", repeat=size)]
    requests = [{"schema": {"pattern": p}, "texts": [json.dumps(word) for word in words]} for p in patterns]
    for pattern, answer in zip(patterns, ask(requests), strict=True):
        assert answer.get("results", [False] * len(words)) == [bool(re.search(pattern, w)) for w in words], pattern
    schemas = [{"pattern": p, "minLength": 3, "maxLength": 5} for p in [*patterns, ZOD_EMAIL, "^[😀-😏é]+$"]]
    for schema, answer in zip(schemas, ask([{"schema": s, "walks": 10} for s in schemas]), strict=True):
        if "error" in answer:
            assert "no value satisfies" in answer["error"], schema
            assert not any(re.search(schema["pattern"], word) for word in words if len(word) == 3), schema
        walked(schema, answer.get("results", []))


PARSERS = {
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "date-time": datetime.datetime.fromisoformat,
    "duration": lambda text: re.fullmatch(r"P(?=.)(\d+W|(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+S)?)?)", text)[0],
    "uuid": uuid.UUID,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "hostname": lambda text: text.encode("idna"),
    "byte": lambda text: base64.b64decode(text, validate=True),
    "base64": lambda text: base64.b64decode(text, validate=True),
    **{f"uuid{n}": pydantic.TypeAdapter(getattr(pydantic, f"UUID{n}")).validate_python for n in (1, 3, 4, 5, 6, 7, 8)},
    "uri-reference": str,
    "email": str,
    "uri": str,
}


@pytest.mark.parametrize("name", PARSERS)
def test_formats_are_read_by_ordinary_parsers(name):
    assert PARSERS[name] is not str or name in Draft202012Validator.FORMAT_CHECKER.checkers
    for value in walked({"format": name}, results({"format": name}, walks=100)):
        PARSERS[name](value)


def test_dates_are_those_of_the_calendar():
    days = itertools.product([0, 1, 4, 1900, 2000, 2023, 2024], range(14), [0, 1, 28, 29, 30, 31, 32])
    texts = [f'"{year:04}-{month:02}-{day:02}"' for year, month, day in days]
    judge = validator({"format": "date"})
    assert accepted({"format": "date"}, texts) == [text for text in texts if judge.is_valid(json.loads(text))]


def test_every_keyword_of_the_judge_is_enforced_or_refused_by_name_and_place():
    enforced = """$ref additionalProperties allOf anyOf const enum exclusiveMaximum exclusiveMinimum format items
        maxItems maxLength maximum minItems minLength minimum multipleOf oneOf pattern prefixItems properties required
        type"""
    others = {*Draft202012Validator.VALIDATORS, "dependencies", "$recursiveRef"} - set(enforced.split())
    assert {"not", "uniqueItems"} < others
    for name in others:
        error = refusal({"properties": {"a/b": {"anyOf": [{}, {name: {"const": 1}}]}}})
        assert error == f"the JSON Schema: '{name}' at #/properties/a~1b/anyOf/1: this keyword is not supported"
    notes = {"title": "T", "default": {"not": 1}, "x-order": 1, "uniqueItems": False, "properties": {"not": True}}
    assert accepted({**notes, "schema": {}}, ['{"not":1}']) == ['{"not":1}']


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (False, "no value satisfies"),
        ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "no value satisfies"),
        (record(next={"$ref": "#"}), "no value satisfies"),
        ({"pattern": "^(ab)*$", "minLength": 3, "maxLength": 3}, "no value satisfies"),
        ({"required": ["a"], "additionalProperties": False}, "no value satisfies"),
        ({"$ref": "#"}, "lead straight back"),
        ({"$ref": "#/$defs/gone"}, "'$ref' at #: there is no schema at '#/$defs/gone'"),
        ({"$ref": "other.json"}, "'other.json' is not supported"),
        ({"items": {"$id": "other.json"}}, "'$id' at #/items"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "'oneOf' at #: branches 0 and 1"),
        ({"format": "iri"}, "'format' at #: 'iri' is not supported"),
        ({"multipleOf": 0.1}, "'multipleOf' at #: only whole"),
        ({"pattern": r"(a)\1"}, r"'pattern' at #: the escape \1"),
        ({"pattern": "a(?=b)"}, "lookaround"),
        ({"pattern": "^(?!a)b|c"}, "inside a group"),
        ({"pattern": "^a{2}{3}$"}, "nothing to repeat"),
        ({"pattern": "[a-z&&[^b]]"}, "&& in a class"),
        ({"name": "city", "strict": True, "schema": {"type": "null"}}, "give what is under 'schema'"),
        ({"oneOf": [{"$ref": 1}, {}]}, "'$ref' at #/oneOf/0: it must be a string"),
        ({"anyOf": [{"pattern": f"^(?<{'a' * 4000}>{i}){{1500}}"} for i in range(9)]}, "steps of work"),
        ({"pattern": "(a"}, "not closed"),
        ({"pattern": "[a"}, "ends too early"),
        ({"type": "str"}, "'type' at #: it must be the name of a JSON type"),
        ({"minLength": -1}, "'minLength' at #: it must be a whole number"),
        ([], "must be an object"),
        ({"pattern": "((a{99}){99}){99}"}, "limit of 16384 steps"),
        ({"pattern": "a[ab]{20}$"}, "limit of 4096 states"),
        ({"allOf": [{"anyOf": [{"const": 1}, {"minimum": 0}]}] * 60}, "steps of work"),
        ({"pattern": "^a*$", "minLength": 10**9}, "steps of work"),
    ],
)
def test_a_bad_schema_is_refused_with_its_cause(schema, words):
    assert words in refusal(schema)


def nested(depth):
    return some(nested(depth - 1)) if depth else {"type": "null"}


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        (64, nested),
        (4096, lambda n: {"properties": {str(i): {"type": "null"} for i in range(n)}}),
        (512, lambda n: {"anyOf": [{"maxLength": i} for i in range(n)]}),
        (256, lambda n: {"allOf": [{}] * (n - 1)}),
        (4096, lambda n: {"pattern": "[" + "a" * (n - 2) + "]"}),
        (64, lambda n: {"pattern": "(" * n + ")" * n}),
        (32, lambda n: {"pattern": "^" + "(?=a)" * (n - 1)}),
    ],
)
def test_a_limit_is_reached_but_not_passed(limit, make):
    assert refusal(make(limit)) == ""
    assert re.search(rf"limits? of {limit}\b", refusal(make(limit + 1)))
