"""The objects that handles stand for."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import replace

from nbagent.messages import Attachment, Message

HANDLE = re.compile(r"@result_\d+")
# An attached table's handle is named after its file. In code it may also be a decorator.
ANY_HANDLE = re.compile(r"@result_\d+|@file(?:_\w+)?")
MOST_OBJECTS = 64
MOST_BYTES = 2**30


class Handles:
    """Objects by the node of the result that previews them. The oldest go first; the newest always stays."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[object, int]] = {}  # Each object with its size in bytes.
        self._originals: dict[int, int] = {}  # For a copied result, the node that holds its object.
        self._files: list[Attachment] = []  # Those whose tables are in memory, oldest first.

    def keep_tables(self, file: Attachment) -> None:
        """A file holds its own tables, on every branch. They are bounded as the objects are."""
        files = self._files = [*(each for each in self._files if each.tables is not file.tables), file]
        while len(files) > 1 and (
            len(files) > MOST_OBJECTS or sum(each.table_bytes for each in files) > MOST_BYTES
        ):
            files.pop(0).tables.clear()

    def keep(self, node: int, value: object, size: int) -> None:
        held = self._held
        held[node] = (value, size)
        while len(held) > 1 and (
            len(held) > MOST_OBJECTS or sum(size for _, size in held.values()) > MOST_BYTES
        ):
            del held[next(iter(held))]

    def take_over(self, node: int, source: Handles, original: int) -> None:
        """Give a copied result the object of its original, if that is still held."""
        original = source._originals.get(original, original)
        if source is self:
            self._originals[node] = original
        elif original in source._held:
            self.keep(node, *source._held[original])

    def values(self) -> dict[int, object]:
        held = {node: value for node, (value, _) in self._held.items()}
        return held | {node: held[original] for node, original in self._originals.items() if original in held}

    def __copy__(self) -> Handles:
        twin = Handles()
        twin._held, twin._originals = dict(self._held), dict(self._originals)
        return twin

    def __reduce__(self) -> tuple[object, ...]:
        return Handles, ()  # Live objects stay in their own process.


def unused_handle(wanted: str, taken: Container[str]) -> str:
    handle, number = wanted, 1
    while handle in taken:
        number += 1
        handle = f"{wanted}_{number}"
    return handle


def with_distinct_tables(message: Message, attached: Mapping[str, Attachment]) -> Message:
    """The message, with a number after each table's handle that stands for another file already."""
    digests = {handle: file.digest for handle, file in attached.items()}

    def named(file: Attachment) -> Attachment:
        taken = {handle for handle, digest in digests.items() if digest != file.digest}
        names: dict[str, str] = {}
        for handle, _ in file.loads:
            names[handle] = unused_handle(handle, {*taken, *names.values()})
            digests[names[handle]] = file.digest
        return replace(
            file,
            text=ANY_HANDLE.sub(lambda found: names.get(found[0], found[0]), file.text),
            loads=tuple((names[handle], code) for handle, code in file.loads),
            tables={names[handle]: table for handle, table in file.tables.items()},
        )

    renamed = message.with_files(named)
    return message if renamed == message else renamed


def with_handles_renamed(message: Message, names: Mapping[str, str]) -> Message:
    if all(old == new for old, new in names.items()):
        return message
    message = message.rewritten(lambda text: HANDLE.sub(lambda found: names.get(found[0], found[0]), text))
    if message.results and (handle := message.results[0].handle):
        return replace(message, parts=(replace(message.results[0], handle=names[handle]),))
    return message
