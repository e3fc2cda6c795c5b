"""Locks that are never held by another thread when the process forks.

``fork`` copies only the calling thread, so a lock that another thread holds would stay locked in
the child, with its data partly updated. The forking thread therefore acquires every lock first.
"""

import os
import threading
import weakref

_registry: set[weakref.ref[threading.RLock]] = set()
_registry_lock = threading.RLock()
_fork_state = threading.local()


def create_fork_safe_lock() -> threading.RLock:
    """Return a reentrant lock that ``fork`` waits for.

    A thread that holds one must not create or acquire another, or it can deadlock with a fork.
    """
    lock = threading.RLock()
    with _registry_lock:
        _registry.add(weakref.ref(lock, _registry.discard))
    return lock


def _acquire_all_locks() -> None:
    # Each lock is recorded when acquired, because Python forks even if Ctrl-C interrupts this hook.
    _fork_state.acquired = acquired = []
    _registry_lock.acquire()
    acquired.append(_registry_lock)
    for reference in _registry.copy():
        if (lock := reference()) is not None:
            lock.acquire()
            acquired.append(lock)


def _release_all_locks() -> None:
    for lock in reversed(vars(_fork_state).pop("acquired", ())):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all_locks,
        after_in_parent=_release_all_locks,
        after_in_child=_release_all_locks,
    )
