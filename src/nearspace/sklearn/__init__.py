"""scikit-learn's neighbors estimators with our search behind them, and learned feature weights."""

from nearspace.extras import extra

extra("sklearn", "sklearn")

from nearspace.sklearn.estimators import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from nearspace.sklearn.weights import FeatureWeighter

__all__ = [
    "FeatureWeighter",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
]
