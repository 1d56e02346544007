"""The errors that Naiad raises beyond Python's own."""


class TritonError(Exception):
    """The base of every error in compiling, running or tuning a kernel."""


class CompilationError(TritonError):
    """A mistake in a kernel. Its text gives the position, the source line and the chain of calls."""

    error_message: str | None = None
    """The message alone."""
    filename: str | None = None
    line: int = 0
    column: int = 0


class CompileTimeAssertionFailure(CompilationError):
    """A `static_assert` failed."""


class OutOfResources(TritonError):
    """The kernel does not fit the hardware. Smaller tiles or fewer stages may."""


class PTXASError(TritonError, RuntimeError):
    """The driver's assembler refused the PTX, as it may if the kernel has inline assembly."""


class InterpreterError(TritonError, RuntimeError):
    """A kernel that ran on the host went wrong: it strayed from an array, say, or failed a `device_assert`."""


class AutotunerError(TritonError):
    """No configuration is left to run."""
