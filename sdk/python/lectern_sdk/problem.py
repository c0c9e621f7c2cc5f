"""Why a resource could not be planned or applied."""

import os
import traceback
from typing import Literal, TypeAlias

ProblemKind: TypeAlias = Literal[
    "invalid", "failed", "denied", "moved", "locked", "cancelled", "not_sent", "outcome_unknown"
]


class Problem(Exception):
    """Fails one resource. `field` is a pointer such as `/mode`, which the host underlines in the user's file.

    The kind `invalid` says that the declaration is wrong. From `apply`, it also promises that nothing changed.
    """

    def __init__(
        self, message: str, *, kind: ProblemKind = "failed", field: str | None = None, hint: str | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.kind, self.field, self.hint = message, kind, field, hint

    @staticmethod
    def of(error: Exception) -> "Problem":
        """Any other exception becomes a failure that says where the lexicon's own code raised it."""
        if isinstance(error, Problem):
            return error
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        foreign = (os.path.dirname(__file__) + "/", os.path.dirname(traceback.__file__) + "/")
        own = [place for place in places if not place[0].startswith(foreign)] or places
        where = "".join(f" at {os.path.basename(file)}:{line}" for file, line in own[-1:])
        return Problem(f"the lexicon raised {type(error).__name__}{where}: {error}", hint="-v shows the traceback")
