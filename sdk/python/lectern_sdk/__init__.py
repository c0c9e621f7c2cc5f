"""Write a Lectern lexicon in Python.

Subclass `Kind` for each kind of resource, and list the kinds in a `Lexicon` named `lexicon` in `lexicon.py`.
A kind's methods handle one resource and are `async`: the SDK runs a whole batch together and sends the calls
that they are waiting on to the host in one go. They can await the SDK only, not asyncio.
"""

from .call import Call, Command, Effect, ProjectPath, Reply, Request, file_part, reply_header
from .change import Action, Change, Entry, Hole, Outcome
from .lexicon import Kind, Lexicon, Owned
from .problem import Problem, ProblemKind
from .rest import Paging, Polling, Rest, RestKind
from .subject import Child, Context, Options, ProjectFile, Subject
from .value import UNKNOWN, Input, Json, Sensitive, Unknown, is_known, is_sensitive, plain

__all__ = [
    "UNKNOWN",
    "Action",
    "Call",
    "Change",
    "Child",
    "Command",
    "Context",
    "Effect",
    "Entry",
    "Hole",
    "Input",
    "Json",
    "Kind",
    "Lexicon",
    "Options",
    "Outcome",
    "Owned",
    "Paging",
    "Polling",
    "Problem",
    "ProblemKind",
    "ProjectFile",
    "ProjectPath",
    "Reply",
    "Request",
    "Rest",
    "RestKind",
    "Sensitive",
    "Subject",
    "Unknown",
    "file_part",
    "is_known",
    "is_sensitive",
    "plain",
    "reply_header",
]
