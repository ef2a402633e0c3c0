"""The errors that a user can mend."""


class InputError(ValueError):
    """A mistake in a file, name, setting or run folder. The command prints it and exits with status 2."""
