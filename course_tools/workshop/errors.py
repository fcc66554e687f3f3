"""The one kind of error that the command prints as advice. Any other keeps its traceback."""


class UsageError(ValueError):
    """Its message names the cause and the fix."""
