"""What a plan says about one resource."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, TypeAlias

from .call import Call, Effect
from .value import Json, is_known, plain

Action: TypeAlias = Literal["keep", "create", "update", "replace", "delete", "forget", "adopt", "move", "read", "run"]


@dataclass
class Entry:
    """One changed thing. The host draws the difference between `before` and `after`; `None` is absence."""

    name: str
    action: Action
    before: Json = None
    after: Json = None
    _: KW_ONLY
    replaces: Sequence[str] = ()
    """Pointers to the parts of `after` that force a replacement."""
    loses_data: bool = False
    details: dict[str, Json] = field(default_factory=dict)
    """Kind-specific facts. The host draws `group`, `previous`, `drift` and `note`."""

    @staticmethod
    def between(name: str, before: Json, after: Json) -> "Entry":
        """A create, update, delete or keep, as the two sides imply."""
        if is_known(after) and _same(plain(before), plain(after)):
            return Entry(name, "keep", before, after)
        return Entry(name, "create" if before is None else "delete" if after is None else "update", before, after)


def _same(one: Json, other: Json) -> bool:
    # `==` alone takes True for 1.
    def spelled(document: Json) -> str:
        return json.dumps(json.loads(json.dumps(document), parse_int=float), sort_keys=True)

    return bool(one == other) and spelled(one) == spelled(other)


@dataclass
class Outcome:
    """What an apply leaves behind."""

    outputs: Json = field(default_factory=dict)
    recorded: Json = None
    """Handed back as `Subject.recorded`, with sensitive parts digested."""


@dataclass
class Change:
    action: Action
    _: KW_ONLY
    entries: list[Entry] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    expected: Outcome = field(default_factory=Outcome)
    conditional: bool = False
    """It depends on what a changing upstream leaves behind, so it may shrink or vanish."""
    claims: Sequence[str] = ()
    """Real-world names held. Those from `Kind.claims` when left empty."""
    fingerprint: str = ""
    """A digest of what else decides the desired state, never of live observations."""
    memo: Json = None
    """Carried from `plan` to `apply` within one run; never shown, digested or stored."""

    @staticmethod
    def between(
        name: str,
        before: Json,
        after: Json,
        *effects: Effect | Call,
        outputs: Json = None,
        recorded: Json = None,
    ) -> "Change":
        """A change of one thing. When the two sides agree it is a keep, and the effects are dropped."""
        entry = Entry.between(name, before, after)
        change = Change(entry.action, expected=Outcome({} if outputs is None else outputs, recorded))
        if entry.action != "keep":
            change.entries = [entry]
            change.effects = [effect if isinstance(effect, Effect) else Effect(effect) for effect in effects]
        return change


@dataclass(frozen=True)
class Hole:
    """Cannot be planned until an upstream applies."""

    reason: str
