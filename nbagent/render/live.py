"""A run in progress, as a list of blocks that its events add to and change. It does no I/O."""

from __future__ import annotations

from nbagent import events
from nbagent.messages import Opaque
from nbagent.render import rows, segments
from nbagent.render.elements import banner, escape, remark
from nbagent.render.formats import duration, one_line
from nbagent.render.html import Steps, pending_request
from nbagent.render.markdown import markdown
from nbagent.render.outline import Item, Summary, turn_items
from nbagent.results import Note, Pending, ToolRecord
from nbagent.wording import plural

# More finished blocks than this between two redraws go by too fast to read.
MAX_NEW_BLOCKS = 12
NESTED_BLOCKS = 5


class Block:
    """A piece of the live view. Once it is `done`, its HTML changes only if a retry makes it `void`."""

    done = True
    void = False
    seen = False

    def html(self) -> str:
        raise NotImplementedError


class Fixed(Block):
    def __init__(self, item: Item) -> None:
        self.item = item

    def html(self) -> str:
        return Steps().item(self.item)


class Words(Block):
    """Streamed text, or one segment of it."""

    def __init__(self, text: str = "") -> None:
        self.pieces = [text]
        self.done = False

    def html(self) -> str:
        return markdown("".join(self.pieces))


class Thought(Words):
    """Streamed reasoning: its last few words while it lasts, and then a collapsed row."""

    def html(self) -> str:
        if self.done:
            text = "".join(self.pieces)
            return rows.aside("Reasoning", text) if text.strip() else ""
        latest = " ".join("".join(self.pieces[-60:])[-120:].split())
        return remark(f"Reasoning… {latest}")


class Call(Block):
    def __init__(self, record: ToolRecord) -> None:
        self.record = record
        self.progress = ""
        self.nested: Timeline | None = None
        self.done = False

    def html(self) -> str:
        if self.done:
            return Steps().item(self.record)
        nested = self.nested.glimpse() if self.nested else ""
        return rows.running_row(self.record, progress=self.progress, nested=nested)


class CodeQuestion(Block):
    """The code that a person is being asked about. The box that they answer in takes only plain text."""

    def __init__(self, pending: Pending) -> None:
        self.pending = pending
        self.done = False

    def html(self) -> str:
        return banner(pending_request(self.pending, private=False))


class Timeline:
    """Turns a run's events into blocks. `take` gives those that may need drawing, and drops finished ones."""

    def __init__(self) -> None:
        self.status = ""
        self._blocks: list[Block] = []
        self._streamed: list[Words] = []
        self._calls: dict[str, Call] = {}
        self._question: CodeQuestion | None = None

    @property
    def busy(self) -> bool:
        """Whether a tool is running, which may print without any event."""
        return bool(self._calls)

    def add(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text):
                self._stream(Words, text)
            case events.ReasoningDelta(text):
                self._stream(Thought, text)
            case events.TurnStarted():
                self._end_turn()
                self.status = f"Waiting for {one_line(event.model) or 'the model'}…"
            case events.TurnFinished(turn):
                self._end_turn(void=turn.kind == "dropped")
                for item in turn_items(turn):
                    if isinstance(item, Opaque | Summary):
                        self._blocks.append(Fixed(item))
            case events.Retry():
                self._end_turn(void=True)
                self.status = retry_line(event)
            case events.Notice(note):
                self._blocks.append(Fixed(note))
            case events.Asking(pending) if pending.code:
                self._question = CodeQuestion(pending)
                self._blocks.append(self._question)
            case events.ToolStarted(record):
                if self._question:
                    self._question.done = self._question.void = True
                self._call(record)
            case events.ToolProgress(record, text) if record.id in self._calls:
                self._call(record).progress = text
            case events.Nested(record, inner) if record.id in self._calls:
                call = self._call(record)
                call.nested = call.nested or Timeline()
                call.nested.add(inner)
            case events.ToolFinished(record):
                call = self._call(record)
                call.record, call.done = record, True
                del self._calls[record.id]

    def take(self) -> list[Block]:
        self._settle()
        blocks = self._blocks
        new = [block for block in blocks if block.done and not block.seen]
        if len(new) > MAX_NEW_BLOCKS:
            skipped = set(new[: -MAX_NEW_BLOCKS // 2])
            blocks.insert(blocks.index(new[0]), Fixed(Note(f"… {plural(len(skipped), 'more step')}")))
            blocks = [block for block in blocks if block not in skipped]
        for block in blocks:
            block.seen = True
        self._blocks = [block for block in blocks if not block.done]
        return blocks

    def glimpse(self) -> str:
        """The latest few blocks in short, for the row of the call that this run serves."""
        recent = self._blocks[-NESTED_BLOCKS:]
        self._blocks = [block for block in self._blocks if not block.done or block in recent]
        return "".join(map(_in_short, recent)) + (remark(self.status) if self.status else "")

    def _stream(self, kind: type[Words], text: str) -> None:
        last = self._streamed[-1] if self._streamed else None
        if last is None or type(last) is not kind:
            if last:
                last.done = True
            last = kind()
            self._streamed.append(last)
            self._blocks.append(last)
            self.status = ""
        last.pieces.append(text)

    def _settle(self) -> None:
        if not self._streamed or type(last := self._streamed[-1]) is not Words:
            return
        settled, rest = segments.split("".join(last.pieces))
        last.pieces = [settled or rest]
        if settled:
            last.done = True
            self._streamed.append(Words(rest))
            self._blocks.append(self._streamed[-1])

    def _end_turn(self, void: bool = False) -> None:
        waiting = set(self._blocks) if void else set()
        for block in self._streamed:
            block.done, block.void = True, void
            if void and block not in waiting:
                self._blocks.append(block)
        self._streamed, self.status = [], ""

    def _call(self, record: ToolRecord) -> Call:
        if record.id not in self._calls:
            self._calls[record.id] = Call(record)
            self._blocks.append(self._calls[record.id])
        return self._calls[record.id]


def retry_line(event: events.Retry) -> str:
    wait = f" in {duration(event.wait)}" if event.wait else ""
    return f"Trying again{wait}: {one_line(event.reason, 200)}" if event.reason else f"Trying again{wait}."


def _in_short(block: Block) -> str:
    if block.void:
        return ""
    if type(block) is Words:
        return f'<div style="margin:4px 0;font-size:13px">{escape("".join(block.pieces[-300:])[-300:])}</div>'
    if isinstance(block, Thought) and block.done:
        return remark("Reasoning")
    if isinstance(block, Call) and block.done:
        return rows.brief_row(block.record)
    return block.html()
