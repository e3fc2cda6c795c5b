"""Stores a data frame's column names on the model fitted on it, and validates later input."""

from typing import Any, Self

from .._pickling import FORMAT, check_format

# None for input that does not name its columns, which is matched by position.
type FeatureNames = tuple[str, ...] | None


def check_feature_order(
    name: str, names: FeatureNames, reference: str, reference_names: FeatureNames
) -> None:
    """Raise if a column name that both inputs have is not at the same index in both.

    Generated names, such as pandas' 0, 1, 2, are not exempt: 1 to 4 against 0 to 3 may be an ID
    column that was removed correctly, or a slice that is off by one.
    """
    if names is None or reference_names is None or names == reference_names:
        return
    reference_indices = {column: index for index, column in enumerate(reference_names)}
    for index, column in enumerate(names):
        if column in reference_indices and reference_names[index : index + 1] != (column,):
            mismatch = (
                "the same columns in different orders"
                if sorted(names) == sorted(reference_names)
                else "shared columns at different indices"
            )
            raise ValueError(
                f"{name} and {reference} have {mismatch}: {name} has {column!r} as column {index}, "
                f"not as column {reference_indices[column]}. Select the same columns in the same "
                "order, or pass an array to match them by position"
            )


class FeatureNamesMixin:
    """Stores feature names on a named tuple, outside its fields. List it as the first base."""

    # The default also applies to pickles of formats 1 and 2, which hold only the fields.
    _feature_names: FeatureNames = None

    def _set_feature_names(self, names: FeatureNames) -> Self:
        self._feature_names = names
        return self

    def _check_feature_names(self, name: str, names: FeatureNames) -> None:
        reference = f"the {type(self).__name__}'s training data"
        check_feature_order(name, names, reference, self._feature_names)

    def _replace(self, /, **changes: Any) -> Self:
        model: Self = super()._replace(**changes)  # type: ignore[misc]
        return model._set_feature_names(self._feature_names)

    __replace__ = _replace

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "feature_names": self._feature_names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        self._feature_names = state["feature_names"]
