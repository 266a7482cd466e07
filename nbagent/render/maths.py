"""Tells formulas from prices in Markdown, and hands the front end only those that are safe."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING

from nbagent.render.elements import code, literal

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

MAX_CHARS = 4000
MAX_LINES = 60

_CLOSERS = {"$$": "$$", "\\[": "\\]", "\\(": "\\)", "$": "$"}
_COMMAND = re.compile(r"\\([a-zA-Z]+|.)", re.DOTALL)
_NAMED_COLOUR = re.compile(r"\\(?:text)?color\{[a-zA-Z]+\}|\\cancel\{")
_ENVIRONMENT = re.compile(r"\\begin\{((?:equation|align|gather|multline)\*?)\}")
_OUTWARD_INTERVAL = re.compile(r"\][^\s,;]+[,;] ?[^\s,;]+[\[\]]")  # As in ]0, 1[.
_PRICE_THEN_WORD = re.compile(r"[\d.,]+[kKmMbB]?\W* \W*[a-zA-Z]{2}[^\\^_=]*$")

# MathJax also has commands that link, set styles (which can fetch) and redefine others for the whole
# page. So a formula is typeset only if it keeps to these.
_KNOWN = """
    alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi omicron pi
    varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma
    Upsilon Phi Psi Omega aleph beth hbar ell wp Re Im partial nabla infty emptyset varnothing imath jmath
    frac dfrac tfrac cfrac binom dbinom tbinom choose over atop sqrt sum prod coprod int iint iiint oint
    bigcup bigcap bigoplus bigotimes bigodot bigvee bigwedge bigsqcup limits nolimits substack
    lim limsup liminf sup inf max min arg det dim exp gcd hom ker lg ln log deg Pr mod bmod pmod
    sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh coth operatorname
    pm mp times div cdot ast star circ bullet oplus ominus otimes oslash odot cap cup sqcap sqcup uplus vee
    wedge land lor lnot neg setminus backslash dagger ddagger diamond amalg wr ltimes rtimes bowtie
    le leq ge geq leqslant geqslant ne neq lt gt ll gg lesssim gtrsim nleq ngeq approx approxeq sim nsim simeq
    cong ncong equiv propto asymp doteq triangleq coloneqq prec succ preceq succeq in notin ni subset supset
    subseteq supseteq subsetneq supsetneq nsubseteq sqsubseteq mid nmid parallel perp models vdash dashv not
    forall exists nexists top bot intercal therefore because angle triangle square blacksquare Box checkmark
    prime complement colon to gets mapsto longmapsto implies impliedby iff rightarrow leftarrow leftrightarrow
    Rightarrow Leftarrow Leftrightarrow longrightarrow longleftarrow longleftrightarrow Longrightarrow
    Longleftarrow Longleftrightarrow uparrow downarrow updownarrow Uparrow Downarrow nearrow searrow swarrow
    nwarrow hookrightarrow twoheadrightarrow rightleftharpoons leadsto xrightarrow xleftarrow
    left right middle big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr bigm langle rangle lfloor
    rfloor lceil rceil lvert rvert lVert rVert vert Vert lbrace rbrace lbrack rbrack
    hat widehat tilde widetilde bar overline underline vec overrightarrow overleftarrow dot ddot dddot acute
    grave breve check mathring overbrace underbrace overset underset stackrel boxed
    dots ldots cdots vdots ddots dotsc dotsb quad qquad space enspace thinspace hspace phantom vphantom
    text textbf textit textrm texttt textsf mbox mathrm mathbf mathit mathsf mathtt mathcal mathbb mathfrak
    mathscr mathop mathbin mathrel boldsymbol pmb rm bf it cal displaystyle textstyle scriptstyle small large
    begin end hline cr newline tag notag nonumber LaTeX TeX
