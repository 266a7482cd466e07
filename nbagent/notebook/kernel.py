"""The one state of a kernel, of which the magics and the panel are views."""

from __future__ import annotations

import logging
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.errors import ConfigError, did_you_mean
from nbagent.events import Observer
from nbagent.history.conversation import Conversation
from nbagent.history.conversations import Conversations
from nbagent.history.summary import LLMSummarizer
from nbagent.messages import Message
from nbagent.models.base import is_model
from nbagent.models.catalog import default_model, provider_names
from nbagent.models.providers import vendor_of
from nbagent.notebook.cells import Cells
from nbagent.notebook.chronicle import Chronicle
from nbagent.notebook.clicks import Clicks
from nbagent.notebook.config import PLAIN, NBAgent
from nbagent.notebook.displaced import Displaced
from nbagent.notebook.document.access import Access
from nbagent.notebook.frontend.link import Link
from nbagent.notebook.frontend.outline import Outlines
from nbagent.notebook.history import places
from nbagent.notebook.history.placing import Placing
from nbagent.notebook.ledger import Ledger
from nbagent.notebook.registry import Offered, Registry
from nbagent.policy import Answer
from nbagent.results import Note, RunResult
from nbagent.settings import WEB_SEARCH, HasSettings, Settings

if TYPE_CHECKING:
    from nbagent.recording.recording import Recording

DEFAULT = "default"


