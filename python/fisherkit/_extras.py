"""Optional dependencies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Re-raise a failed import with the name of the extra that provides the module."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed: it comes with fisherkit's '{extra}' extra "
            f'(in a clone of fisherkit, run: pip install ".[{extra}]")',
            name=error.name,
        ) from error


@contextmanager
def open_progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback that displays the completed fraction of the current pass over the data."""
    with require_extra("progress"):  # a lazy import would fail outside this block
        from tqdm.auto import tqdm

    bar_format = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, desc=title, bar_format=bar_format, miniters=0) as bar:
        pass_count = 1

        def update_progress(fraction: float) -> None:
            nonlocal pass_count
            if fraction < bar.n:
                pass_count += 1
                bar.set_description_str(f"{title}, pass {pass_count}", refresh=False)
                bar.reset()
            bar.n = fraction
            bar.update(0)

        yield update_progress
        update_progress(1.0)
