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


def check_folder(folder: Path, refusal: str) -> None:
    """Refuse, in a message that begins with `refusal`, a folder that cannot take new files."""
    if not folder.is_dir():
        raise InputError(f"{refusal}: there is no folder {folder}")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{refusal}: the folder {folder} is not writable")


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
