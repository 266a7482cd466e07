import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent.render.markdown import markdown
from nbagent.render.segments import SEGMENT_CHARS, split
from tests.support.markup import Page, assert_inert, hostile


def formulas(text):
    return [
        html.unescape(tex) for tex in re.findall(r'mathjax_process">\\.(.*?)\\.</span>', markdown(text), re.S)
    ]


def test_amounts_stay_literal_while_a_formula_is_typeset():
    text = "Tea is $4 and cake is $6; area is $r^2$."
    assert formulas(text) == ["r^2"]
    assert "Tea is <span>$</span>4 and cake is <span>$</span>6;" in markdown(text)


@pytest.mark.parametrize(
    "text",
    [
        "$4-$6",
        "$5/$10",
        "**$4** or **$6**",
        "5 $ or 6 $",
        "$HOME/$USER",
        "$5 (in US$)",
        "`$x$`",
        r"\$x\$",
        r"\[1\]",
        "$$ or $",
        "Price ($) and Cost ($)",
        "Price [$], Cost [$]",
        "Price ($/kg) and Cost ($/kg)",
        "Sales ($M), profit ($M)",
        "Price (in US$) and cost (in CA$)",
        "Rated ($$) or ($$)",
        "价格（$）和成本（$）",
        "5$, 6$ or 7$",
        "df$price + df$cost",
        'Write "$" or "$"',
        "**$** or **$**",
        "${HOME}/${USER}",
    ],
)
def test_these_are_not_formulas(text):
    assert formulas(text) == []


@pytest.mark.parametrize(
    ("text", "tex"),
    [
        ("$a_1 * b_2 * c$", "a_1 * b_2 * c"),
        ("$2x + 1$", "2x + 1"),
        ("the $n$th", "n"),
        ("(in $[0, 1)$)", "[0, 1)"),
        ("$]0, 1[$", "]0, 1["),
        ("Price ($) is $p(x)$", "p(x)"),
        ("($O(n log n)$)", "O(n log n)"),
        ("CO$_2$", "_2"),
        ("面积$r + 1$", "r + 1"),
        ("$f'$", "f'"),
        ("$ x^2 $", " x^2 "),
        (r"$\$5 < x$", r"\$5 < x"),
        (r"so \(\frac{a}{b}\).", r"\frac{a}{b}"),
        (r"\[x^2\]", "x^2"),
        ("$$x$$", "x"),
        ("Then\n$$\na\n- b\n=\nc\n$$\nfollows", "a\n- b\n=\nc"),
        ("- item\n  \\[\n  a \\\\ b\n  \\]", r"a \\ b"),
        ("\\begin{align}\na &= b\n\\end{align}", "\\begin{align}\na &= b\n\\end{align}"),
        (r"$\color{red}{x}$", r"\color{red}{x}"),
    ],
)
def test_a_formula_reaches_the_front_end_untouched(text, tex):
    assert formulas(text) == [tex]


@pytest.mark.parametrize(
    "tex",
    [
        r"\href{x}{y}",
        r"\style{x}{y}",
        r"\def\sin{x}",
        r"\require{html}",
        r"\color{red;x:y}{z}",
        r"\cancel[a=b]{x}",
    ],
)
def test_a_formula_that_could_link_style_or_redefine_shows_as_code(tex):
    assert formulas(f"${tex}$") == []
    assert f"<code>{tex}</code>" in markdown(f"${tex}$")


def test_code_is_highlighted_and_keeps_its_text():
    page = Page(markdown("```python\n\ndef f():\n\treturn '<b>$1 $2'\n```"))
    assert page.text == "\n\ndef f():\n\treturn '<b>$1 $2'"
    assert len({span["style"] for span in page.all("span")}) == 3


def test_every_language_on_the_list_has_a_lexer():
    from nbagent.render.highlight import _LANGUAGES

    for language in _LANGUAGES.split():
        assert Page(markdown(f"```{language}\nx = 1\n```")).text.strip() == "x = 1", language


def test_code_in_an_unknown_language_is_plain():
    page = Page(markdown('```"><img>\nx < 1\n```'))
    assert (page.text.strip(), page.all("span"), page.all("img")) == ("x < 1", [], [])


def test_tables_keep_their_alignment():
    cells = Page(markdown("| a | b |\n|---|--:|\n| 1 | 2 |")).all("td")
    assert [cell["style"].split(";")[0] for cell in cells] == ["text-align:left", "text-align:right"]


@pytest.mark.parametrize("tag", ["<br>", "<br/>", "<BR />"])
def test_a_br_in_a_table_cell_breaks_the_line(tag):
    page = Page(markdown(f"| a{tag}b |\n|---|\n| **c{tag}d**{tag}e |"))
    assert len(page.all("br")) == 3 and "<" not in page.text


