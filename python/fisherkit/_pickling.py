"""Pickles that are stable across releases: they store a format version and only public names."""

import copyreg
import sys
from functools import partial
from importlib import import_module
from typing import Any

# The version of the pickled state. A release that increments it must still read older versions.
FORMAT = 3


def check_format(state: dict[str, Any]) -> None:
    if state["format"] > FORMAT:
        raise ValueError(
            f"this pickle has format {state['format']}, from a newer fisherkit: upgrade to read it"
        )


def pickle_by_public_names(module: str) -> None:
    """Make the instances of every class in a module's ``__all__`` pickle under that module's name.

    The pickles then remain valid when private modules move. Each class keeps its ``__module__``, by
    which `inspect` finds its source. A class may define ``__getstate__``, but not ``__reduce__``.
    """
    public_module = sys.modules[module]
    for name in public_module.__all__:
        if isinstance(cls := getattr(public_module, name), type):
            copyreg.pickle(cls, partial(_reduce_instance, module, name))


def _reduce_instance(module: str, name: str, instance: object) -> tuple[Any, ...]:
    default_reduction: Any = object.__reduce_ex__(instance, 2)
    _, (_, *arguments), *state_and_items = default_reduction
    return (_new, (module, name, *arguments), *state_and_items)


def _new(module: str, name: str, *arguments: Any) -> Any:
    cls = getattr(import_module(module), name)
    return cls.__new__(cls, *arguments)


_new.__module__ = "fisherkit"  # stored pickles refer to `fisherkit._new`
