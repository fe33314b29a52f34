"""The release's number, apart from the package's `__init__`, which no module may import."""

__version__ = "0.2.0"
