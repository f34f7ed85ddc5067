"""The exceptions. Each is an `Error`, and also the built-in kind that Python itself would raise."""


class Error(Exception):
    """Any failure of Dunnock's."""


class InvalidArgumentError(Error, ValueError):
    """The call was wrong."""


class InvalidModelError(Error, ValueError):
    """A model's files are damaged, or disagree with each other."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but this version or this machine cannot run it."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such file, model or revision."""


class InputOutputError(Error, OSError):
    """A file or the network failed."""


class OutOfMemoryError(Error, MemoryError):
    """The model or its cache does not fit in memory."""


class LimitError(Error, ValueError):
    """Input is past a documented limit."""


class ContextFullError(LimitError):
    """The tokens do not fit in the context."""


class CancelledError(Error):
    """`Sequence.cancel` stopped the call."""


class TemplateError(Error, ValueError):
    """The chat template is invalid, or it rejected these messages."""


class DeviceError(Error, RuntimeError):
    """A GPU, an NPU or its driver failed."""


class ClosedError(Error, ValueError):
    """The object is closed, or belongs to the process from which this one was forked."""


class BusyError(Error, RuntimeError):
    """Another call is using the sequence or the stream."""


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: InvalidModelError,
    3: UnsupportedError,
    4: NotFoundError,
    5: InputOutputError,
    6: OutOfMemoryError,
    7: LimitError,
    8: ContextFullError,
    9: CancelledError,
    10: TemplateError,
    11: DeviceError,
}
