"""Feature weights learned from the target, as a step of a pipeline."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from nearspace.sklearn.estimators import refuse_dict
from nearspace.tables import learn_weights


class FeatureWeighter(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Scale each column by how much it helps near rows to have like targets.

    `weights_` is what `nearspace.tables.learn_weights` gives, and columns are multiplied by its
    square root. Where nothing can be learned it warns, and only gives each column unit variance.

    >>> x = np.random.default_rng(0).normal(size=(300, 3))
    >>> (FeatureWeighter().fit(x, x[:, 1] > 0).weights_ > 0).tolist()
    [False, True, False]
    """

    def __init__(self, *, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from class labels or numbers."""
        refuse_dict(X)
        X, y = validate_data(self, X, y, dtype=np.float64, multi_output=True)
        try:
            self.weights_ = learn_weights(X, y[:, 0] if y.shape[1:] == (1,) else y, seed=self.seed)
        except ValueError as error:
            warnings.warn(f"{error}; the columns are only standardized", stacklevel=2)
            self.weights_ = StandardScaler().fit(X).scale_ ** -2.0
        return self

    def transform(self, X: Any) -> Any:
        """The columns, scaled so that plain Euclidean distance is the weighted one."""
        check_is_fitted(self)
        refuse_dict(X)
        return validate_data(self, X, dtype=np.float64, reset=False) * np.sqrt(self.weights_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
