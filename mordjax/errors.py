"""The exceptions and warnings that users are meant to read."""


class MordjaxError(ValueError):
    """Bad input or a failing device. The message names the cause and the fix."""


class DataWarning(UserWarning):
    """A recording is unlike a model's training data, so the model's answers for it may be wrong."""


class FileInUseError(MordjaxError):
    """Windows does not let a file be replaced while Excel or another program has it open."""


class MordjaxWarning(UserWarning):
    """The work went on, but not quite as asked, as when a file was in use. Commands show it as a note."""
