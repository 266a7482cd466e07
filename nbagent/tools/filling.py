"""Fills `{name}`, `{name.attr}` and `{name[key]}` in a prompt, and leaves all else as typed."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import os
import re
import types
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from nbagent import syntax
from nbagent.errors import ConfigError, did_you_mean
from nbagent.limits import MAX_FILE_CHARS
from nbagent.messages import Image
from nbagent.results import Note
from nbagent.tools.objects import IPYTHON_NAMES
from nbagent.tools.previews import Presented, charts, kind_of, present, user_variables
from nbagent.tools.previews.kinds import Presentable

_PREVIEW_CHARS = 8000
_NOT_COMPUTED = "nothing in braces is called, computed or formatted. Put the result in a variable first."

_NAME = r"[^\W\d]\w*"
_STEP = rf"""\.{_NAME}|\[(?:-?\d{{1,18}}|'[^'\n]*'|"[^"\n]*"|{_NAME}(?:[ -]\w+)*)\]"""
_PLACEHOLDER = rf"\{{(?P<name>{_NAME})(?P<steps>(?:{_STEP})*)\}}"
_GROUP = r"\{[^{}\n]*+\}"
for _ in range(5):  # `re` cannot recurse, and formulas seldom nest deeper.
    _GROUP = rf"\{{(?:[^{{}}\n]|{_GROUP})*+\}}"
_IN_PARAGRAPH = r"(?:(?!\n[ \t]*\r?\n)[\s\S])"

# Whichever starts first wins, so a placeholder inside code or a formula is never seen.
_AS_TYPED = (
    r"^[ \t>]*(?P<ticks>`{3,}+)[^`\n]*$[\s\S]*?(?:^[ \t>]*(?P=ticks)`*[ \t\r]*$|\Z)",
    r"^[ \t>]*(?P<tildes>~{3,}+).*$[\s\S]*?(?:^[ \t>]*(?P=tildes)~*[ \t\r]*$|\Z)",
    r"(?<!`)(?P<long>`{3,}+)[\s\S]*?(?<!`)(?P=long)(?!`)",  # A fence opened in the middle of a line.
    rf"(?<!`)(?P<short>`{{1,2}}+)(?!`){_IN_PARAGRAPH}+?(?<!`)(?P=short)(?!`)",
    r"^[ \t]*>>>.*(?:\n[ \t]*\.\.\..*)*",
    rf"\$\${_IN_PARAGRAPH}{{1,2000}}?\$\$",
    r"\$[^\s$](?:[^$`\n]{0,500}[^\s$`])?\$(?![\w{])",  # Not "$4 for {item} and $6", nor "${low}-${high}".
    rf"\\\((?:(?!\\\(){_IN_PARAGRAPH}){{1,2000}}?\\\)",
    rf"\\\[(?:(?!\\\[){_IN_PARAGRAPH}){{1,2000}}?\\\]",
    r"\\begin\{(?P<environment>[\w*]+)\}(?:(?!\\begin\{(?P=environment)\})[\s\S])*?\\end\{(?P=environment)\}",
    rf"\\(?:[dt]?frac|binom) *{_GROUP} *{_GROUP}",
    rf"\\[A-Za-z]+\*?(?:\[[^\]\n]{{0,100}}\]|_?{_GROUP})+",
    rf"(?:\^|\b[^\W\d_]_|(?<=[)\]])_){_GROUP}(?:_{_GROUP})?",  # x^{n} and x_{i}, but not report_{year}.
    r"\\\{",
    r"\{\{[^{}\n]*\}\}",
)
# It only looks ahead, so that code or a formula which starts within the braces is still seen.
_OTHER_BRACES = r"\{(?=(?P<other>[^\W\d][^{}\n\\`]{0,200})\})"
_TOKEN = re.compile("|".join([*_AS_TYPED, _PLACEHOLDER, _OTHER_BRACES]), re.MULTILINE)
# What comes before braces in code that has no fence.
_OPENS_CODE = (
    r"""\b(?:f|rf|fr)(?:"[^"\n]*|'[^'\n]*)""",  # An f-string that is still open.
    r"[$#)]",
    r"(?:=>|\belse|\b(?:if|for|while|function)\b ?\w*\(.*\)) ?",
)
_CODE_BEFORE = re.compile(rf"(?:{'|'.join(_OPENS_CODE)})\Z")
# A bare number is no format here, since {a:1} is as likely to be a dictionary.
_FORMAT = re.compile(r"(?:![rsa]|:(?=[^\d]|\d+[.,a-z])(?:.?[<>^]\d+|[+,_.\d]+[,deEfgG%]?|%[a-zA-Z].*))\Z")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_IPYTHONS_OWN = re.compile("|".join([*IPYTHON_NAMES, r"_+|_i+|_i?\d+|_[iod]h|__\w+__"]))


@dataclass(frozen=True, slots=True)
class Filled:
    """A prompt ready to send. The notes name variables and their kinds, never their values."""

    text: str
    images: tuple[Image, ...] = ()
    notes: tuple[Note, ...] = ()
    shown: tuple[Presented, ...] = ()


class _Unfilled(Exception):
    """Why a placeholder stays as typed."""


def fill(
    prompt: str, namespace: Mapping[str, Any], *, schemas_only: bool = False, attached: Container[str] = ()
) -> Filled:
    """Put variables into a prompt: a string whole, an image as an attachment, the rest as previews.

    Attributes and items are read, but nothing is called, and filled-in text is not scanned again.
    Code in backticks or fences, `>>>` lines, LaTeX and `{{name}}` stay as typed. `attached` has the
    paths of the files that go with the prompt.
    """
    if "{" not in prompt:
        return Filled(prompt)
    shown: dict[str, Presented] = {}
    kinds: dict[str, str] = {}
    unfilled: dict[str, str] = {}
    hints: list[Note] = []

    def replace(match: re.Match[str]) -> str:
        typed = match[0]
        if other := match["other"]:
            is_code = _CODE_BEFORE.search(prompt, max(0, match.start() - 200), match.start())
            if not is_code and _looks_like_f_string(other, namespace):
                unfilled[f"{{{other}}}"] = _NOT_COMPUTED
        if match["name"] is None or typed in unfilled:
            return typed
        if typed not in shown:
            try:
                value = _look_up(match["name"], match["steps"], namespace)
            except _Unfilled as reason:
                if not prompt.endswith("$", 0, match.start()):  # ${HOME} is meant for a shell.
                    unfilled[typed] = str(reason)
                return typed
            shown[typed], kinds[typed] = _shown(value, typed, schemas_only), kind_of(value)
            if _names_a_file(value) and os.path.abspath(value) not in attached:
                hints.append(Note(f"{typed} sends only a file's name. To send the file, add -f {typed}."))
        return shown[typed].text

    text = _TOKEN.sub(replace, prompt)
    images = tuple(image for presented in shown.values() for image in presented.images)
    partial = [typed for typed, presented in shown.items() if presented.partial]
    return Filled(text, images, (*_notes(kinds, partial, unfilled), *hints), tuple(shown.values()))


def _names_a_file(value: object) -> bool:
    return (
        isinstance(value, os.PathLike) or (isinstance(value, str) and "." in value[-7:])
    ) and os.path.isfile(value)


def value_of(placeholder: str, namespace: Mapping[str, Any]) -> Any:
    """The object that one placeholder names. Other text in braces, such as JSON, is itself."""
    if not (match := re.fullmatch(_PLACEHOLDER, placeholder)):
        return placeholder
    try:
        return _look_up(match["name"], match["steps"], namespace)
    except _Unfilled as reason:
        raise ConfigError(f"{placeholder} cannot be filled in: {reason}") from None


def _looks_like_f_string(text: str, namespace: Mapping[str, Any]) -> bool:
    """Whether this text in braces is a call, a sum, a slice or a format of what the notebook has."""
    source = _FORMAT.sub("", text)
    try:
        tree = syntax.expression(source)
    except (SyntaxError, ValueError):
        return False
    is_sum = isinstance(tree, ast.BinOp) and isinstance(tree.op, _ARITHMETIC)
    is_formatted = isinstance(tree, ast.Name) and source != text
    if not (is_sum or is_formatted or isinstance(tree, ast.Call | ast.Subscript | ast.Attribute)):
        return False
    if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):
        return tree.func.id in namespace or hasattr(builtins, tree.func.id)
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return any(name in namespace for name in names) and all(
        name in namespace or hasattr(builtins, name) for name in names
    )


