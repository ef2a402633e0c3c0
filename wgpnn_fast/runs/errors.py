"""The ways in which a run stops early through no mistake in its input."""


class RunError(RuntimeError):
    """A full disk, a loss that is not a number, or a lost rank. The last checkpoint is kept."""

    exit_status = 1


class Diverged(RunError):
    """Training reached a NaN or an infinity, and would again with the same settings."""


class Unfinished(Exception):
    """A signal or the time limit stopped training. Everything is saved, and `resume` goes on from there."""

    exit_status = 75  # EX_TEMPFAIL
