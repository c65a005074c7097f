"""Every error derives from `Error`, and from the built-in exception that fits."""


class Error(Exception):
    """The base of batchwell's errors. Branch on its attributes, since messages may change."""

    #: The specific cause, such as "unsupported", if it is one that the manual lists.
    reason: str | None = None
    #: The path or URL of the file that the error is about.
    file: str | None = None
    #: The options that the message advises, such as `("encoding",)`.
    suggested_options: tuple[str, ...] = ()


class FormatError(Error, ValueError):
    """A file is damaged, or uses a feature that is not supported."""


class StaleError(Error, ValueError):
    """Data changed after it was opened, or after a state was saved."""


class NotFoundError(Error, FileNotFoundError):
    """A file does not exist."""


class AccessError(Error, PermissionError):
    """A file may not be read."""


class ReadError(Error, OSError):
    """Any other failure of the operating system."""


class RangeError(Error, IndexError):
    """A row or an index is out of range."""


class UnknownKeyError(Error, KeyError):
    """A column or a key does not exist."""

    def __str__(self) -> str:
        # KeyError would put the whole message in quotes.
        return Exception.__str__(self)


class ArgumentError(Error, ValueError):
    """An argument has a wrong value."""


class ArgumentTypeError(Error, TypeError):
    """An argument or a column has a wrong type."""


class MissingPackageError(Error, ImportError):
    """An optional package is needed, and not installed."""


class OutOfMemoryError(Error, MemoryError):
    """Memory could not be had."""


class DivergedError(Error, FloatingPointError):
    """Training gave a loss, a gradient or a weight that is not finite."""


class InternalError(Error, RuntimeError):
    """A bug in batchwell."""


class Warning(UserWarning):
    """The category of batchwell's warnings."""
