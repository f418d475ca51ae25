"""The one error that users are meant to read."""


class NextbarError(Exception):
    """A fault in the input or the environment. The message gives the cause and the remedy."""
