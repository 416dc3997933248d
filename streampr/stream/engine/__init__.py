"""The per-event engine: plain typed Python, which mypyc compiles when the package is built.

The compiled modules go into a package of their own, whose name holds a checksum of their source.
Once a source file is edited no package has the right name, so a stale build is never loaded.
hatch_build.py runs this file too, so it imports only from the standard library.
"""

import os
import zlib
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

SOURCES = [Path(__file__).with_name(name) for name in ("events.py", "tree.py", "walk.py")]


def build_name() -> str:
    """The name of the package that holds a build of the sources as they are now."""
    return f"_streampr_engine_{zlib.crc32(b''.join(map(Path.read_bytes, SOURCES))):08x}"


@cache
def load(module: str) -> Any:
    """One of the engine's modules: its compiled build if there is one, and otherwise its source."""
    if not os.environ.get("STREAMPR_INTERPRETED"):
        try:
            return import_module(f"{build_name()}.{module}")
        except (ImportError, OSError, ValueError):  # the last is a librt of another ABI
            pass
    return import_module(f"{__name__}.{module}")


@cache
def is_compiled() -> bool:
    return not load("events").__name__.startswith(__name__)


def description() -> str:
    """Which engine runs, in the words of `streampr --version`."""
    return f"{'compiled' if is_compiled() else 'interpreted'} engine"
