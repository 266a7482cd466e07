"""Cuts streaming Markdown into segments, so that only the last, short one is ever drawn again."""

from __future__ import annotations

import re

SEGMENT_CHARS = 500

_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([^`\s]{0,20})[^`]*")
_TABLE_RULE = re.compile(r"\s*\|?\s*:?-+:?\s*\|[\s|:-]*")


def split(text: str) -> tuple[str, str]:
    """Divide text into a start that is settled, which may be empty, and a rest that is still open.

    The cut falls between blocks where it can. A code block, table or paragraph that goes on and on is
    cut within, and then the rest starts with the fence or the header again.
    """
    if len(text) < SEGMENT_CHARS:
        return "", text
    between = offset = 0
    fence = reopen = previous = ""
    in_maths = False
    *lines, last = text.split("\n")
    for line in lines:
        if offset and not (fence or in_maths or previous.strip()) and line[:1].strip():
            between = offset
        marker = _FENCE.fullmatch(line[:200])
        if fence:
            if marker and marker[1].startswith(fence) and not marker[2]:
                fence = reopen = ""
        elif marker:
            fence, reopen = marker[1], f"{marker[1]}{marker[2]}\n"
        elif line.strip() in ("$$", "\\[", "\\]"):
            in_maths = not in_maths
        elif len(previous + line) < SEGMENT_CHARS and "|" in previous and _TABLE_RULE.fullmatch(line):
            reopen = f"{previous}\n{line}\n"
        elif not line.strip():
            reopen = ""
        previous = line
        offset += len(line) + 1
    if offset and not (fence or in_maths or previous.strip()) and last[:1].strip():
        between = offset
    if len(text) - between <= 2 * SEGMENT_CHARS:
        return text[:between], text[between:]
    if len(last) > SEGMENT_CHARS:
        offset = max(text.rfind(" "), text.rfind("\n")) + 1
        if len(text) - offset > SEGMENT_CHARS:
            offset = len(text)
    return text[:offset], reopen + text[offset:]