def _shown(value: object, typed: str, schemas_only: bool) -> Presented:
    if isinstance(value, str):
        return present(value, max_chars=len(value))
    if value is None or isinstance(value, bool):
        return Presented(str(value))
    room = MAX_FILE_CHARS if isinstance(value, Presentable) else _PREVIEW_CHARS
    shown = present(value, max_chars=room, schemas_only=schemas_only)
    if chart := charts.of_value(value):
        summary, pictures = charts.told(chart, schemas_only=schemas_only)
        return dataclasses.replace(shown, addition=summary, added_images=pictures)
    if shown.only_names_image:
        return Presented(f"[image: {typed[1:-1]}]", shown.images)
    return shown


def _look_up(name: str, steps: str, namespace: Mapping[str, Any]) -> Any:
    if name not in namespace:
        raise _Unfilled(f"there is no variable {name!r}.{did_you_mean(name, user_variables(namespace))}")
    if "get_ipython" in namespace and _IPYTHONS_OWN.fullmatch(name):
        raise _Unfilled(
            f"{name} is one of IPython's own names, which are not filled in. "
            f"Put it in a variable first, as in value = {name}{steps}."
        )
    value, path = namespace[name], name
    if isinstance(value, types.ModuleType):
        raise _Unfilled(f"{name} is a module, not a variable.")
    for step in re.findall(_STEP, steps):
        if step.startswith(".__"):
            raise _Unfilled("names with two leading underscores are not read.")
        try:
            value = getattr(value, step[1:]) if step[0] == "." else _item(value, step[1:-1], namespace)
        except Exception as error:
            raise _Unfilled(f"reading {path}{step} raised {type(error).__name__}.") from None
        path += step
    if steps and isinstance(value, types.MethodType | types.BuiltinMethodType):
        raise _Unfilled(f"{path} is a method, and nothing is called. Put its result in a variable.")
    return value


