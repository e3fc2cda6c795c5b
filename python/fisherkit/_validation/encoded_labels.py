"""Dictionary-encoded labels, which avoid creating a Python object for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .error_location import Array


@dataclass(frozen=True, slots=True)
class DictionaryEncodedLabels:
    """Represents ``values[codes]``. The values are not validated, and may have duplicates."""

    codes: Array
    first_rows: Array  # the first row index of each code, ascending
    values: Array
    is_categorical: bool = False

    def __len__(self) -> int:
        return len(self.codes)


def encode_array(labels: Array) -> DictionaryEncodedLabels:
    """Encode a vector by the equality of its bytes, or of its objects."""
    encoding = _core.encode_labels(labels)
    first_rows = encoding.first_rows
    return DictionaryEncodedLabels(encoding.class_ids, first_rows, labels[first_rows])


def encode_strings(labels: Any) -> DictionaryEncodedLabels | None:
    """Encode a list, a tuple or an Arrow stream. Return None unless it holds only strings."""
    if isinstance(labels, list | tuple):
        encoding = _core.encode_strings(labels)
    elif hasattr(labels, "__arrow_c_stream__"):
        encoding = _core.encode_arrow_strings(labels.__arrow_c_stream__())
    else:
        return None
    if encoding is None:
        return None
    strings = encoding.strings
    if strings is None:
        strings = [labels[row] for row in encoding.first_rows.tolist()]
    values = np.array(strings, object)
    return DictionaryEncodedLabels(encoding.class_ids, encoding.first_rows, values)
