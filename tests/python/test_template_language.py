"""The template language, snippet by snippet and in seeded combinations, against Jinja2."""

import itertools
import random
import time
import unicodedata

import pytest

from harness import foreign_locale
from template_judge import check, ours, reference

# Python warns as it compiles what Jinja2 makes of some senseless expressions.
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")

VARIABLES = {
    "n": None,
    "s": " Héllo, wörld 世界 ",
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [1.5, None], "items": "own", "_p": 2},
    "ms": [
        {"role": "user", "content": "Hi", "k": 2},
        {"role": "Assistant", "content": None, "k": 1, "f": {"name": "x"}},
        {"role": "user", "content": "bye", "k": 1},
    ],
    "tree": [{"v": 1, "c": [{"v": 2, "c": [{"v": 3}]}, {"v": 4}]}, {"v": 5}],
}

# One template a line. Jinja2 must render each of these.
RENDERED = r"""
{% set x = 1 %}{% for i in xs %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}{{ i }}
{% for i in xs %}{% if loop.first %}{% set y = i %}{% endif %}[{{ y }}]{% endfor %}
{% if true %}{% set y = 2 %}{% endif %}{{ y }}
{% for i in xs %}[{{ s }}]{% endfor %}{% set s = 1 %}{{ s }}
{% for i in xs %}[{{ s }}]{% endfor %}{% if n %}{% set s = 1 %}{% endif %}{{ s }}
{% macro f() %}[{{ s }}]{% endmacro %}{{ f() }}{% set s = 1 %}{{ f() }}
{% set s = s | trim %}{{ s }}{% set xs %}{{ xs }}!{% endset %}{{ xs }}
{% with a = 1, s = 2, b = s %}{{ a }}{{ s }}{{ b }}{% set c = 3 %}{% endwith %}{{ a }}{{ c }}{% with %}{% endwith %}
{% set a, (b, c) = 1, 'xy' %}{{ a }}{{ b }}{{ c }}{% set t = 1, %}{{ t }}{{ 1, 2 }}{{ () }}
{% set ns = namespace(a=0, b=[]) %}{% for i in xs %}{% set ns.a, ns.b = ns.a + i, ns.b + [i] %}{% endfor %}{{ ns }}
{% set ns = namespace({'a': 1}, b=2) %}{% set ns.c | upper %}x{% endset %}{{ ns.a }}{{ ns['b'] }}{{ ns.c }}{{ ns.z }}
{% set a = xs + [4] %}{% set b = a + [5] %}{% set c = a + [6] %}{{ a }}{{ b }}{{ c }}{{ a[:2] + [7] }}{{ a }}
{% set a = s + 'a' %}{% set b = a + 'b' %}{% set c = a ~ 'c' %}{{ a }}{{ b }}{{ c }}{{ a[:2] + 'd' }}{{ a + a }}
{{ (d.items() | list)[-1] + (1,) }}{{ d }}
{% set x | trim | upper %} a{% set y = 1 %} {% endset %}{{ x }}{{ y }}
{% filter upper | replace('A', s) %}a{{ xs }}{% endfilter %}
{% for i in xs %}{% set x %}a{% if i == 1 %}{% continue %}{% endif %}b{% endset %}{{ x }}{% endfor %}
{% generation %}a{% set y = 1 %}{{ s }}{% endgeneration %}{{ y }}{% print 1, 'a' %}
{% for i in xs %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last }}{% endfor %}
{% for i in xs %}{{ loop.previtem }}<{{ loop.nextitem }}{{ loop.cycle('a', 'b') }}{{ loop.length, loop }}{% endfor %}
{% for m in ms %}{{ loop.changed(m.k) }}{{ loop.depth }}{{ loop['index'] }}{{ loop.zzz }}{% endfor %}
{% for i in range(9) if i is odd() %}{{ loop.last }}{{ loop.index }}/{{ loop.length }}={{ i }} {% endfor %}
{% set ns = namespace(go=true) %}{% for i in xs if ns.go %}{{ i }}{% set ns.go = false %}{% endfor %}
{% set ns = namespace(go=true) %}{% for i in xs if ns.go %}{{ i }}{{ loop.last }}{% set ns.go = false %}{% endfor %}
{% for i in xs %}{% for j in xs if j > loop.index %}{{ loop.index }}{{ j }}{% endfor %}{{ loop.index }};{% endfor %}
{% for i in [] %}a{% else %}b{% endfor %}{% for i in u %}a{% else %}c{% endfor %}
{% for i in xs %}{% else %}d{% endfor %}
{% for i in xs %}{% break %}{% else %}a{% endfor %}{% for i in xs %}{% continue %}{% else %}b{% endfor %}
{% for i in xs %}{% for j in [] %}{% else %}{% break %}{% endfor %}{{ i }}{% endfor %}
{% for t in tree recursive %}({{ t.v }}@{{ loop.depth0 }}{{ loop(t.c) | upper }}){% else %}x{% endfor %}
{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for k in d %}{{ k }}{% endfor %}
{% for c in s: %}{{ c }}.{% endfor %}
{% for i in 1, 2 %}{{ i }}{% endfor %}{% for (a, b), c in [('xy', 1)] %}{{ a, b, c }}{% endfor %}
{% macro f(a, b=a ~ '!', c=none) %}{{ a, b, c }}{% endmacro %}{{ f() }}{{ f(1) }}{{ f(c=1, a=2) }}{{ f(1, u) }}{{ f }}
{% macro f(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ f(1, 2, x=3) }}{{ f(*xs, **d) }}{{ f(1, a=2) }}
{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(5) }}{{ f(2) | length }}
{% macro f() %}{{ i }}{{ g() }}{% endmacro %}{% macro g() %}g{% endmacro %}{% for i in xs %}{{ f() }}{% endfor %}
{% for i in xs %}{% macro f() %}{{ i }}{{ loop.index }}{% endmacro %}{{ f() }}{% endfor %}
{% macro f(a) %}<{{ caller(a, y=2) }}>{% endmacro %}{% call(x, y, z=3) f(1) %}{{ x, y, z, s }}{% endcall %}
{% macro f() %}{{ caller is defined }}{% endmacro %}{{ f() }}{% call f() %}{% endcall %}
{% macro f(ns) %}{% set ns.a = 2 %}{% endmacro %}{% set ns = namespace(a=1) %}{{ ns.a ~ f(ns) ~ ns.a }}
{% if n %}{{ s | nope }}{% elif n %}{{ s is nope }}{% else %}ok{% endif %}{{ s | nope if n }}{{ 1 if s else s | nope }}
{% set g = xs | map('string') %}{{ g | first }}{{ g | list }}{{ g | list }}{{ 'y' if [] | select }}
{{ [1, 'a'] | map('abs') | first }}{% set g = 1 | items %}{{ n | map('nope') | list }}{{ n | selectattr('a') | list }}
{{ ms | selectattr('role', 'equalto', 'user') | map(attribute='content') | join('|') }}{{ ms | rejectattr('f') | list }}
{{ ms | map(attribute='f.name', default='-') | reject('in', 'x') | list if n }}{{ [xs] | map(attribute='0') | list }}
{{ ms | sort(attribute='k,role') }}{{ ms | sort(true, attribute='k') }}{{ ms | unique(attribute='k') | list }}
{% for g in ms | groupby('role') %}{{ g.grouper }}{{ g.list | length }}{{ g }}{% endfor %}{{ ms | groupby('z', 0) }}
{{ ms | max(attribute='k') }}{{ ms | min(attribute='role') }}{{ ms | sum('k', 1) }}{{ ms | join(',', 'role') }}
{{ d | dictsort(reverse=true) }}{{ {'a': 2, 'B': 1} | dictsort(true) }}{{ {'a': 2, 'B': 1} | dictsort(by='value') }}
{{ d['items'] }}{{ d.items is callable }}{{ d._p }}{{ d.pop }}{{ xs.append is defined }}{{ {}['keys']() }}{{ d.a.0 }}
{{ d | attr('b') }}{{ (d | attr('get'))('b') }}{{ [[1, [2]]].0.1.0 }}{{ {(1, 2): 3}[1, 2] }}
{{ n.x }}{{ {1: 2, 1.0: 3} }}
{{ 1 < 2 < 3 }}{{ 1 < 3 < 2 }}{{ 1 == 1 in [1] }}{{ not 1 == 2 }}{{ 1 not in xs }}{{ not n and 2 or 3 }}{{ not not s }}
{{ 2 ** 3 ** 2 }}{{ -2 ** 2 }}{{ 1 + 2 * 3 // 2 % 5 }}{{ 1 ~ 2 * 3 }}{{ -1 | abs }}{{ 'a' + 1 | string }}{{ - - 1 }}
{{ 1 if n else 2 if n else 3 }}{{ 1 if n }}{{ 1 if s if n else 4 }}{{ 4 is divisibleby 2 }}{{ 1 is not in xs }}
{{ 0x1F, 0o17, 0b11, 1_000, 1e3, 1.5E-7, 1_0.2_5, 00, True, none, 'a' "b", [1,], {'a': {'b': 1},} }}
{{ '\n\t\\\'\"\x41\u00e9\U0001F600\101\0\q\é' | tojson }}{{ "}}" }}{{ '{% a %}' }}{% set 名前 = 1 %}{{ 名前 }}
{{ 1e15, 1e16, 0.0001, 0.00001, -0.0, 0.1 + 0.2, 1 / 3, 5e-324, 1.7976931348623157e308, 123456789.125, 1e22 }}
{{ ["it's", 'a"b', 'a"\'', '\x7f\xa0\u200b\u3000é😀\x1b'] }}
{{ d | tojson(indent=2) }}{{ d | tojson(separators=(',', ':'), sort_keys=true) }}{{ [[], {}] | tojson(indent='\t') }}
{{ '\x7f\x01é😀<&>/' | tojson(ensure_ascii=true) }}{{ {1: 2, none: 3, 1.5: 4, false: 5} | tojson(indent=0) }}
{{ ('inf' | float, 'nan' | float, '-inf' | float) | tojson }}{{ xs | tojson(2) }}
{{ '<a>' + ('<b>' | safe) + '"' }}{{ '<' ~ ('<' | safe) }}{{ '<&>' | e | e }}{{ '<' | e | forceescape }}{{ ['<' | e] }}
{{ ('%s %r' | safe) % ('<', '<') }}{{ ('{}{}' | safe).format('<', '<' | safe) }}{{ ('|' | safe).join(['<', 1]) }}
{{ '%(b)s %(a)r %%' % d }}{{ '%s' % d }}{{ '%s and %s' | format(1, n) }}
{{ '%(a)d' | format(a=1.9) }}{{ '%*d' % (4, 2) }}
{{ '{0}{1[0]}{x.b}{{}}{0!r:>{w}}'.format('a', xs, x=d, w=6) }}{{ '{} {}'.format(n, u) }}{{ '{b}'.format_map(d) }}
{% set c = cycler(1, 2) %}{{ c.current, c.next(), c.next(), c.next(), c.reset(), c.current }}
{% set j = joiner('|') %}{% for i in xs %}{{ j() }}{{ i }}{% endfor %}
{{ dict(a=1) }}{{ dict([(1, 2)], b=3) }}{{ dict(d) }}
{{ dict.fromkeys('aba') }}{{ d.fromkeys(xs, 0) }}{{ dict.items is defined }}
{{ range(3), range(5, 0, -2) | list, range(9)[2::3], range(3)[-1], 2 in range(3), range(0) | length }}
{{ n is sameas none, false is sameas false, 0 is sameas false, xs is sameas xs, 'trim' is filter, 'odd' is test }}
{{ 'one two three four five' | truncate(9, leeway=0) }}{{ 'one two three four five' | truncate(9, true, '…', 0) }}
{{ '0x1f' | int(base=16), '1_0' | int, '٤٢' | int, ' -4.9 ' | int, '1e3' | int, 'x' | int(7) }}
{{ '0x10' | float, '.5' | float, '0x1f' | int(base=u) }}
{{ 2.5 | round, 2.675 | round(2), 25 | round(-1), 1234.5 | round(-2), 1.21 | round(1, 'ceil'), 7 | round(0, 'floor') }}
{{ 'ΟΔΟΣ ΣΑΣ. Σ İ'.lower() }}{{ 'straße ŉ ﬁn ǆ'.upper() }}{{ 'ßa ﬁn ǆa they\'re'.title() }}
{{ "o'neil a-b (c" | title }}
"""