"""
_COMMANDS = frozenset(_KNOWN.split())


def is_known(tex: str) -> bool:
    """Whether the formula keeps to the commands that are safe to typeset."""
    names = _COMMAND.findall(_NAMED_COLOUR.sub(" ", tex))
    return all(name in _COMMANDS for name in names if name.isalpha())


def formula(tex: str, *, display: bool) -> str:
    """HTML that the front end typesets; the source as code, if it uses a command that is not known."""
    if not is_known(tex):
        return code(tex)
    opener, closer = ("\\[", "\\]") if display else ("\\(", "\\)")
    return f'<span class="tex2jax_process mathjax_process">{opener}{literal(tex)}{closer}</span>'


def inline_rule(state: StateInline, silent: bool) -> bool:
    """The markdown-it rule for `$x$`, `$$x$$`, `\\(x\\)` and `\\[x\\]` within a paragraph."""
    source, start = state.src, state.pos
    if source[start] not in "$\\":
        return False
    opener = next((opener for opener in _CLOSERS if source.startswith(opener, start)), None)
    if opener is None:
        return False
    closer, first = _CLOSERS[opener], start + len(opener)
    limit = min(state.posMax, first + MAX_CHARS)
    last = source.find(closer, first, limit)
    while closer == "$" and last > 0 and source[last - 1] == "\\":
        last = source.find(closer, last + 1, limit)
    if last < 0 or not _is_formula(opener, source[first:last], source[last + 1 : last + 2]):
        return False
    if opener[0] == "$" and _is_between_signs(source[start - 1 : start], source[first:last]):
        return False
    if not silent:
        token = state.push("maths", "", 0)
        token.content, token.meta = source[first:last], {"display": opener in ("$$", "\\[")}
    state.pos = last + len(closer)
    return True


def _is_formula(opener: str, tex: str, next_character: str) -> bool:
    if not tex.strip() or "`" in tex:
        return False
    if opener == "\\[":
        # Markdown's own way to write a bracket, as in \[1\].
        return tex[0].isspace() or any(sign in tex for sign in "\\^_=+")
    if opener != "$":
        return True
    if tex[0].isspace() or tex[-1].isspace():
        # "$ x^2 $" is a formula, but "5 $ or 6 $" is not.
        return (
            tex[0] == tex[-1] == " " and any(sign in tex for sign in "\\^") and not next_character.isdigit()
        )
    opens_another = next_character.isdigit() or (next_character.isalpha() and tex[-1] in "/-:,;._")
    return not opens_another and not _PRICE_THEN_WORD.match(tex[:200])


def _is_between_signs(previous_character: str, text: str) -> bool:
    """Whether this is the prose between two dollar signs that each stand for themselves."""
    if "\\" in text or "^" in text or text[0] == "_" or len(text) == 1:
        return False
    if previous_character.isascii() and previous_character.isalnum():
        return True  # As in "US$ or CA$", and R's "df$a + df$b".
    if text[-1] in '(/"“' or (text[0] in "/,;:*'\"’”" and " " in text):
        return True  # As in "$/kg or ($/lb)", and "'$' or '$'".
    # In "Price ($) and Cost ($)", the text closes a bracket that was opened before the first sign.
    depths = itertools.accumulate((each in "([（") - (each in ")]）") for each in text)
    return min(depths) < 0 and not _OUTWARD_INTERVAL.fullmatch(text)


def block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The rule for a formula on lines of its own, which could otherwise read as a list or a heading."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()

    first = line(start)
    if state.is_code_block(start):
        return False
    if environment := _ENVIRONMENT.match(first):
        closer, trim = f"\\end{{{environment[1]}}}", 0
    elif first[:2] in ("$$", "\\[") and _CLOSERS[first[:2]] not in first[2:]:
        closer, trim = _CLOSERS[first[:2]], 2
    else:
        return False
    numbers = range(start + 1 if trim else start, min(end, start + MAX_LINES))  # An opening $$ is no closer.
    last = next((number for number in numbers if closer in line(number)), None)
    if last is None or not line(last).endswith(closer):
        return False
    tex = "\n".join(map(line, range(start, last + 1)))
    if len(tex) > MAX_CHARS:
        return False
    if not silent:
        token = state.push("maths", "", 0)
        token.content, token.meta = tex[trim : len(tex) - trim].strip(), {"display": True}
        state.line = last + 1
    return True
