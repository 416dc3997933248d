"""The errors that streampr raises on purpose. The command shows them without a traceback."""

from importlib import import_module
from types import ModuleType


class StreamprError(Exception):
    """The base of every error below."""


class InputError(StreamprError, ValueError):
    """Data or an option cannot be used. No rows were added or removed."""


class StateError(InputError):
    """A saved state is damaged, foreign or from a newer release."""


class StorageError(StreamprError, OSError):
    """A file could not be written, most often because the disk is full."""


class ClusterError(StreamprError, RuntimeError):
    """A Dask cluster cannot be reached, has closed, or keeps losing workers."""


class MissingExtraError(StreamprError, ImportError):
    """A feature needs an optional dependency."""


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs the '{extra}' extra: run pip install \".[{extra}]\" in streampr's folder"
        ) from error