# Jinja2 must refuse each of these.
REFUSED = r"""
{{ u.x }}
{{ u() }}
{{ u + 1 }}
{{ n.x.y }}
{{ xs.append(1) }}
{{ d.update(a=1) }}
{{ d.__class__.__name__ }}
{{ xs | map('string') | length }}
{{ xs | select | last }}
{{ xs | select | tojson }}
{{ xs | map('nope') | list }}
{{ s | nope }}
{{ n and s | nope }}
{% if n %}{% for i in xs %}{{ i | nope }}{% endfor %}{% endif %}
{% if s %}{{ s | nope }}{% endif %}
{% set a, b = xs %}
{% set d.a = 1 %}
{% set xs[0] = 1 %}
{% set true = 1 %}
{% set ns = namespace(_a=1) %}
{% for loop in xs %}{% endfor %}
{% for i in xs %}{{ loop(xs) }}{% endfor %}
{% for i in n %}{% endfor %}
{% break %}
{% for i in xs %}{% generation %}{% break %}{% endgeneration %}{% endfor %}
{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}
{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}
{% macro f() %}{{ caller() }}{% endmacro %}{{ f() }}
{% macro f() %}{% endmacro %}{% call f() %}{% endcall %}
{% macro f(a=1, b) %}{% endmacro %}
{% macro f(a, a) %}{% endmacro %}
{% macro f(none) %}{% endmacro %}
{% for d.a in xs %}{% endfor %}
{{ f() }}{% macro f() %}{% endmacro %}
{% filter length %}a{% endfilter %}
{{ raise_exception('Roles must alternate: ' ~ xs) }}
{{ range(100001) | length }}
{{ dict(a=1, a=2) }}
{{ dict(a=1, 2) }}
{% if 1 if s else 2 %}{% endif %}
{% if s %}
{% endif %}
{% if s %}{% else %}{% else %}{% endif %}
{% for i in xs %}{% endif %}
{% do 1 %}
{% include 'a' %}
{% raw %}a
{# a
{{ 'a }}
{{ '\x4' }}
{{ }}
{{ 1 2 }}
{{ 01 }}
{{ (1 }}
{{ 1 ! 2 }}
{{ s
{{ 1 + not 2 }}
"""

