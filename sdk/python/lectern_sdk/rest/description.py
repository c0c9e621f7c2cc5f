"""What an author says about one collection of an API, and what follows from that alone."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from ..value import Json

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")


@dataclass(frozen=True)
class Paging:
    """How to ask for the rest of a list."""

    style: Literal["link", "page", "offset", "cursor"]
    parameter: str = ""
    field: str = ""
    first: int = 0

    @staticmethod
    def links(field: str = "") -> "Paging":
        """Takes the query of the next page's URL from this field of the reply, or else from the `Link` header."""
        return Paging("link", field=field)

    @staticmethod
    def pages(parameter: str, first: int = 1) -> "Paging":
        """Counts pages in a query parameter, until one is empty."""
        return Paging("page", parameter, first=first)

    @staticmethod
    def offsets(parameter: str) -> "Paging":
        """Counts items in a query parameter, until a page is empty."""
        return Paging("offset", parameter)

    @staticmethod
    def cursors(parameter: str, field: str) -> "Paging":
        """Passes a field of each reply as a query parameter, until it is empty."""
        return Paging("cursor", parameter, field)


@dataclass(frozen=True)
class Polling:
    """Waits after a write until `field` holds one of `ready`, and after a deletion until the object is gone."""

    field: str
    ready: Sequence[Json]
    failed: Sequence[Json] = ()
    milliseconds: int = 2000


@dataclass(frozen=True)
class Rest:
    """One collection. In a path, `{field}` is a declared field and `{id}` is the id that the server makes.

    `key`, `write_only` and every place in a reply may be nested, as in `config.url`.
    """

    collection: str
    """The path that lists the objects."""
    _: KW_ONLY
    key: str | Sequence[str]
    """The declared field, or fields, that tell an object from the others in its collection."""
    item: str = ""
    """The path of one object; by default the collection's with `/{id}`."""
    id: str = ""
    """Where a reply holds the server's id; `id` by default if `item` needs one."""
    endpoint: str = "api"
    create: str = "POST"
    """`POST` to the collection, `PUT` to the item, or a method and a path."""
    update: str | None = "PATCH"
    """The method that changes an item. Without one, every change is a replacement."""
    whole: bool = False
    """An update resets what it leaves out, so undeclared fields are sent as they are. `PUT` implies it."""
    read_only: Sequence[str] = ()
    """Fields of a reply that a whole update must not send back."""
    probe: str = ""
    """A path that answers whenever the endpoint's URL is right. It is read before a 404 is believed."""
    get: bool = True
    """Whether an item can be read alone. If not, it is looked up in the list."""
    write_only: Sequence[str] = ()
    """Fields that replies leave out. They are compared with a digest of what was last sent."""
    replace_only: Sequence[str] = ()
    """Fields that only a new object can have another value for."""
    unordered: Sequence[str] = ()
    """Lists whose order the server does not keep."""
    normalise: Mapping[str, Callable[[Json], Json]] = field(default_factory=dict)
    """By field, a function that both sides pass through before they are compared."""
    read_as: Mapping[str, str] = field(default_factory=dict)
    """By field, where a reply holds it, if not under the same name."""
    unset: Mapping[str, Json] = field(default_factory=dict)
    """By field, what to send once it is no longer declared. Any other field keeps its value."""
    outputs: Mapping[str, str] = field(default_factory=dict)
    """Fields of the reply to give as outputs, besides the id and the key, each with its meaning."""
    query: Mapping[str, str] = field(default_factory=dict)
    """The query of a list request."""
    items: str = ""
    """Where a list reply holds the list."""
    unwrap: str = ""
    """Where any other reply holds the object."""
    wrap: str = ""
    """The name that a request's body holds the object under."""
    paging: Paging = Paging("link")
    polling: Polling | None = None
    loses_data: bool = True
    """Whether a deletion or a replacement needs `--allow-data-loss`."""


