"""Calls, effects and replies."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeAlias

from .problem import Problem
from .value import Input, Json, Sensitive, is_sensitive, plain


@dataclass(frozen=True)
class Request:
    """A request to one of the manifest's endpoints. `path` holds whole segments; the host encodes them.

    An empty last segment ends the path in `/`.
    A `str` or `bytes` body is sent as it is, and a `dict` or `list` as JSON.
    """

    endpoint: str
    method: str
    path: Sequence[Input[str]]
    _: KW_ONLY
    query: Input[Mapping[str, Input[str]]] | Sequence[tuple[str, Input[str]]] = ()
    headers: Input[Mapping[str, Input[str]]] = field(default_factory=dict)
    body: Json = None
    form: Json = None
    """Fields to send URL-encoded instead. Each keeps its own marks, and a list repeats its field. Needs format 2."""
    multipart: Json = None
    """Like `form`, as `multipart/form-data`. A field may be a `file_part`."""


def file_part(filename: str, media_type: str, content: Input[str | bytes]) -> Json:
    """A file in a multipart body. Plans show bytes by their hash."""
    part = {"filename": filename, "type": media_type}
    if not isinstance(plain(content), bytes):
        return {**part, "text": content}
    encoded = base64.b64encode(plain(content)).decode()
    return {**part, "base64": Sensitive(encoded) if is_sensitive(content) else encoded}


def reply_header(name: str) -> str:
    """Stands for a header of the reply in an effect's `fill`. Needs format 2."""
    return f"header:{name}"


@dataclass(frozen=True)
class ProjectPath:
    """Has the host stream a project file into an input slot."""

    path: Input[str]


@dataclass(frozen=True)
class Command:
    """One of the manifest's commands.

    `slots` fills text, texts and flag slots. `inputs` fills input slots, each like a request's body or with a
    `ProjectPath`. The host fills all others.
    """

    name: str
    _: KW_ONLY
    slots: Mapping[str, Input[str] | Input[Sequence[Input[str]]] | Input[bool]] = field(default_factory=dict)
    inputs: Mapping[str, Json] = field(default_factory=dict)


Call: TypeAlias = Request | Command


@dataclass(frozen=True)
class Reply:
    status: int
    """The HTTP status or the exit code."""
    body: bytes = b""
    """The response body or standard output."""
    stderr: bytes = b""
    headers: Sequence[tuple[str, str]] = ()

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Json:
        try:
            return json.loads(self.body)
        except ValueError as error:
            raise Problem(f"the reply (status {self.status}) is not the JSON expected: {error}") from error

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key == name.lower()), None)

    def complaint(self) -> str:
        """The end of standard error, or else of the body, for an error message."""
        return (self.stderr.strip() or self.body.strip())[-2000:].decode(errors="replace") or "(no output)"


@dataclass(frozen=True)
class Effect:
    """One write, spelled out for approval. Unknown and sensitive parts of the call are marked for you."""

    call: Call
    _: KW_ONLY
    accept: Sequence[int] = ()
    """Further statuses that count as success, such as 404 for a delete."""
    fill: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    """Parts that the host fills from an earlier effect's reply: `{"/path/1": (0, "/id")}`.

    In format 2 a part may also be `/headers/NAME`, several segments such as `/path/1-4`, or `/url`. The value of those
    two must have the shape that the path spells with `*`, `*:VERB` and `**`.
    """
    unknown: Sequence[str] = ()
    """Further parts that are not known until an upstream applies, such as `/path/1-4`."""
    read: bool = False
    """It is a read that the host makes among the writes, so that its reply can fill their gaps. Needs format 2."""

    def check(self, reply: Reply) -> Reply:
        """Raises unless the reply is a success."""
        if reply.status in self.accept:
            return reply
        if isinstance(self.call, Command):
            if reply.status != 0:
                raise Problem(f"`{self.call.name}` exited with {reply.status}: {reply.complaint()}")
        elif not 200 <= reply.status < 300:
            path = "/".join("(sensitive)" if is_sensitive(part) else str(part) for part in self.call.path)
            raise Problem(f"{self.call.method} /{path} answered {reply.status}: {reply.complaint()}")
        return reply