VALUES = r"""
u; n; true; false; 0; 1; 7; -3; 0.0; 2.5; -1.5; ''; 'a'; 'l'; '12'; s; 'a,b,,C d\r\n\te\n\nf '; ('<a> b'|safe); []; xs
['b', 'A', 'a']; [[1, 2], [0]]; (); (3, 1); {}; d; {'a': 1}.keys(); {'a': 1}.items(); range(3); (xs|select); namespace()
"""
ARGUMENTS = "u; n; true; 0; 1; 2; -2; 20; 1.5; ''; 'l'; ' '; ','; 'a'; '<'; ' H界'; xs; (' H', 'a')"
OPERATORS = "+; -; *; /; //; %; **; ~; ==; !=; <; <=; >; >=; in; not in; and; or"
FILTERS = """
abs; batch; capitalize; center; count; default; dictsort; e; first; float; forceescape; format; groupby; indent; int
items; join; last; length; list; lower; max; min; reject; replace; reverse; round; safe; select; slice; sort; string
sum; title; tojson; trim; truncate; unique; upper; urlencode; wordcount; selectattr
"""
TESTS = """
boolean; callable; defined; escaped; even; false; float; integer; iterable; lower; mapping; none; number; odd; sequence
string; true; undefined; upper; divisibleby(7); in(xs); ge(1); ne('a')
"""
METHODS = """
capitalize; casefold; center; copy; count; endswith; expandtabs; find; get; index; isalnum; isalpha; isascii; isdecimal
isdigit; islower; isprintable; isspace; istitle; isupper; items; join; keys; ljust; lower; lstrip; partition; replace
removeprefix; removesuffix; rfind; rindex; rjust; rpartition; rsplit; rstrip; split; splitlines; startswith; strip
swapcase; title; upper; values; zfill
"""


