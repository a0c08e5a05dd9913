"""Estimators for raw tables: they encode the columns, and train an ensemble of networks."""

from .._extras import needs_extra

with needs_extra("sklearn", "TabularClassifier or TabularRegressor"):
    from ._classifier import TabularClassifier
    from ._regressor import TabularRegressor

__all__ = ["TabularClassifier", "TabularRegressor"]
