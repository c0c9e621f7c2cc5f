"""Between the SDK's types and the generated bindings, which exist only inside a component."""

import json
from collections.abc import Mapping
from typing import Any

from componentize_py_types import Err, Ok
from wit_world.imports import types as wit

from .call import Call, Command, Effect, ProjectPath, Reply, Request
from .change import Change, Entry, Hole, Outcome
from .problem import Problem
from .value import UNKNOWN, Json, Sensitive, is_known, is_sensitive, marked, marks, plain, pointer


def name_of(member: Any) -> Any:
    """A WIT enum's case as the SDK spells it."""
    return member.name.lower()


def send_value(document: Json) -> wit.Value:
    return wit.Value(json.dumps(plain(document), allow_nan=False), *marks(document))


def receive_value(value: wit.Value | None) -> Json:
    if value is None:
        return None
    document = json.loads(value.json)
    return marked(document, set(value.unknown), set(value.sensitive)) if value.unknown or value.sensitive else document


def _send_optional(document: Json) -> wit.Value | None:
    return None if document is None else send_value(document)


def _text(value: object) -> str:
    """The bindings trap on a wrong type, which would fail the whole batch and name no place."""
    if not isinstance(value, str):
        raise TypeError(f"a str is needed, not {type(value).__name__}")
    return value


def send_text(value: Json) -> str:
    """Text for the host's own use, which may be sensitive."""
    return _text(plain(value))


def send_problem(problem: Problem) -> wit.Problem:
    return wit.Problem(wit.ProblemKind[problem.kind.upper()], str(problem.message), problem.field, problem.hint)


def receive_problem(problem: wit.Problem) -> Problem:
    return Problem(problem.message, kind=name_of(problem.kind), field=problem.field, hint=problem.hint)


def receive_reply(reply: wit.Reply) -> Reply:
    return Reply(reply.status, reply.body, reply.stderr, reply.headers)


def receive_answer(answer: Ok[wit.Reply] | Err[wit.Problem]) -> Reply | Problem:
    return receive_reply(answer.value) if isinstance(answer, Ok) else receive_problem(answer.value)


def _pairs(parts: Json, what: str) -> list[tuple[str, Json]]:
    """Names and values. A field's map is sensitive as a whole if any of its values is."""
    if isinstance(parts, Sensitive):
        return [(name, Sensitive(value)) for name, value in _pairs(parts.value, what)]
    if parts is UNKNOWN:
        raise TypeError(f"the names of a call's {what} must be known, though their values need not be")
    return list(parts.items() if isinstance(parts, Mapping) else parts)


class _Marks:
    """Collects the unknown and sensitive parts of a call that are outside JSON bodies."""

    def __init__(self) -> None:
        self.unknown: list[str] = []
        self.sensitive: list[str] = []

    def strip(self, part: Json, at: str) -> Json:
        if not is_known(part):
            self.unknown.append(at)
            return ""
        if is_sensitive(part):
            self.sensitive.append(at)
        return plain(part)

    def body(self, body: Json, at: str) -> wit.Body:
        if plain(body) is None and is_known(body):
            return wit.Body_Empty()
        if not isinstance(plain(body), str | bytes | None):
            return wit.Body_Json(send_value(body))
        content = self.strip(body, at)
        return wit.Body_Bytes(content.encode() if isinstance(content, str) else content)

    def command(self, command: Command) -> wit.Command:
        slots: list[tuple[str, wit.Argument]] = []
        for name, part in _pairs(command.slots, "slots"):
            value = self.strip(part, pointer("/slots", name))
            if isinstance(value, bool):
                slots.append((name, wit.Argument_Flag(value)))
            elif isinstance(value, list):
                slots.append((name, wit.Argument_Texts(list(map(_text, value)))))
            else:
                slots.append((name, wit.Argument_Text(_text(value))))
        for name, part in _pairs(command.inputs, "inputs"):
            if isinstance(part, ProjectPath):
                slots.append((name, wit.Argument_ProjectPath(_text(self.strip(part.path, pointer("/slots", name))))))
            else:
                slots.append((name, wit.Argument_Input(self.body(part, pointer("/slots", name)))))
        return wit.Command(command.name, slots)

    def call(self, call: Call) -> wit.Call:
        if isinstance(call, Command):
            return wit.Call_Process(self.command(call))
        if isinstance(call.path, str | Sensitive):
            raise TypeError("a request's path is a list of segments")
        path = [_text(self.strip(segment, f"/path/{i}")) for i, segment in enumerate(call.path)]
        query, headers = (
            [(name, _text(self.strip(value, pointer(f"/{what}", name)))) for name, value in _pairs(parts, what)]
            for what, parts in (("query", call.query), ("headers", call.headers))
        )
        if sum(part is not None for part in (call.body, call.form, call.multipart)) > 1:
            raise TypeError("a request has only one of `body`, `form` and `multipart`")
        body = self.body(call.body, "/body")
        for encoding, fields in (("form", call.form), ("multipart", call.multipart)):
            if fields is not None:
                headers, body = [*headers, (":body", encoding)], wit.Body_Json(send_value(fields))
        return wit.Call_Http(wit.Request(call.endpoint, call.method, path, query, headers, body))

    def require_known(self) -> None:
        if self.unknown:
            raise ValueError(f"a read cannot hold an unknown value, as {self.unknown[0]} does")