def entries(table):
    return [entry for line in table.strip().splitlines() for entry in line.split("; ")]


@pytest.fixture(params=[pytest.param(7, id="sample"), pytest.param(1, id="all", marks=pytest.mark.slow)])
def stride(request):
    """Jinja2 compiles slowly, so the quick tests take only some of the generated cases."""
    return request.param


def check_expressions(stride, expressions):
    """Shows each result by repr(), so that its type counts, and a generator by its items."""
    show = "{%% set r = %s %%}{{ [r] if r is sequence or r is not iterable else ('lazy', r | list) }}"
    cases = [(show % expression, VARIABLES) for expression in expressions][::stride]
    assert check(cases, allow_refusal=True) > len(cases) // 10


def seeded_calls(form, subjects, names, count):
    rng = random.Random(1)
    arguments = entries(ARGUMENTS)
    for _ in range(count):
        given = ", ".join(rng.choices(arguments, k=rng.choice([0, 1, 1, 1, 2, 2, 3])))
        yield form.format(rng.choice(subjects), rng.choice(entries(names)), given)


def test_snippets_render_alike():
    cases = [(source, VARIABLES) for source in RENDERED.strip().splitlines()]
    check(cases)
    assert [source for source, _ in cases if "text" not in reference(source, VARIABLES)] == []