class Shape:
    """A description together with its kind's schema. Raises `TypeError` if the two do not fit."""

    def __init__(self, rest: Rest, schema: Json) -> None:
        self.rest = rest
        self.properties: dict[str, Json] = schema["properties"]
        self.keys = [rest.key] if isinstance(rest.key, str) else list(rest.key)
        self.item = rest.item or rest.collection + ("{id}/" if rest.collection.endswith("/") else "/{id}")
        self.by_id = "id" in PLACEHOLDER.findall(self.item) and "id" not in self.keys
        self.id = rest.id or ("id" if self.by_id else "")
        self.lists = self.by_id or not rest.get
        self.create_method, _, path = rest.create.partition(" ")
        self.create_path = path or (self.item if self.create_method == "PUT" else rest.collection)
        self.whole = rest.whole or rest.update == "PUT"
        self.scope = PLACEHOLDER.findall(rest.collection + self.create_path)
        """Fields that say where an object is, and are no part of it."""
        in_item = [name for name in PLACEHOLDER.findall(self.item) if not (self.by_id and name == "id")]
        self.path_fields = sorted({*self.scope, *in_item})
        self.body_fields = [name for name in sorted(self.properties) if name not in self.scope]
        self._check()

    def _check(self) -> None:
        rest = self.rest
        for path in (rest.collection, self.item, self.create_path, rest.probe or self.item):
            if not path.startswith("/") or path == "/" or "//" in path or "?" in path:
                raise TypeError(f"the path `{path}` must start with `/`, and have no empty segment and no query")
        if "{" in rest.probe:
            raise TypeError(f"the probe `{rest.probe}` cannot hold a field")
        nested = [name.split(".")[0] for name in (*self.keys, *rest.write_only)]
        options = (rest.replace_only, rest.unordered, rest.normalise, rest.read_as, rest.unset)
        for name in (*self.path_fields, *nested, *(name for option in options for name in option)):
            if name not in self.properties:
                raise TypeError(f"the description of `{rest.collection}` names `{name}`, which is no field")
        if not self.keys or any(key in rest.write_only for key in self.keys):
            raise TypeError(f"`{rest.collection}` needs a key that replies show")
        if not self.by_id and not all(key in self.path_fields for key in self.keys):
            raise TypeError(f"the path `{self.item}` must hold `{{id}}` or the key")

    def replaces(self, name: str) -> bool:
        return self.rest.update is None or name in self.rest.replace_only or name in self.path_fields

    def carries(self, name: str) -> bool:
        """Whether a whole update sends back this field of a reply, which the kind lacks."""
        rest = self.rest
        places = [self.id, rest.polling.field if rest.polling else "", *rest.read_as.values(), *rest.read_only]
        return name not in self.properties and all(place.split(".")[0] != name for place in places)

    def is_map(self, name: str) -> bool:
        """Whether the user chooses the field's keys, so that one too many is a difference."""
        options = self.properties[name].get("anyOf", [self.properties[name]])
        return any(it.get("additionalProperties", False) is not False and "properties" not in it for it in options)

    def outputs(self) -> dict[str, str]:
        own = {"id": "The id that the server gave it."} if self.id else {}
        return own | {key: f"Its `{key}`." for key in self.keys if "." not in key} | dict(self.rest.outputs)

    def rules(self) -> list[Json]:
        """Exactly the requests that the kind makes."""

        def rule(access: str, method: str, path: str) -> Json:
            pattern = "/".join("*" if PLACEHOLDER.search(segment) else segment for segment in path.split("/"))
            return {"access": access, "methods": [method], "path": pattern}

        rest = self.rest
        return [
            *([rule("read", "GET", rest.collection)] if self.lists else []),
            *([rule("read", "GET", self.item)] if rest.get else []),
            *([rule("read", "GET", rest.probe)] if rest.probe else []),
            rule("write", self.create_method, self.create_path),
            *([rule("write", rest.update, self.item)] if rest.update else []),
            rule("write", "DELETE", self.item) | ({"loses_data": True} if rest.loses_data else {}),
        ]
