"""Prepares blocks of embeddings for a scorer, once each, on the workers that hold them."""

from typing import Any

import numpy as np

from .._scoring.scorer import PreparedEmbeddings, Scorer, get_prepare_function
from .._validation.arrays import validate_matrix
from .._validation.containers import check_not_masked


class _TransferableEmbeddings(PreparedEmbeddings):
    """Realigns its arrays when unpickled. Dask restores them at any offset of a message."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_embeddings, tuple(self)


def _restore_embeddings(*fields: Any) -> PreparedEmbeddings:
    # `rows` is often `source`, and must not be copied twice.
    unaligned = {
        id(field): field
        for field in fields
        if isinstance(field, np.ndarray) and not field.flags.aligned
    }
    copies: dict[int, Any] = {key: array.copy() for key, array in unaligned.items()}
    return _TransferableEmbeddings(*(copies.get(id(field), field) for field in fields))


def prepare_block(chunk: Any, name: str, first_row: int, scorer: Scorer) -> PreparedEmbeddings:
    """Return a chunk of the argument ``name`` in a form that can be sent to other workers.

    Errors name the block as a slice, such as ``gallery[1000:2000]``, and count rows within it.
    """
    check_not_masked(chunk, name, first_row)
    if first_row:
        name = f"{name}[{first_row}:{first_row + len(chunk)}]"
    rows = validate_matrix(chunk, name)
    # With explicit indices, a Plda projects the rows now instead of in every task that reads them.
    prepared = get_prepare_function(scorer)(rows, name, [np.arange(len(rows))])
    return _TransferableEmbeddings(*prepared)
