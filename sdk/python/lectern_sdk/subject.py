"""One resource, and everything that can be done on its behalf."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from .call import Call, Command, Reply
from .change import Change
from .problem import Problem
from .value import Input, Json


@dataclass(frozen=True)
class Context:
    """The run that a resource is part of."""

    stack: str
    environment: str
    lexicon: str
    """The name that the project gives this lexicon."""
    config: Json
    """`lexicons.NAME.config`."""


@dataclass(frozen=True)
class Options:
    """A resource's circumstances; `wit/options.schema.json` explains each."""

    adopt: bool = False
    ignore: Sequence[str] = ()
    created: bool = False
    declaration_changed: bool = False
    interrupted: bool = False
    triggered: bool = False
    upstream_changing: bool = False
    machine_changing: bool = False
    machine: Json = field(default_factory=lambda: {"name": "local", "local": True, "sudo": False})
    operation: Json = None
    validating: bool = False
    """Set under `lectern validate`, where only project files can be read and every secret is unknown."""
    import_: Json = None
    """The option `import`: what the user asked a conversion for."""
    lexicon_changing: bool = False
    recorded_version: int = 1
    """The state version of `recorded`."""


@dataclass(frozen=True)
class ProjectFile:
    path: str
    """Relative to the walked path; empty for that path itself."""
    kind: Literal["file", "directory", "symlink"]
    mode: int
    size: int
    sha256: str | None
    link_target: str | None


class Child(Protocol):
    """A running command. Reading it holds up the batch, so mark the kind `solo`."""

    def read(self) -> bytes:
        """The next piece of standard output; empty at its end."""

    def wait(self) -> Reply:
        """Waits for the end. The reply's body is the output not yet read."""


@dataclass
class Subject(abc.ABC):
    """Calls that get no reply raise `Problem`. Any status or exit code is a reply."""

    address: str
    kind: str
    intent: Literal["converge", "destroy", "remove"]
    desired: Json
    """The declaration, with its marks."""
    recorded: Json
    """What the last apply or checkpoint recorded, or `None`."""
    options: Options
    context: Context

    @property
    def is_deleting(self) -> bool:
        return self.intent != "converge"

    def ignores(self, pointer: str) -> bool:
        """Whether `lifecycle.ignore` covers this field."""
        return any(f"{pointer}/".startswith(f"{ignored}/") for ignored in self.options.ignore)

    async def query(self, call: Call) -> Reply:
        """Makes a read call."""
        return _replied((await self.query_all([call]))[0])

    async def perform(self, effect: int) -> Reply:
        """Has the host carry out one approved effect."""
        return _replied((await self._perform([effect]))[0])

    async def perform_all(self, change: Change) -> list[Reply]:
        """Performs a change's effects in order, and raises at the first that does not succeed."""
        answers = await self._perform(range(len(change.effects)))
        return [effect.check(_replied(answer)) for effect, answer in zip(change.effects, answers, strict=True)]

    @abc.abstractmethod
    async def query_all(self, calls: Sequence[Call]) -> list[Reply | Problem]:
        """Makes read calls together, and answers in order."""

    @abc.abstractmethod
    async def _perform(self, effects: Sequence[int]) -> list[Reply | Problem]: ...

    @abc.abstractmethod
    async def wait(self, milliseconds: int, reason: str) -> None:
        """Sleeps while the batch's other resources go on. Raises when the run is cancelled."""

    @abc.abstractmethod
    def spawn(self, command: Command) -> Child:
        """Starts a long read command."""

    @abc.abstractmethod
    def start(self, effect: int) -> Child:
        """Like `spawn`, for an approved effect."""

    @abc.abstractmethod
    def read_file(self, path: Input[str]) -> bytes | None:
        """A project file, or `None` if it does not exist."""

    @abc.abstractmethod
    def walk(self, path: Input[str], depth: int | None = None, *, hashed: bool = False) -> list[ProjectFile]:
        """A project path and what may be read under it, down to `depth` levels."""

    @abc.abstractmethod
    def keyed_digest(self, text: Input[str | bytes]) -> str:
        """What a sensitive string becomes in `recorded`."""

    @abc.abstractmethod
    def checkpoint(self, recorded: Json) -> None:
        """Durably records what exists so far, such as the id that a create returned."""

    @abc.abstractmethod
    def note(self, message: str) -> None:
        """Reports progress."""

    @abc.abstractmethod
    def warn(self, message: str) -> None:
        """Warns the user."""


def _replied(answer: Reply | Problem) -> Reply:
    if isinstance(answer, Problem):
        raise answer
    return answer
