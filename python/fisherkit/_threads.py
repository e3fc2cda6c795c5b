"""Lets ``threadpoolctl.threadpool_limits`` limit the core's threads."""

import threading

import threadpoolctl

from . import _core


class _InheritedCount(int):
    """The thread count of a thread without a limit of its own.

    threadpoolctl restores a limit by passing back the object that it read. This type distinguishes
    that from a request for the same count, which must override the main thread's limit.
    """

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "blas"  # the core computes its own matrix products, so a BLAS limit applies to it
    internal_api = "fisherkit"
    filename_prefixes = ("_core.",)
    check_symbols = ("fisherkit_get_num_threads",)

    def get_num_threads(self) -> int:
        return self.dynlib.fisherkit_get_num_threads() or _InheritedCount(_core.get_thread_limit())

    def set_num_threads(self, num_threads: int) -> None:
        is_main_thread = threading.current_thread() is threading.main_thread()
        limit = 0 if isinstance(num_threads, _InheritedCount) else int(num_threads)
        self.dynlib.fisherkit_set_num_threads(limit, is_main_thread)

    def get_version(self) -> None:
        return None


def register_with_threadpoolctl() -> None:
    threadpoolctl.register(_Controller)
