"""The one error that commands print without a traceback."""


class UserError(ValueError):
    """A fault in a file, config or argument. The message says where it is and why."""


def first_line(error: BaseException) -> str:
    """Shorten a library's error to what fits in one of our messages."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def not_fitted(part: object) -> UserError:
    """The error of a part that is used before it has seen the data that it needs."""
    return UserError(
        f"{type(part).__name__} was never fitted to the training data: keep DataSetupHook in "
        "default_hooks, or call fit_to on the model (fit on a Debiaser) first"
    )
