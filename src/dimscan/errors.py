"""The errors that dimscan raises on purpose."""


class DimscanError(Exception):
    """A failure with a message written for the user. The command line exits with 1."""


class InputError(DimscanError, ValueError):
    """Input or an option that cannot be used. The message gives the cause and the fix; exit 2."""
