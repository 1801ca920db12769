"""The exceptions, under the names that onnxruntime gives them."""


class Error(RuntimeError):
    """The base of clonx's own exceptions."""


class Fail(Error):
    """A device, a driver or the system failed."""


class RecompileNeeded(Fail):
    """This bundle cannot do the run, but one compiled with `option`, NAME=VALUE, could."""

    option = ""


class InvalidArgument(Error, ValueError):
    """A wrong option, name, type, shape or index."""


class InvalidGraph(Error):
    """The compiler refused the model. What does not apply, or is not known, is empty."""

    node = ""  # the name of the node concerned
    option = ""  # "bind", "length" or "shape", if giving that would let it compile
    input_name = ""  # the input to give that option for


class InvalidProtobuf(Error):
    """The file is not a whole model or bundle."""


class NoSuchFile(Error, FileNotFoundError):
    """The model's file, or one that an option names, does not exist."""


class NotImplemented(Error):
    """The device or this version of clonx cannot run the bundle."""


class RuntimeException(Error):
    """The call cannot work in this process."""
