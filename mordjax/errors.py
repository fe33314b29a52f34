"""The one exception and the one warning that users are meant to read."""


class MordjaxError(ValueError):
    """Bad input or a failing device. The message names the cause and the fix."""


class DataWarning(UserWarning):
    """A recording is unlike a model's training data, so the model's answers for it may be wrong."""