def _item(container: Any, key: str, namespace: Mapping[str, Any]) -> Any:
    """An unquoted key is itself, as in `str.format`, or else a variable, as in an f-string."""
    if key[0] in "'\"":
        return _existing(container, key[1:-1])
    try:
        return _existing(container, int(key) if key.lstrip("-").isdecimal() else key)
    except Exception:
        if key not in namespace and not isinstance(container, Mapping):
            raise
        return _existing(container, namespace.get(key, key))


def _existing(container: Any, key: Any) -> Any:
    if isinstance(container, Mapping) and key not in container:
        raise KeyError(key)  # Asking a defaultdict would add the key.
    return container[key]


def _notes(kinds: dict[str, str], partial: list[str], unfilled: dict[str, str]) -> tuple[Note, ...]:
    notes = []
    if kinds:
        listed = ", ".join(f"{typed} ({kind})" for typed, kind in kinds.items())
        notes.append(Note(f"Filled in {listed}.", stable=True))
    if partial:
        hint = "To let it work on the whole, add a tool: a function of yours, or %agent tools add python."
        notes.append(Note(f"The model sees only part of {', '.join(partial)}. {hint}", "hint", stable=True))
    notes += [Note(f"{typed} was left as typed: {why}", "warning") for typed, why in unfilled.items()]
    return tuple(notes)
