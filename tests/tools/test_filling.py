import collections
import os
from types import SimpleNamespace

import pandas as pd
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbagent.tools.filling import fill

VARIABLES = {"a": 1, "b": 2, "n": 3, "i": 4, "x": "ex", "xs": [10, 20], "name": "Ada"}
SYNTAX = st.lists(st.sampled_from([*"{}[].`~$\\^_'\" \n", "x", "a", ">>>", "```", "\\frac", "{x}"])).map(
    "".join
)
PROSE = st.text("abc 12,.!?\né")


def notes(filled):
    return " ".join(note.text for note in filled.notes)


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ("Hello {name}!", "Hello Ada!"),
        ("{xs} {xs[0]} {xs[-1]} {xs[a]}", "[10, 20] 10 20 20"),
        ("{d[key]} {d['two words']} {d[two words]} {d[7]}", "v w w seven"),
        ("{o.inner.size} {o.rows[0][k]}", "5 deep"),
        ("{flag} {nothing} {größe}", "True None 1.5"),
        ("report_{n}.csv and {a}_{b}", "report_3.csv and 1_2"),
        ("$4 for {name} and $6", "$4 for Ada and $6"),
        ("from ${a}-${b}", "from $1-$2"),
        ('{"count": {n}}', '{"count": 3}'),
        ("`{a}` {b} `{n}`", "`{a}` 2 `{n}`"),
        ("a stray ` then {a}\n\nand ` again", "a stray ` then 1\n\nand ` again"),
        ("```\r\n{a}\r\n```\r\n{b}", "```\r\n{a}\r\n```\r\n2"),
        (">>> f'{a}'\n... {a}\n{b}", ">>> f'{a}'\n... {a}\n2"),
        (r"\frac{a}{b} is {n}", r"\frac{a}{b} is 3"),
    ],
)
def test_placeholders_are_filled(prompt, sent):
    namespace = VARIABLES | {
        "d": {"key": "v", "two words": "w", "7": "seven"},
        "o": SimpleNamespace(inner=SimpleNamespace(size=5), rows=[{"k": "deep"}]),
        "flag": True,
        "nothing": None,
        "größe": 1.5,
    }
    assert fill(prompt, namespace).text == sent


@pytest.mark.parametrize(
    "prompt",
    [
        r"Explain {n: n*2 for n in xs} and \frac{a}{b}",
        r"\frac{\sqrt{a} + {n}}{b} \frac {a} {b} \sqrt[3]{x} \sum_{i}^{n} \text{unknown}",
        r"x^{n} and x_{i} and \{a\} and f(x)_{i}",
        r"$ {ok: 1}, ${a} + {b}$, $${a}$$, \({a}\), \[ {a} \]",
        "\\begin{align}\n{a} &= {b}\n\\end{align}",
        '{"a": [1, {"b": 2}], "c": {}}',
        "{{name}} {} {0} { name } ${HOME} $name",
        "{a, b} {a: 1} {a:1} {a: b} {x | x > 0} {a | b} {len(x) for x in xs} {p + q} {unknown(x)} {a or b}",
        "print(f'{len(xs)} of {a:>5}') and if (a) {print(x)} and () => {len(x)} and ${len(x)}",
        "`{len(xs)}` $f{len(x)}$ {{len(x)}} p {margin:0} {a 1if}",
        "`{a}` and ``{b} ` {a}``",
        "```python\nprint(f'{a}')\n\n{b}\n```",
        "See ```\n{a}\n\n{b}\n```",
        "````\n```\n{a}\n```\n{b}\n````",
        "~~~\n{a}\n~~~",
        "```\nnever closed {a}",
        "  >>> {a}",
    ],
)
def test_everything_else_arrives_as_typed_and_without_a_note(prompt):
    filled = fill(prompt, VARIABLES)
    assert (filled.text, filled.notes) == (prompt, ())


def test_a_long_string_goes_in_whole_and_its_note_holds_none_of_it():
    filled = fill("{text}", {"text": "secret " * 50_000})
    assert filled.text == "secret " * 50_000
    assert notes(filled) == "Filled in {text} (str, 350,000 characters)."


def test_a_name_that_matches_nothing_is_noted_once_with_the_nearest():
    filled = fill("{nme} {nme}", VARIABLES)
    assert filled.text == "{nme} {nme}"
    assert notes(filled) == "{nme} was left as typed: there is no variable 'nme'. Did you mean 'name'?"


@pytest.mark.parametrize(
    ("prompt", "why"),
    [
        ("{xs[9]}", "IndexError"),
        ("{name.size}", "AttributeError"),
        ("{xs.clear}", "nothing is called"),
        ("{name.__class__}", "underscores"),
        ("{os.environ}", "module"),
        ("{In[1]}", "IPython's own names, which are not filled in. Put it in a variable first"),
        ("{len(xs)}", "{len(xs)} was left as typed: nothing in braces is called"),
        ("n = {len(xs)}", "nothing in braces"),
        ("{xs.pop()}", "nothing in braces"),
        ("{a + b}", "nothing in braces"),
        ("{xs[:1]}", "nothing in braces"),
        ("{a:.2f}", "nothing in braces"),
        ("{a:,}", "nothing in braces"),
        ("{a:>5}", "nothing in braces"),
        ("{name!r}", "nothing in braces"),
        ("{counts[new]}", "KeyError"),
    ],
)
def test_what_cannot_be_read_stays_and_changes_nothing(prompt, why):
    counts, xs = collections.defaultdict(int), [1]
    filled = fill(prompt, VARIABLES | {"os": os, "In": [], "get_ipython": None, "counts": counts, "xs": xs})
    assert filled.text == prompt
    assert why in notes(filled)
    assert not any(note.stable for note in filled.notes)
    assert (counts, xs) == ({}, [1])


def test_only_a_table_that_is_partly_shown_brings_a_hint_to_add_a_tool():
    namespace = {"big": pd.DataFrame({"v": range(1000)}), "small": pd.DataFrame({"v": [7]})}
    assert "only part of {big}." in notes(fill("{big} {small}", namespace))
    assert "add a tool" not in notes(fill("{small} {big.shape}", namespace))


def test_schemas_only_keeps_cells_out():
    text = fill("{df}", {"df": pd.DataFrame({"who": ["Ada"]})}, schemas_only=True).text
    assert "who" in text
    assert "Ada" not in text


def test_an_image_is_attached_once():
    filled = fill("Is {photo} red? Look at {photo}.", {"photo": PIL.Image.new("RGB", (4, 4))})
    assert filled.text == "Is [image: photo] red? Look at [image: photo]."
    assert [image.media_type for image in filled.images] == ["image/png"]


@given(SYNTAX | st.text())
def test_without_variables_any_prompt_is_unchanged(prompt):
    assert fill(prompt, {}).text == prompt


@given(PROSE, SYNTAX | st.text(), PROSE)
def test_a_string_goes_in_verbatim_and_is_not_scanned_again(before, value, after):
    assert fill(before + "{x}" + after, {"x": value, "a": "never"}).text == before + value + after


@given(SYNTAX)
def test_filling_touches_nothing_but_placeholders(prompt):
    assert fill(prompt, {"x": "\0"}).text.replace("\0", "{x}") == prompt or "{x[" in prompt or "{x." in prompt


@given(SYNTAX.filter(lambda code: "```" not in code))
def test_a_fence_protects_whatever_is_inside_and_nothing_after(code):
    assert fill(f"```\n{code}\n```\n{{x}}", {"x": "!", "a": "?"}).text == f"```\n{code}\n```\n!"
