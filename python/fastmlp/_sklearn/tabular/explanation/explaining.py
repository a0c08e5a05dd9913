"""The estimators' methods that tell what a fit has learned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._base.arguments import integer
from fastmlp._base.types import Floats, Indices, TableLike
from fastmlp._inspect.summary import Summary
from fastmlp._sklearn.tabular.columns.encoder import Encoder
from fastmlp._sklearn.tabular.explanation.background import ROWS, evenly_by_output
from fastmlp._sklearn.tabular.explanation.result import Explanation
from fastmlp._sklearn.tabular.explanation.shapley import shapley_values
from fastmlp._sklearn.tabular.explanation.summary import summarise

_IMPORTANCE_CELLS = 2**27  # about the most that the model is run on


@dataclass
class Background:
    rows: Floats  # encoded
    importances: Floats | None = None  # worked out when they are first asked for


class Explaining:
    _encoder: Encoder
    _background: Background | None  # release 0.1.0 stored none

    def _check_fitted(self) -> None:
        raise NotImplementedError

    def _encode(self, X: TableLike) -> Floats:
        raise NotImplementedError

    def _source_columns(self) -> Indices:
        raise NotImplementedError

    def _predict_encoded(self, encoded: Floats) -> Floats:
        """What is explained: predictions, or probabilities."""
        raise NotImplementedError

    def _explained_outputs(self, encoded: Floats) -> Floats:
        return self._predict_encoded(encoded).reshape(len(encoded), -1)

    def explain(
        self, X: TableLike, *, background: TableLike = None, evaluations: int = 8192
    ) -> Explanation:
        """Give each column's part in each prediction: its Shapley value.

        The parts add up to the prediction, less the mean prediction for the background. They are
        in the units of y or, for a classifier, of probability. They tell what the model does with
        a column, which need not be what causes the target.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The rows to explain, in any form that `predict` takes.
        background : table of shape (any, columns), optional
            The rows to compare with, of which up to 128 are used. By default, made-up rows like
            those that were fitted.
        evaluations : int, default=8192
            About how many rows the model is run on for each row of X. The parts are exact if this
            is at least 2 ** columns times the background's rows, and are otherwise sampled.

        Returns
        -------
        Explanation
            The parts as `values`, of shape (rows, columns) or (rows, columns, outputs), with their
            `base`, the `prediction`, the `columns` and a `plot()`.

        Examples
        --------
        >>> X = np.random.default_rng(0).standard_normal((300, 2))
        >>> model = fm.TabularRegressor(effort=0.2, random_state=0).fit(X, 3 * X[:, 0])
        >>> parts = model.explain([[1, 1]], background=[[0, 0]])
        >>> abs(parts.values.round())
        array([[3., 0.]])
        """
        encoded, evaluations = self._encode(X), integer("evaluations", evaluations)
        if not len(encoded):
            raise ValueError("X must have at least one row to explain")
        reference = (
            self._stored_background().rows if background is None else self._encode(background)
        )
        if not len(reference):
            raise ValueError("background must have at least one row")
        reference = self._thinned(reference, ROWS)

        values, prediction = (
            self._parts(encoded, reference, evaluations),
            self._predict_encoded(encoded),
        )
        base = self._predict_encoded(reference).mean(axis=0, dtype=np.float64)
        classes: Any = getattr(self, "classes_", None)
        outputs = [] if prediction.ndim == 1 else list(range(prediction.shape[1]))
        return Explanation(
            values[..., 0] if prediction.ndim == 1 else values,
            base,
            prediction,
            [column.name for column in self._encoder.columns],
            outputs if classes is None else classes.tolist(),
            classes is not None,
            self._levels(encoded),
            self._encoder.cells_as_text(X),
        )

    @property
    def feature_importances_(self) -> Floats:
        """Each column's mean absolute part in predictions, as fractions that sum to 1."""
        background = self._stored_background()
        if background.importances is None:
            rows = background.rows
            walks = _IMPORTANCE_CELLS // (2 * rows.size * len(self._encoder.columns))
            parts = self._parts(rows, self._thinned(rows, min(max(walks, 2), 32)), 1)
            sizes = abs(parts).mean(axis=0)
            if not hasattr(self, "classes_"):  # targets have units of their own, and count alike
                sizes /= np.where(totals := sizes.sum(axis=0), totals, 1)
            background.importances = sizes.sum(axis=1) / (sizes.sum() or 1)
        return background.importances.copy()

    def summary(self) -> Summary:
        """Tell how each column is read, and how the model did on held-out rows.

        Returns
        -------
        str
            A report, which shows as itself at a prompt and in a notebook.
        """
        self._check_fitted()
        importances = self.feature_importances_ if self._background else None
        return summarise(self, self._encoder.columns, importances)

    def _stored_background(self) -> Background:
        self._check_fitted()
        if self._background is None:
            raise NoBackgroundError(
                "this model was saved by fastmlp 0.1.0, without rows to compare with: fit it "
                "again, or call explain(X, background=some_rows)"
            )
        return self._background

    def _thinned(self, rows: Floats, count: int) -> Floats:
        if len(rows) <= count:
            return rows
        return np.asarray(rows[evenly_by_output(self._explained_outputs(rows), count)])

    def _parts(self, encoded: Floats, background: Floats, evaluations: int) -> Floats:
        """(rows, columns, outputs). A column that is not used has no part."""
        used, groups = np.unique(self._source_columns(), return_inverse=True)
        values = shapley_values(self._explained_outputs, encoded, background, groups, evaluations)
        parts = np.zeros((len(encoded), len(self._encoder.columns), values.shape[2]))
        parts[:, used] = values
        return parts

    def _levels(self, encoded: Floats) -> Floats:
        levels = np.full((len(encoded), len(self._encoder.columns)), np.nan)
        for feature, positions in zip(self._encoder.features, encoded.T, strict=True):
            if feature.size > 0 and feature.view in ("value", "position"):
                way = (positions - 1) / max(feature.size - 2, 1)  # the end bins are nearly empty
                level = feature.level_at(way.clip(0, 1))
                levels[:, feature.column] = np.where(positions < 0, np.nan, level)
        return levels


class NoBackgroundError(ValueError, AttributeError):
    """Both, so that `hasattr` is false for what such a model lacks."""