@pytest.mark.parametrize(
    "text",
    [
        "Use <br> here",
        *(f"| a |\n|---|\n| {cell} |" for cell in ("`<br>`", r"\<br>", "&lt;br>", "<br id=x>")),
    ],
)
def test_any_other_br_stays_text(text):
    page = Page(markdown(text))
    assert page.all("br") == [] and "<br" in page.text


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("$r^2$", "msup"),
        (r"\[\frac{a}{b} < \text{x}\]", "mfrac"),
        (r"$$\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}$$", "mtable"),
        ("$$\n\\begin{aligned}\na &= b \\\\\nc &= d\n\\end{aligned}\n$$", "mtable"),
        ("\\begin{equation}\n\\sqrt{x}\n\\end{equation}", "msqrt"),
    ],
)
def test_a_standalone_page_gets_mathml(text, tag):
    page = Page(markdown(text, standalone=True))
    assert page.all("math") and page.all(tag) and not set(page.text) & set("\\&$")


@pytest.mark.parametrize("tex", [r"\href{x}{y}", r"\left( x", "x^"])
def test_a_formula_that_cannot_become_mathml_shows_as_code(tex):
    assert f"<code>{tex}</code>" in markdown(f"${tex}$", standalone=True)


def test_markup_within_mathml_stays_text():
    page = Page(markdown(r'$\text{<img src=x>&lt;b&gt;} \hspace{1" id="x}$', standalone=True))
    assert "<img" in page.text
    assert not any(tag in ("img", "b") or "id" in attributes for tag, attributes in page.elements)


def test_an_image_becomes_a_link():
    page = Page(markdown("![chart](https://example.org/a.png)"))
    assert page.all("img") == []
    assert (page.text.strip(), page.all("a")[0]["href"]) == ("[image: chart]", "https://example.org/a.png")


def test_markup_stays_text():
    body = markdown(hostile())
    assert_inert(body)
    assert "<script>window.hacked=1</script>" in Page(body).text
    assert formulas(hostile()) == []


@pytest.mark.parametrize(
    "text",
    [
        "[a] " * 5000 + "\n\n[a]: https://example.org/" + "x" * 1900,
        ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "x\n" * 250 + "\n") * 100,
    ],
    ids=["links", "tables"],
)
def test_a_short_source_cannot_ask_for_a_vast_page(text):
    assert len(markdown(text)) < 2 * len(text)


def test_a_very_long_answer_keeps_its_end():
    body = markdown("word " * 1_000_000 + "THE END")
    assert len(body) < 500_000
    assert "THE END" in body


PIECES = [
    "$",
    "$$",
    "\\(",
    "\\)",
    "\\[",
    "\\]",
    "\\",
    "`",
    "```",
    "\n",
    "\n\n",
    "- ",
    "> ",
    "|",
    "|-|",
    "![",
    "[",
    "](",
    ")",
]
PIECES += [
    "http://a",
    "<b>",
    '"',
    "&#13;",
    "&#xd800;",
    "\r",
    "\ud800",
    "x",
    " ",
    "    ",
    "\\begin{align}",
    "\\end{align}",
    "py",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
@settings(max_examples=400, deadline=None)
def test_any_text_renders_to_inert_html(text):
    assert_inert(markdown(text))


def stream(text):
    segments, rest = [], ""
    for start in range(0, len(text), 70):
        settled, rest = split(rest + text[start : start + 70])
        segments += [settled] * bool(settled)
        assert len(rest) <= 2 * SEGMENT_CHARS
    return [*segments, rest]


def test_a_stream_is_cut_between_blocks_and_never_at_a_blank_line_in_code():
    text = "Some words here.\n\n```python\na = 1\n\nb = 2\n```\n\n$$\nx\n\ny\n$$\n\n" * 100
    segments = stream(text)
    assert len(segments) > 5
    assert "".join(map(markdown, segments)) == markdown(text)


@pytest.mark.parametrize(
    "text", ["word " * 4000, "x" * 20_000, "- item\n" * 3000], ids=["words", "word", "list"]
)
def test_one_endless_block_is_cut_without_loss(text):
    assert "".join(stream(text)) == text


@pytest.mark.parametrize(
    ("start", "line"), [("```python\n", "x = 1\n"), ("| a | b |\n|---|---|\n", "| 1 | 2 |\n")]
)
def test_each_segment_of_a_long_code_block_or_table_opens_it_again(start, line):
    segments = stream(start + line * 2000)
    assert len(segments) > 5
    assert all(segment.startswith(start) for segment in segments)
    assert "".join(segments).count(line) == 2000


@pytest.mark.parametrize("text", ["![]()", "[here]()"])
def test_a_link_without_an_address_leads_nowhere(text):
    assert "href" not in markdown(text)
