"""The one error that commands print without a traceback."""


class UserError(ValueError):
    """A fault in a file, config or argument. The message says where it is and why."""


def first_line(error: BaseException) -> str:
    """Shorten a library's error to what fits in one of our messages."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
