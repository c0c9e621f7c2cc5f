"""From type annotations to a JSON Schema, and from a declaration to typed fields."""

import dataclasses
import functools
import inspect
import types
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from .problem import Problem
from .value import UNKNOWN, Json, Sensitive, Unknown, is_sensitive, plain, pointer

_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", types.NoneType: "null"}


class NotKnownYet(Exception):
    """A field that is no `Input` holds an unknown value."""


def schema_of(annotation: Any) -> dict[str, Json]:
    """In `Annotated[T, ...]`, a string describes the field and a dict adds JSON Schema keywords."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        schema = schema_of(arguments[0])
        for extra in arguments[1:]:
            schema |= {"description": extra} if isinstance(extra, str) else extra
        return schema
    if origin in (Union, types.UnionType):
        options = [schema_of(option) for option in _options(annotation)]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": schema_of(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema_of(arguments[1])}
    if dataclasses.is_dataclass(annotation):
        return _object_schema(annotation)
    if annotation in _SCALARS:
        return {"type": _SCALARS[annotation]}
    if annotation is Any:
        return {}
    raise TypeError(
        f"a field cannot be a {annotation}: use str, int, float, bool, Literal, list[], dict[] or a dataclass"
    )


def description_of(cls: Any) -> str:
    # A dataclass without a docstring gets its signature as one.
    text = cls.__dict__.get("__doc__") or ""
    return "" if text.startswith(f"{cls.__name__}(") else inspect.cleandoc(text)


def _object_schema(cls: Any) -> dict[str, Json]:
    properties, required = {}, []
    for key, (field, annotation) in _fields(cls).items():
        properties[key] = schema_of(annotation)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            required.append(key)
        elif isinstance(field.default, str | int | float):
            properties[key]["default"] = field.default
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


@functools.cache
def _fields(cls: Any) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    """By the name that users write: a final underscore is dropped, so `from_` and `plan_` are possible."""
    annotations = get_type_hints(cls, include_extras=True)
    return {field.name.removesuffix("_"): (field, annotations[field.name]) for field in dataclasses.fields(cls)}


def _options(union: Any) -> list[Any]:
    return [option for option in get_args(union) if option is not Unknown and get_origin(option) is not Sensitive]


def parse(annotation: Any, document: Json, at: str = "") -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return parse(arguments[0], document, at)
    if annotation is Any:
        return document
    if origin in (Union, types.UnionType):
        return _parse_union(annotation, document, at)
    if isinstance(document, Sensitive):
        # Each part stays marked, for the sake of any `Input` further down.
        document = _marking_parts(document.value)
    if document is UNKNOWN:
        raise NotKnownYet(at)
    if origin is list and isinstance(document, list):
        return [parse(arguments[0], item, pointer(at, i)) for i, item in enumerate(document)]
    if origin is dict and isinstance(document, dict):
        return {key: parse(arguments[1], item, pointer(at, key)) for key, item in document.items()}
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation) and isinstance(document, dict):
        return _parse_object(annotation, document, at)
    if (origin is Literal and document in arguments) or type(document) is annotation:
        return document
    if annotation is float and type(document) is int:
        return float(document)
    if annotation is int and type(document) is float and document.is_integer():
        return int(document)
    raise _misfit(at)


def _marking_parts(document: Json) -> Json:
    if isinstance(document, dict):
        return {key: Sensitive(part) for key, part in document.items()}
    if isinstance(document, list):
        return [Sensitive(part) for part in document]
    return _marking_parts(document.value) if isinstance(document, Sensitive) else document


def _parse_union(union: Any, document: Json, at: str) -> Any:
    is_input = Unknown in get_args(union)
    for option in _options(union):
        try:
            value = parse(option, document, at)
        except Problem:
            continue
        except NotKnownYet:
            if is_input:
                return UNKNOWN
            raise
        return Sensitive(value) if is_input and is_sensitive(document) and plain(document) is not None else value
    raise _misfit(at)


def _parse_object(cls: Any, document: dict[str, Json], at: str) -> Any:
    fields, missing = _fields(cls), dataclasses.MISSING
    for key in document.keys() - fields.keys():
        raise _misfit(pointer(at, key))
    values = {}
    for key, (field, annotation) in fields.items():
        if key in document:
            values[field.name] = parse(annotation, document[key], pointer(at, key))
        elif field.default is missing and field.default_factory is missing:
            raise Problem(f"`{key}` is missing", kind="invalid", field=at)
    return cls(**values)


def _misfit(at: str) -> Problem:
    return Problem(f"`{at[1:].replace('/', '.')}` does not fit this kind", kind="invalid", field=at)
