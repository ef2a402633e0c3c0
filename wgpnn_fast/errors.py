"""The mistakes that a user can mend, and the ways in which a run stops early through no mistake."""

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


class RunError(RuntimeError):
    """A full disk, a loss that is not a number, or a lost rank. The last checkpoint is kept."""

    exit_status = 1


class Diverged(RunError):
    """Training reached a NaN or an infinity, and would again with the same settings."""


class Unfinished(Exception):
    """A signal or the time limit stopped training. Everything is saved, and `resume` goes on from there."""

    exit_status = 75  # EX_TEMPFAIL
