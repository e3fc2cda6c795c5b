"""Arrays on an accelerator are copied to the host through DLPack."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fisherkit as fk
from fisherkit.sklearn import LinearDiscriminantAnalysis

DLPACK_CPU, DLPACK_CUDA = 1, 2
LABELS = np.arange(40) % 2
X = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
WEIGHTS = np.linspace(1, 2, 40)


class DeviceArray:
    """Exports its data only when the consumer requests a copy on the host."""

    def __init__(self, array):
        self._array = np.asarray(array)
        self.shape, self.ndim = self._array.shape, self._array.ndim

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device != (DLPACK_CPU, 0) or copy is False:
            raise BufferError("the data is in device memory")
        return self._array.__dlpack__(max_version=max_version, copy=True)


class CupyLikeArray(DeviceArray):
    @property
    def dtype(self):
        return self._array.dtype

    def __len__(self):
        return len(self._array)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("implicit conversion to a NumPy array is not allowed")


CALLS = {
    "lda": lambda wrap: fk.compute_lda_transform(
        wrap(X), wrap(LABELS), sample_weight=wrap(WEIGHTS)
    ).apply(wrap(X)),
    "list of rows": lambda wrap: fk.class_means([wrap(row) for row in X], wrap(LABELS)).means,
    "equal_error_rate": lambda wrap: fk.equal_error_rate(wrap(X[:, 0]), wrap(X[:, 1])),
    "from_labels": lambda wrap: fk.Scores.from_labels(
        wrap(LABELS > 0), wrap(X[:, 0]), sample_weight=wrap(WEIGHTS), groups=wrap(np.arange(40))
    ).auc(),
    "calibrate": lambda wrap: fk.calibrate(wrap(LABELS), wrap(X)).apply(wrap(X)),
    "trials": lambda wrap: fk.cosine_scores(wrap(X), wrap(X), wrap([0, 1]), wrap([2, 3])),
    "pairs": lambda wrap: fk.Pairs(wrap(X), wrap(LABELS)).at_fpr(wrap([0.1, 0.5])),
    "estimator": lambda wrap: (
        LinearDiscriminantAnalysis()
        .partial_fit(wrap(X), wrap(LABELS), wrap([0, 1]), wrap(WEIGHTS))
        .predict_proba(wrap(X))
    ),
}


@pytest.mark.parametrize("array_type", [DeviceArray, CupyLikeArray])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_device_arrays_match_numpy(call, array_type):
    assert_array_equal(call(array_type), call(np.asarray), strict=True)


def test_transfer_error_names_argument():
    with pytest.raises(TypeError, match="labels cannot be read as an array"):
        fk.class_means(X, DeviceArray(LABELS.astype(str)))