def test_snippets_fail_alike():
    assert check([(source, VARIABLES) for source in REFUSED.strip().splitlines()]) == 0


def test_whitespace_control(stride):
    rng = random.Random(2)
    texts = ["", " ", "\n", "\r\n", "\r", "\t", "a", "\u3000", "\n\n", "\x0c", "{", "\ufeff"]

    def text():
        return "".join(rng.choices(texts, k=rng.randrange(4)))

    def tag(opening, inside, closing):
        return opening + rng.choice(["", "", "-", "+"]) + inside + rng.choice(["", "", "", "-", "-", "+"]) + closing

    pieces = [
        lambda: tag("{{", " 1 ", "}}"),
        lambda: tag("{#", rng.choice(["", " c\n"]), "#}"),
        lambda: tag("{%", " if s ", "%}") + text() + tag("{%", "endif", "%}"),
        lambda: tag("{%", " raw ", "%}") + text() + rng.choice(["", "{{ a }}"]) + tag("{%", " endraw ", "%}"),
    ]
    sources = ["".join(text() + rng.choice(pieces)() for _ in range(rng.randrange(4))) + text() for _ in range(1500)]
    assert check([(source, VARIABLES) for source in sources[::stride]]) > 750 // stride


def test_scoping_in_random_programs(stride):
    rng = random.Random(3)
    blocks = [
        "{% if s %}BODY{% endif %}",
        "{% if NAME %}BODY{% else %}BODY{% endif %}",
        "{% for NAME in [5, 6] %}BODY{% endfor %}",
        "{% for i in [] %}{% else %}BODY{% endfor %}",
        "{% with NAME = NAME %}BODY{% endwith %}",
        "{% set NAME %}BODY{% endset %}",
        "{% filter trim %}BODY{% endfilter %}",
        "{% macro f(NAME=9) %}BODY{% endmacro %}{{ f() }}{% set NAME = 8 %}{{ f() }}",
        "{% generation %}BODY{% endgeneration %}",
    ]

    def body(depth):
        forms = ["[{{ NAME }}]", "{% set NAME = 1 %}", "{% set NAME = NAME ~ 2 %}"] * 3 + (blocks if depth else [])
        source = "".join(rng.choices(forms, k=rng.randint(1, 3)))
        while "BODY" in source:
            source = source.replace("BODY", body(depth - 1), 1)
        while "NAME" in source:
            source = source.replace("NAME", rng.choice("abc"), 1)
        return source

    assert check([(body(3), {"a": "A", "b": "B", "s": True}) for _ in range(700 // stride)]) == 700 // stride


def test_operators(stride):
    combinations = list(itertools.product(entries(VALUES), entries(OPERATORS), entries(VALUES)))
    # Through a variable, because Jinja2 folds constants into Python source with another precedence.
    check_expressions(
        stride, (f"[{a}][xs[1] - 1] {op} {b}" for a, op, b in random.Random(4).sample(combinations, 1500))
    )


def test_filters(stride):
    check_expressions(stride, (f"{v} | {name}" for v in entries(VALUES) for name in entries(FILTERS)))
    check_expressions(stride, seeded_calls("{} | {}({})", entries(VALUES), FILTERS, 1500))


def test_tests(stride):
    check_expressions(stride, (f"{v} is {name}" for v in entries(VALUES) for name in entries(TESTS)))


def test_methods(stride):
    subjects = [v for v in entries(VALUES) if "'" in v] + ["s"] * 6 + ["xs", "d", "(3, 1)"]
    check_expressions(stride, seeded_calls("{}.{}({})", subjects, METHODS, 2500))


def test_items_and_slices(stride):
    bounds = ["", "1", "-1", "3", "-4", "99", "-99"]
    slices = [":".join(parts) for parts in itertools.product(bounds, bounds, ["", "-1", "2", "-3"])]
    check_expressions(stride, (f"{v}[{part}]" for v in ["s", "s[8:9] * 0", "xs", "range(1, 20, 3)"] for part in slices))
    check_expressions(
        stride, (f"{v}[{key}]" for v in entries(VALUES) for key in ["0", "-1", "9", "'a'", "n", "xs", "true"])
    )


def test_format_specifications(stride):
    rng = random.Random(5)
    values = ["0", "-42", "1234567", "true", "0.0", "-1234.5678", "1e-7", "100.0", "1e20", "'é界x'", "n"]
    parts = ["< > ^ = *^ é>", "+ -", "#", "0", "3 9 12", ", _", ".0 .3", "d s f e g % x X b E"]

    def spec(*choices):
        return "".join(rng.choice(["", *options.split(" ")]) if rng.random() < 0.7 else "" for options in choices)

    check_expressions(
        stride,
        (f"'{{:{spec(*parts)}}}'.format({v})" for v in rng.choices(values, k=1200)),
    )
    check_expressions(
        stride,
        (
            f"'%{spec('- + #', '0', '3 9', '.0 .3')}{rng.choice('sradixXofeEgG')}|' % {v}"
            for v in rng.choices(values, k=600)
        ),
    )


@pytest.mark.parametrize(
    "call", ["upper()", "lower()", "title()", "swapcase()", "casefold()", "isspace()", "islower()", "isupper()"]
)
def test_unicode(call, stride):
    """Over the characters of Unicode 3.2, on which every version of Python and of utf8proc should agree."""
    known = [
        c
        for c in map(chr, [*range(0x3100), *range(0xFB00, 0x10500)])
        if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")
    ][::stride]
    case = ("{% for c in cs %}{{ [c.CALL] }}\n{% endfor %}".replace("CALL", call), {"cs": known})
    lines = zip(known, reference(*case)["text"].split("\n"), ours([case])[0]["text"].split("\n"), strict=False)
    assert [(c, expected, actual) for c, expected, actual in lines if expected != actual] == []


def test_strftime_now_gives_the_local_date():
    form = "%d %b %Y, %A %-d %B %% é"
    before = time.strftime(form)
    text = ours([("{{ strftime_now(form) }}", {"form": form})])[0]["text"]
    assert text in (before, time.strftime(form))


def test_the_locale_of_the_host_changes_nothing(tmp_path):
    case = ("{{ 1.5 + '2.25' | float, 2.567 | round(2), '%.1f' % 0.5, [1e-7] | tojson, strftime_now('%A')[-3:] }}", {})
    assert ours([case], env=foreign_locale(tmp_path, "de_DE", "ISO-8859-1")) == [reference(*case)]


def test_a_long_conversation_survives_collection():
    source = """{% set ns = namespace(forward='', backward='', seen=[], last={}) %}
    {% for m in ms | selectattr('role') if m.content %}
      {% set ns.forward = ns.forward + m.content %}{% set ns.backward = m.content ~ ns.backward %}
      {% set ns.seen = [m.role | upper] + ns.seen %}{% set ns.last = {'at': (loop.index | string, ns.seen[:2])} %}
      {% for c in m.content[-2:] %}{{ loop.changed(c ~ '') }}{% endfor %}{{ loop.changed(m.role ~ '') }}
    {% endfor %}{{ ns.forward }}{{ ns.backward }}{{ ns.seen }}{{ ns.last }}"""
    messages = [{"role": f"r{i // 3}", "content": "é" * 100 + str(i)} for i in range(3000)]
    assert check([(source, {"ms": messages})]) == 1
