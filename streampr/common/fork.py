"""Locks that are held during a fork, so that the child gets whole objects and free locks."""

# Handlers run last to first. Ours must come before that of `logging`, whose lock a thread may need
# before it can release one of ours.
import logging  # noqa: F401
import os
import threading
import weakref
from typing import Any

_owners: set[weakref.ref[Any]] = set()
_registering = threading.RLock()
_held: list[Any] = []


def hold_across_fork(owner: Any) -> None:
    """Make every fork wait for `owner.lock`. Never fork, or call this, while holding it."""
    with _registering:
        _owners.add(weakref.ref(owner, _owners.discard))


def _acquire_all() -> None:
    _registering.acquire()
    _held.append(_registering)
    for reference in _owners.copy():
        if (owner := reference()) is not None:
            owner.lock.acquire()
            _held.append(owner.lock)


def _release_all() -> None:
    held, _held[:] = _held[::-1], []  # another thread may fork as soon as the last is free
    for lock in held:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
