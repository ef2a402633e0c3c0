"""The errors that a user can mend."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in a file, name, setting or run folder. The command prints it and exits with status 2."""


def refuse_unknown(given: Iterable[str], known: Sequence[str], kind: str) -> None:
    """Raise for the first name that is not known, and suggest the closest."""
    for name in given:
        if name not in known:
            closest = get_close_matches(name, known, n=1)
            hint = f"Did you mean {closest[0]}?" if closest else f"The {kind}s are {', '.join(known)}."
            raise InputError(f"There is no {kind} {name!r}. {hint}")
