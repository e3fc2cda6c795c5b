"""Fit LDA on half of scikit-learn's handwritten digits, and verify pairs of the other half."""

from matplotlib import pyplot
from sklearn.datasets import load_digits

import fisherkit as fk

X, y = load_digits(return_X_y=True)
X_train, y_train, X_test, y_test = X[::2], y[::2], X[1::2], y[1::2]
lda = fk.compute_lda_transform(X_train, y_train)

figure, ax = pyplot.subplots(figsize=(5, 4.5), layout="constrained")
for name, rows in {"before LDA": X_test - X_train.mean(0), "after LDA": lda.apply(X_test)}.items():
    pairs = fk.Pairs(rows, y_test)
    print(f"EER {name}: {pairs.equal_error_rate().error:.1%}")
    fk.plot.det(pairs, ax, label=name)

figure.savefig("det.png")
print("The DET plot is in det.png")
