"""What the Python and Java packages offer, as facts for interface.py."""

import inspect
import os
import re
import typing
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import BUILD, cmake_cache, run

Facts = Iterator[tuple[str, str]]

JAR = BUILD / "bindings/java/dunnock.jar"
PROTOCOLS = ("__len__", "__iter__", "__next__", "__enter__", "__exit__")


def function_facts(name: str, function: Callable[..., Any]) -> Facts:
    """The function's own fact lists what it requires, so that a new parameter passes only if it is optional."""
    required = []
    for place, parameter in enumerate(p for p in inspect.signature(function).parameters.values() if p.name != "self"):
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = typing.get_args(parameter.annotation)
            yield from ((f"{name}({key})", "keyword = None") for key in options.__annotations__)
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            passed = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"position {place}"
            is_required = parameter.default is parameter.empty
            required += [parameter.name] * is_required
            yield f"{name}({parameter.name})", passed if is_required else f"{passed} = {parameter.default!r}"
    yield name, f"needs ({', '.join(required)})"


def _class_facts(name: str, kind: type, exported: list[Any]) -> Facts:
    yield name, "class"
    for base in kind.__mro__[1:-1]:
        if base in exported or base.__module__ == "builtins":
            yield f"{name} is {base.__name__}", "base"
    for owner in (base for base in kind.__mro__ if base.__module__.startswith("dunnock")):
        for member in {*vars(owner), *inspect.get_annotations(owner)}:
            if member.startswith("_") and member not in PROTOCOLS:
                continue
            if inspect.isfunction(method := getattr(kind, member, None)):
                yield from function_facts(f"{name}.{member}", method)
            else:
                yield f"{name}.{member}", "attribute"


def python_facts(folder: Path) -> Facts:
    from package_support import dunnock  # Late, since it skips where the library cannot load.

    exported = [getattr(dunnock, name) for name in dunnock.__all__]
    for name, value in zip(dunnock.__all__, exported, strict=True):
        if isinstance(value, type):
            yield from _class_facts(f"python {name}", value, exported)
        else:
            yield from function_facts(f"python {name}", value)
    yield from function_facts("python Model.__init__", dunnock.Model.__init__)  # The other classes are only received.
    yield "python __version__", type(dunnock.__version__).__name__


def java_facts(folder: Path) -> Facts:
    """From the compiled classes. An interface's own fact lists what a class that implements it must have."""
    if not JAR.exists() and "DUNNOCK_REQUIRE_JAVA" not in os.environ:
        pytest.skip("this build was made without a JDK")
    with zipfile.ZipFile(JAR) as jar:
        classes = [name.removesuffix(".class") for name in jar.namelist() if name.endswith(".class")]
    javap = Path(cmake_cache()["Java_JAVAC_EXECUTABLE"]).with_name("javap")
    listing = run(javap, "-protected", "-constants", "-cp", JAR, *classes).stdout
    listing = re.sub(r"\b(java\.lang\.|dunnock\.|synchronized |native )", "", listing)
    for kind, name, bases, body in re.findall(r"^public (.*?(?:class|interface)) (\S+)(.*) \{\n([^}]*)", listing, re.M):
        needs = re.findall(r"abstract .*?(\w+)\(", body)
        yield f"java {name}", f"{kind}, needs ({', '.join(needs)})" if needs else kind
        for base in re.findall(r"(?:extends |implements |,)\s*([\w.$]+(?:<.*?>)?)", bases):
            yield f"java {name} is {base}", "base"
        for before, member, after in re.findall(r"^  ([^(=\n]*) ([\w$]+(?:\(.*\))?)(.*);", body, re.M):
            yield f"java {name}.{member}", before + after