class KernelState:
    """The shell holds it, so it outlives `%reload_ext`. `listeners` are called after any change."""

    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.loaded = False
        self.config = NBAgent(parent=shell)
        self.cells = Cells(shell)
        self.clicks = Clicks(shell)
        self.tools = Registry(shell.user_ns)
        self.conversations = Conversations()
        self.link = Link(shell, self.cells)
        self.outlines = Outlines(self.link, self.cells)
        self.placing = Placing(self.cells, self.link, self.outlines, self.conversations, self.config)
        self.access = Access(shell, self.cells, self.link, self.outlines, self.config)
        self.has_hinted_at_notebook = False
        self.ledger = Ledger()
        self.displaced = Displaced(shell.user_ns)
        self.chronicle = Chronicle(shell)
        self.latest: RunResult | None = None
        self.recording: Recording | None = None
        # Running `%agent recording` again must keep what was recorded and used since, so each is kept.
        self.opened_recordings: dict[object, Recording] = {}
        self.listeners: list[Callable[[], object]] = []
        # These see the events of every run that a magic or a widget starts.
        self.observers: list[Observer] = []
        # By conversation: remarks for its next output, and its pending result and -o variable.
        self.remarks: dict[str, list[Note]] = {}
        self.waiting: dict[str, tuple[RunResult, str | None]] = {}
        # By the id of a pending request, the answer or the prompt that settled it. Listeners see each once.
        self.settled_by: dict[str, Answer | Message] = {}
        self.always: set[str] = set()
        self._budget = Budget()

    @classmethod
    def of(cls, shell: InteractiveShell) -> KernelState:
        state: KernelState | None = getattr(shell, "_nbagent", None)
        if state is None:
            state = vars(shell)["_nbagent"] = cls(shell)
        return state

    @property
    def budget(self) -> Budget:
        """Every run in the kernel is charged to this, also while it has no limit."""
        self._budget.max_cost = self.config.kernel_max_cost
        self._budget.max_total_tokens = self.config.kernel_max_total_tokens
        return self._budget

    def settings(self, model: object = None, base_url: str | None = None) -> Settings:
        """The kernel's settings, with its model or the given one. An `Agent` brings its own."""
        config = self.config
        chosen = self.find_model(config.model if model is None else model)
        if isinstance(chosen, Agent):
            settings = Settings.of(chosen, system=chosen.system or config.system)
            if base_url := base_url or (config.base_url if model is None else None):
                settings = settings.replace(base_url=base_url)
        elif base_url and not isinstance(chosen, str | None):
            raise ConfigError("--base-url goes with a model's name. A model object has its own server.")
        else:
            chosen = default_model() if chosen is None else chosen
            if isinstance(chosen, str) and base_url is None and self.shares_server(chosen):
                base_url = config.base_url
            given = HasSettings(
                chosen,
                tools=Offered(self.tools),
                provider_tools=[WEB_SEARCH] if WEB_SEARCH in self.tools.names else [],
                base_url=base_url,
                summarizer=self.summarizer(config.summarizer),
                **config.values_of(PLAIN),
                **(config.connection(chosen, base_url) if isinstance(chosen, str) else {}),
            )
            given.always_approved = self.always
            settings = Settings.of(given)
        return settings.replace(wait_for=False) if settings.wait_for is None and not config.wait else settings

    def filled(self, word: str) -> str:
        """An option's or argument's text: the variable's, if it is one `{placeholder}`, else as typed."""
        if word[:1] + word[-1:] != "{}":
            return word
        from nbagent.tools.filling import value_of

        return str(value_of(word, self.shell.user_ns))

    def summarizer(self, given: object) -> Any:
        """The summarizer that `given` is or names, or else one that uses the model that it is or names."""
        found = self.shell.user_ns.get(given) if isinstance(given, str) else given
        if given is None or hasattr(found, "summarize"):
            return found
        chosen = self.agent_for(self.find_model(given))
        return LLMSummarizer(chosen.model)

    def agent_for(self, model: Any) -> Agent:
        """An agent of a helper's model. One that is a name is reached as the kernel's own would be."""
        if not isinstance(model, str):
            return model if isinstance(model, Agent) else Agent(model)
        base_url = self.config.base_url if self.shares_server(model) else None
        return Agent(model, base_url=base_url, **self.config.connection(model, base_url))

    def conversation(self, id: str | None, *, create: bool = True) -> Conversation:
        if not create and id not in (None, DEFAULT, *self.conversations):
            near = did_you_mean(str(id), self.conversations)
            raise ConfigError(f"No conversation named {id!r}.{near} See %agent history.")
        is_new = id not in (None, DEFAULT, *self.conversations)
        if is_new and id and (near := self._misspelt(id)):
            self.remarks[id] = [Note(f"This begins a new conversation, {id!r}.{near}", "warning")]
        return self.conversations.open(id or DEFAULT)

    def conversation_here(self, id: str | None) -> Conversation:
        """An existing conversation, as the cells above the running one make it."""
        self.placing.follow_cells(id or DEFAULT)
        return self.conversation(id, create=False)

    def _misspelt(self, id: str) -> str:
        """Names such as run1 and run2 differ on purpose."""
        stem = id.rstrip("0123456789-_")
        others = [each for each in (DEFAULT, *self.conversations) if each.rstrip("0123456789-_") != stem]
        return did_you_mean(id, others, likeness=0.75)

    def reset(self, conversation: Conversation) -> None:
        self.chronicle.before_reset(conversation)
        conversation.reset()
        self.remarks.pop(conversation.id, None)
        self.ledger.forget_requests(conversation.id)
        self.displaced.forget(conversation.id)
        if self.latest and self.latest.conversation == conversation.id:
            self.latest = None
        self.changed()

    def take_back_always(self, patterns: list[str]) -> None:
        """Forget "always" for these tools, a nested agent's `agent.tool` too, in the kernel and its Agent."""
        try:
            granted = [self.always, self.settings().always_approved]
        except ConfigError:
            granted = [self.always]
        for names in granted:
            names -= {
                name
                for name in names
                if any(fnmatchcase(part, pattern) for part in name.split(".") for pattern in patterns)
            }

    def changed(self) -> None:
        for id, (result, _) in list(self.waiting.items()):
            if id not in self.conversations or self.conversations[id].pending != result.pending:
                del self.waiting[id]
        for listener in list(self.listeners):
            try:
                listener()
            except Exception:
                logging.getLogger("nbagent").exception("A view could not be brought up to date.")
        self.settled_by.clear()

    def before_cell(self, info: ExecutionInfo) -> None:
        self.clicks.before_cell()
        self.cells.started(info)
        self.chronicle.cell_started(self.cells.running.deleted)
        if deleted := self.cells.running.deleted:
            for conversation in self.conversations.values():
                if gone := conversation.tree.drop_cells(deleted):
                    text = f"Left out, as its cell was deleted: {places.names(conversation, gone)}."
                    self.remarks.setdefault(conversation.id, []).append(Note(text, "history"))

    def after_cell(self, result: ExecutionResult | None) -> None:
        failed = not (result and result.success)
        self.placing.log.cell_ended(failed=failed)
        self.link.cell_ended(failed=failed)
        self.cells.finished(result)
        if result and result.info and (source := result.info.raw_cell):
            self.chronicle.cell_ended(result.info.cell_id, source, failed=failed)
            if self.displaced.holds_values and not result.error_before_exec:
                self.displaced.note_edits(self.shell.transform_cell(source))
        self.tools.follow()
        self.changed()
        self.clicks.after_cell()

    def find_model(self, given: object) -> Any:
        """What a name stands for: the model, agent or model name in that variable, else itself."""
        if not isinstance(given, str) or not (name := given.strip("{}")).isidentifier():
            return given
        value = self.shell.user_ns.get(name)
        is_name = isinstance(value, str) and (":" in value or value == "local")
        if is_name or isinstance(value, Agent) or is_model(value):
            return value
        if name in provider_names():
            return given
        if name in self.shell.user_ns:
            raise ConfigError(f"{name!r} holds a {type(value).__name__}, not a model or an Agent.")
        near = did_you_mean(name, [*self.model_variables(), "local"])
        raise ConfigError(
            f"No model named {name!r}.{near} Write provider:model, or a variable that holds one."
        )

    def model_variables(self) -> list[str]:
        kinds = ((name, type(value)) for name, value in list(self.shell.user_ns.items()) if name[:1] != "_")
        return [
            name for name, kind in kinds if issubclass(kind, Agent) or callable(getattr(kind, "stream", None))
        ]

    def shares_server(self, name: str) -> bool:
        """Whether the kernel's `base_url` goes with this model: it was given for the same provider."""
        own = self.config.model or default_model()
        own = self.shell.user_ns.get(own.strip("{}"), own) if isinstance(own, str) else own
        return isinstance(own, str) and vendor_of(own) == vendor_of(name)
