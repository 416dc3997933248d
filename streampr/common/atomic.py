"""Write a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streampr.common.errors import InputError, StorageError, StreamprError

StrPath = str | os.PathLike[str]


def check_replaceable(path: StrPath) -> None:
    """Renaming a file over a pipe or a device, such as /dev/null, would destroy it."""
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"cannot write {path}: it is not a plain file")


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` when the block ends, and vanishes if the block fails."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        check_replaceable(path)
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if isinstance(error, StreamprError):
            raise
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if draft.exists():
            draft.unlink()
