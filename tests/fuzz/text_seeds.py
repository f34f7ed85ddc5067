"""Seeds from the tables of the tests of tokenizers, templates, schemas and tool calls, and saved sequences."""

import base64
import json
import random
import subprocess

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import call_support
import sample_schemas
import test_sentencepiece
import test_tokenizer
import test_tool_calls
from text_support import awkward_texts

CALL = {"id": "a1b2c3d4e", "type": "function", "function": {"name": "get", "arguments": '{"days": 1}'}}
TURNS = [
    {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
    {"role": "user", "content": "Rain?</s>", "name": "a"},
    {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": CALL["id"], "content": "No"},
]


def sequence(build, scratch):
    for count in (0, 1, 2, 7, 12, 15, 20):
        subprocess.run([build / "tests/fuzz/write_seed", scratch / "saved", str(count)], check=True)
        yield {"file": (scratch / "saved").read_bytes()[:-8]}


def small_tokenizers():
    """The files of each. A vocabulary of a dozen tokens loads many times faster than a trained one."""
    names = ["<unk>", "<s>", "</s>", "\u2581", "\u0120", "a", "b", "t", "h", "e", "ab", "th", "the", "<0xC3>", "<0xA9>"]
    vocabulary, merges = {name: index for index, name in enumerate(names)}, [("a", "b"), ("t", "h"), ("th", "e")]
    config = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": "{{ messages[0].content }}"}
    steps = [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    endings = [decoders.ByteLevel(), decoders.Sequence(steps), decoders.Metaspace(), None]
    cleaners = [*test_tokenizer.NORMALIZERS.values(), normalizers.Prepend("\u2581")]
    cutters = [*test_tokenizer.PRE_TOKENIZERS.values(), pre_tokenizers.Metaspace()]
    for index, pattern in enumerate(test_tokenizer.PATTERNS):
        cutters.append(pre_tokenizers.Split(Regex(pattern), test_tokenizer.BEHAVIORS[index % 5]))
    for index, cutter in enumerate(cutters):
        made = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=index % 2 == 1))
        made.normalizer, made.pre_tokenizer, made.decoder = cleaners[index % len(cleaners)], cutter, endings[index % 4]
        made.add_special_tokens(["<s>", "</s>"])
        made.add_tokens([AddedToken("don't", lstrip=True, single_word=index % 3 == 0)])
        made.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
        yield {"tokenizer.json": json.loads(made.to_str()), "tokenizer_config.json": config}
    yield {
        "vocab.json": vocabulary,
        "merges.txt": b"#version: 0.2\na b\nt h\n",
        "added_tokens.json": {"<a>": len(names)},
        "special_tokens_map.json": {"additional_special_tokens": ["<a>"]},
        "generation_config.json": {"eos_token_id": [1, 2]},
        "tokenizer_config.json": config | {"tokenizer_class": "GPT2Tokenizer"},
    }
    ranks = [*(bytes([byte]) for byte in range(256)), b"ab", b"abab"]
    listed = {str(258 + i): {"content": name, "special": True} for i, name in enumerate(["[gMASK]", "<sop>"])}
    yield {
        "tokenizer.model": b"".join(b"%s %d\n" % (base64.b64encode(word), rank) for rank, word in enumerate(ranks)),
        "tokenizer_config.json": {"tokenizer_class": "ChatGLM4Tokenizer", "added_tokens_decoder": listed},
    }
    for kind, settings, name in [("bpe", "llama", "ChatGLM"), ("bpe", "gemma", "Gemma"), ("unigram", "nfkc", "Llama")]:
        model = test_sentencepiece.model_of(kind, settings)
        del model.pieces[300 if model.trainer_spec.byte_fallback else 60 :]
        if model.normalizer_spec.precompiled_charsmap:  # The real one has 240 KB. This maps "\x01" to "b".
            units = [0] * 256
            units[1], units[2] = 1 | 1 << 8 | 3 << 10, 1 << 31
            trie = b"".join(unit.to_bytes(4, "little") for unit in units)
            model.normalizer_spec.precompiled_charsmap = len(trie).to_bytes(4, "little") + trie + b"b\0"
        yield {
            "tokenizer.model": model.SerializeToString(),
            "tokenizer_config.json": {"tokenizer_class": f"{name}Tokenizer"},
        }


def tokenizer(build, scratch):
    for files, text in zip(small_tokenizers(), reversed(awkward_texts(40)), strict=False):
        yield files | {"text": text.replace("\0", "") + " the abab don't<s>"}


def template(build, scratch):
    import test_template_language as language  # It brings in transformers, which the other seeds do without.

    yield from ({"template": line} for line in (language.RENDERED + language.REFUSED).splitlines() if line)
    rng = random.Random(1)
    values, arguments = language.entries(language.VALUES), language.ARGUMENTS.split("; ")
    for name in language.entries(language.FILTERS):
        yield {"template": f"{{{{ {rng.choice(['s', 'xs', rng.choice(values)])} | {name} }}}}"}
    for name in language.entries(language.METHODS):
        yield from ({"template": f"{{{{ s.{name}({given}) }}}}"} for given in ("", rng.choice(arguments)))
    for name in language.entries(language.TESTS):
        yield {"template": f"{{{{ {rng.choice(values)} is {name} }}}}"}
    for name in call_support.SIGNS:
        source = call_support.stand_in(name, "{% for m in messages %}{{ m.content }}{{ m | tojson }}{% endfor %}")
        yield {"template": source, "chat": {"messages": TURNS, "tools": call_support.TOOLS[1:]}}


def schema(build, scratch):
    rng = random.Random(1)
    yield from ({"schema": each} for each in sample_schemas.SCHEMAS.values())
    for _ in range(60):
        yield {"schema": sample_schemas.random_schema(rng), "text": json.dumps(sample_schemas.random_value(rng))}
    for pattern in [*sample_schemas.PATTERNS, r"^[\u00e9-\u4f60\d]{2,5}(?:a|\s)+?\x41$"]:
        yield {"schema": {"type": "string", "pattern": pattern, "maxLength": 9}, "text": '"ab\\u00e9'}


def splitter(build, scratch):
    chat = {"messages": [call_support.ASK], "tools": call_support.TOOLS}
    for name, (first, rest) in test_tool_calls.REPLIES.items():
        parts = {"template": call_support.stand_in(name), "chat": chat}
        yield parts | {"reply": "<think>\nHm.\n</think>\n\n" + first + rest}
        yield parts | {"reply": f"So:\n{first}{rest} The end.", "stop": "end"}
        for key in call_support.PROPERTIES:
            yield parts | {"reply": first.replace("scale", key).replace("1.50", '[-1e5, {"\\u00e9": null}]')}


def request(build, scratch):
    sampling = {"temperature": 0.5, "top_p": 0.9, "top_k": 5, "min_p": 0.1, "seed": 1, "max_tokens": 2, "n": 1}
    sampling |= {"stop": ["a"], "logit_bias": {"12": -100}, "presence_penalty": 1, "frequency_penalty": -1}
    sampling |= {"model": "tiny", "stream": True, "stream_options": {"include_usage": True}}
    for prompt in ("Hi", ["Hi"], [1, 2], [[3]]):
        yield {"completion": {"prompt": prompt, "logprobs": 2} | sampling}
    tools = {"tools": call_support.TOOLS[1:], "parallel_tool_calls": False}
    strict = {"name": "a", "strict": True, "schema": sample_schemas.record(a={"type": "integer", "minimum": 1})}
    for more in [
        sampling | {"logprobs": True, "top_logprobs": 2},
        {"reasoning_effort": "none", "chat_template_kwargs": {"a": 1}, "max_completion_tokens": 1},
        {"response_format": {"type": "json_object"}},
        tools | {"response_format": {"type": "json_schema", "json_schema": strict}},
        *(tools | {"tool_choice": choice} for choice in ("auto", "none", "required")),
        tools | {"tool_choice": {"type": "function", "function": {"name": "get_time"}}},
    ]:
        yield from ({"chat": {"messages": messages} | more} for messages in (TURNS, [call_support.ASK]))
