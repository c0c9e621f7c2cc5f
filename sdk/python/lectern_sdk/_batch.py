"""Runs one coroutine per resource, and sends what they all wait on to the host together."""

from collections.abc import Coroutine, Generator, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from componentize_py_types import Err, Ok
from wit_world.imports import broker
from wit_world.imports import types as wit

T = TypeVar("T")


@dataclass
class Ask:
    """Read calls or effects of one subject."""

    what: Literal["query", "perform"]
    handle: broker.Subject
    items: list[Any]
    answers: list[Ok[wit.Reply] | Err[wit.Problem]] = field(default_factory=list)

    def __await__(self) -> Generator["Ask", None, None]:
        yield self


@dataclass
class Sleep:
    handle: broker.Subject
    milliseconds: int
    reason: str
    problem: wit.Problem | None = None

    def __await__(self) -> Generator["Sleep", None, None]:
        yield self


def run(coroutines: Iterable[Coroutine[Any, None, T]]) -> list[T]:
    """Runs the coroutines to their ends and gives their results in order."""
    tasks = list(coroutines)
    results: dict[int, T] = {}
    waiting: dict[int, Ask | Sleep] = {}
    ready = list(range(len(tasks)))
    while True:
        for index in ready:
            waiting.pop(index, None)
            try:
                awaited = tasks[index].send(None)
                while not isinstance(awaited, Ask | Sleep):
                    awaited = tasks[index].throw(RuntimeError("a lexicon can await the SDK only, not asyncio"))
                waiting[index] = awaited
            except StopIteration as end:
                results[index] = end.value
        if not waiting:
            return [results[index] for index in range(len(tasks))]
        ready = _serve(waiting)


def _serve(waiting: dict[int, Ask | Sleep]) -> list[int]:
    """Serves one round, and says who can go on."""
    for what, send in (("perform", broker.perform), ("query", _query)):
        asks = {index: ask for index, ask in waiting.items() if isinstance(ask, Ask) and ask.what == what}
        if asks:
            answers = iter(send([(ask.handle, item) for ask in asks.values() for item in ask.items]))
            for ask in asks.values():
                ask.answers = [next(answers) for _ in ask.items]
            return list(asks)
    sleepers = {index: sleep for index, sleep in waiting.items() if isinstance(sleep, Sleep)}
    first = min(sleepers.values(), key=lambda sleep: sleep.milliseconds)
    slept, problem = first.milliseconds, None
    try:
        first.handle.wait(slept, first.reason)
    except Err as error:
        problem = error.value
    for sleep in sleepers.values():
        sleep.milliseconds, sleep.problem = sleep.milliseconds - slept, problem
    return [index for index, sleep in sleepers.items() if problem or sleep.milliseconds <= 0]


def _query(calls: list[tuple[broker.Subject, Any]]) -> list[Ok[wit.Reply] | Err[wit.Problem]]:
    """Equal requests, such as a list that every resource looks through, are sent once."""
    keys = [repr(call) if isinstance(call, wit.Call_Http) else index for index, (_, call) in enumerate(calls)]
    distinct: dict[str | int, tuple[broker.Subject, wit.Call]] = {}
    for key, call in zip(keys, calls, strict=True):
        distinct.setdefault(key, call)
    answers = dict(zip(distinct, broker.query(list(distinct.values())), strict=True))
    return [answers[key] for key in keys]