def send_read(call: Call) -> wit.Call:
    found = _Marks()
    sent = found.call(call)
    found.require_known()
    return sent


def send_command(command: Command) -> wit.Command:
    found = _Marks()
    sent = found.command(command)
    found.require_known()
    return sent


def _send_effect(effect: Effect) -> wit.Effect:
    found = _Marks()
    call = found.call(effect.call)
    if effect.read:
        if not isinstance(call, wit.Call_Http):
            raise TypeError("only a request can be an approved read")
        call.value.headers.append((":access", "read"))
    gaps = [wit.Gap(at, wit.ReplyField(*source)) for at, source in effect.fill.items()]
    gaps += [wit.Gap(at, None) for at in (*found.unknown, *effect.unknown) if at not in effect.fill]
    return wit.Effect(call, gaps, found.sensitive, list(effect.accept))


def _receive_body(body: wit.Body) -> Json:
    if isinstance(body, wit.Body_Json):
        return receive_value(body.value)
    return body.value if isinstance(body, wit.Body_Bytes) else None


def _receive_call(call: wit.Call, sensitive: list[str]) -> Call:
    if isinstance(call, wit.Call_Http):
        sent = call.value
        body = _receive_body(sent.body)
        # An error message shows the path.
        path = marked(sent.path, (), sensitive, "/path")
        headers = {name: value for name, value in sent.headers if not name.startswith(":")}
        content = {dict(sent.headers).get(":body", "body"): body}
        return Request(sent.endpoint, sent.method, path, query=sent.query, headers=headers, **content)
    slots: dict[str, Json] = {}
    inputs: dict[str, Json] = {}
    for name, argument in call.value.slots:
        if isinstance(argument, wit.Argument_Input):
            inputs[name] = _receive_body(argument.value)
        elif isinstance(argument, wit.Argument_ProjectPath):
            inputs[name] = ProjectPath(argument.value)
        else:
            slots[name] = argument.value
    return Command(call.value.name, slots=slots, inputs=inputs)


def _receive_effect(effect: wit.Effect) -> Effect:
    fill = {gap.at: (gap.source.effect, gap.source.field) for gap in effect.gaps if gap.source}
    read = isinstance(effect.call, wit.Call_Http) and (":access", "read") in effect.call.value.headers
    return Effect(_receive_call(effect.call, effect.sensitive), accept=effect.accept, fill=fill, read=read)


def send_outcome(outcome: Outcome) -> wit.Outcome:
    return wit.Outcome(_send_optional(outcome.recorded), send_value(outcome.outputs))


def _send_entry(entry: Entry) -> wit.Entry:
    action, sides = wit.Action[entry.action.upper()], (_send_optional(entry.before), _send_optional(entry.after))
    return wit.Entry(
        _text(entry.name), action, *sides, list(entry.replaces), entry.loses_data, json.dumps(entry.details)
    )


def _receive_entry(entry: wit.Entry) -> Entry:
    sides, details = (receive_value(entry.before), receive_value(entry.after)), json.loads(entry.details)
    action = name_of(entry.action)
    return Entry(entry.name, action, *sides, replaces=entry.replaces, loses_data=entry.loses_data, details=details)


def send_planned(planned: Change | Hole) -> wit.Planned:
    if isinstance(planned, Hole):
        return wit.Planned_Hole(_text(planned.reason))
    return wit.Planned_Change(
        wit.Change(
            action=wit.Action[planned.action.upper()],
            conditional=planned.conditional,
            entries=list(map(_send_entry, planned.entries)),
            effects=list(map(_send_effect, planned.effects)),
            expected=send_outcome(planned.expected),
            claims=list(map(_text, planned.claims)),
            fingerprint=_text(planned.fingerprint),
            memo=json.dumps(plain(planned.memo)),
        )
    )


def receive_change(change: wit.Change) -> Change:
    return Change(
        name_of(change.action),
        conditional=change.conditional,
        entries=list(map(_receive_entry, change.entries)),
        effects=list(map(_receive_effect, change.effects)),
        expected=Outcome(receive_value(change.expected.outputs), receive_value(change.expected.recorded)),
        claims=change.claims,
        fingerprint=change.fingerprint,
        memo=json.loads(change.memo),
    )
