"""Defining kinds, and gathering them into a lexicon with its manifest."""

import abc
import copy
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self, dataclass_transform

from .access import needs_second_format
from .change import Change, Hole, Outcome
from .problem import Problem
from .schema import NotKnownYet, description_of, parse, schema_of
from .subject import Subject
from .value import UNKNOWN, Json, marks


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Kind(abc.ABC):
    """A kind of resource. A subclass is a dataclass of its `with:` fields, and its docstring describes it.

    Class keywords give its `name` and the rest of its manifest entry, such as `outputs` and `paths`.
    """

    _kind_name: ClassVar[str]
    _kind_manifest: ClassVar[dict[str, Json]]
    _kind_rules: ClassVar[Mapping[str, Sequence[Json]]] = {}
    """By endpoint, the access rules that the kind brings along."""

    def __init_subclass__(cls, name: str | None = None, **manifest: Json) -> None:
        cls._kind_name, cls._kind_manifest = name or cls.__name__.lower(), manifest
        dataclass(kw_only=True)(cls)

    @classmethod
    def _of(cls, desired: Json) -> Self:
        spec: Self = parse(cls, desired)
        return spec

    @classmethod
    def upgrade_record(cls, version: int, recorded: Json) -> Json:
        """Turns a record of `version` into one of the next, for a kind with the keyword `state_version`.

        The SDK takes each step before any other method sees the record.
        """
        raise Problem(f"this release of the lexicon cannot read a record of state version {version}")

    def check_declaration(self, subject: Subject) -> None:
        """Refuses what the schema cannot, without a live read, by raising a `Problem` of kind `invalid`.

        It runs under `lectern validate` and before each `plan`, but never for a deletion.
        """
        return

    def claims(self, subject: Subject) -> Sequence[str]:
        """The real-world names that the resource holds. Two holders conflict, and a name passed on is a move."""
        return []

    def sources(self, subject: Subject) -> Sequence[str]:
        """Project files and folders that decide the resource besides those it names, for `--since`."""
        return []

    @abc.abstractmethod
    async def plan(self, subject: Subject) -> Change | Hole:
        """Observes, compares, and spells out every write."""

    async def apply(self, subject: Subject, change: Change) -> Outcome:
        """By default, performs the effects in order and reports what the plan expected."""
        await subject.perform_all(change)
        return change.expected

    async def outputs(self, subject: Subject) -> Json:
        """Current outputs. By default those of a plan, provided that it has nothing to change."""
        change = await self.plan(subject)
        return change.expected.outputs if isinstance(change, Change) and change.action == "keep" else UNKNOWN


@dataclass(frozen=True)
class Owned:
    """A live object that carries this stack's ownership marker."""

    kind: str
    claim: str
    declaration: Json
    recorded: Json


@dataclass(frozen=True, kw_only=True)
class Lexicon:
    name: str
    version: str
    description: str
    kinds: Sequence[type[Kind]]
    access: Mapping[str, Json] = field(default_factory=dict)
    """The access to ask for, as in `wit/manifest.schema.json`."""
    config: type | None = None
    """A dataclass that describes `lexicons.NAME.config`."""
    discover: Callable[[Subject], Awaitable[Sequence[Owned]]] | None = None
    """Supports `--prune`: lists what the stack owns, in an order safe to delete in."""
    converts: tuple[str, Callable[[Subject, str], Awaitable[Json]]] | None = None
    """Supports `lectern import`: what it converts, and a function from a project path to a conversion."""
    format: int = 1
    """Forms, approved reads, and gaps in headers, from headers or over several segments need format 2, which has an
    older Lectern ask to be upgraded. It is set for you if the manifest itself needs it."""

    def manifest(self) -> Json:
        manifest = {
            "format": self.format,
            "name": self.name,
            "version": self.version,
            "description": self.description,
            "kinds": {
                kind._kind_name: {"description": description_of(kind), "schema": schema_of(kind)} | kind._kind_manifest
                for kind in self.kinds
            },
            "access": self._access(),
            "config": self.config and schema_of(self.config),
            "discovers": self.discover is not None,
            "converts": self.converts and self.converts[0],
        }
        return {**manifest, "format": max(self.format, 2)} if needs_second_format(manifest) else manifest

    def _access(self) -> Json:
        access = copy.deepcopy(dict(self.access))
        for kind in self.kinds:
            for name, rules in kind._kind_rules.items():
                if name not in access.get("endpoints", {}):
                    raise TypeError(f"kind `{kind._kind_name}` uses the endpoint `{name}`, which `access` lacks")
                known = access["endpoints"][name].setdefault("rules", [])
                known.extend(rule for rule in rules if rule not in known)
        return access

    def spec(self, subject: Subject) -> Kind | None:
        """The declaration as its kind, or `None` while it waits for a value that it cannot hold as unknown."""
        kind = next((kind for kind in self.kinds if kind._kind_name == subject.kind), None)
        if kind is None:
            raise Problem(f"this lexicon has no kind `{subject.kind}`", kind="invalid")
        for version in range(subject.options.recorded_version, kind._kind_manifest.get("state_version", 1)):
            if subject.recorded is not None:
                subject.recorded = kind.upgrade_record(version, subject.recorded)
                # The kind would take the resource for a new one.
                if subject.recorded is None:
                    raise Problem(f"{kind.__name__}.upgrade_record returned no record for state version {version}")
            subject.options = replace(subject.options, recorded_version=version + 1)
        try:
            return kind._of(subject.desired)
        except NotKnownYet:
            return None

    async def plan(self, subject: Subject) -> Change | Hole:
        spec = self.spec(subject)
        if spec is None:
            fields = ", ".join(f"`{at[1:].replace('/', '.')}`" for at in sorted(marks(subject.desired)[0]))
            return Hole(f"not known until an upstream applies: {fields}")
        if not subject.is_deleting:
            spec.check_declaration(subject)
        planned = await spec.plan(subject)
        if not isinstance(planned, Change | Hole):
            raise Problem(f"{type(spec).__name__}.plan returned {type(planned).__name__}, not a Change or a Hole")
        if isinstance(planned, Change) and not planned.claims:
            planned.claims = spec.claims(subject)
        return planned
