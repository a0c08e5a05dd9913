"""A fitted tabular model as text."""

import math
from typing import Any

import numpy as np

from fastmlp._inspect.summary import Summary, aligned

_MOST_COLUMNS = 60


def summarise(estimator: Any, columns: list[Any], importances: Any) -> Summary:
    order = np.arange(len(columns))
    if len(columns) > _MOST_COLUMNS and importances is not None:
        order = np.argsort(-importances, kind="stable")
    rows = [("Column", "Read as", "Importance")]
    for i in order[:_MOST_COLUMNS]:
        importance = "" if importances is None else f"{importances[i]:.1%}"
        rows.append((" ".join(columns[i].name.split()), columns[i].reading, importance))
    lines = aligned(rows, "<<>")
    if len(columns) > _MOST_COLUMNS:
        lines.append(f"and {len(columns) - _MOST_COLUMNS:,} more columns")
    return Summary("\n".join([*_facts(estimator), "", *lines]))


def _facts(estimator: Any) -> list[str]:
    count, loss = estimator.n_networks_, estimator.loss_.name.replace("_", " ")
    lines = [f"{type(estimator).__name__} of {count} network{'s' * (count != 1)}, loss: {loss}"]
    if math.isfinite(estimator.validation_score_):
        score = "accuracy" if hasattr(estimator, "classes_") else "R²"
        lines += [
            f"Held-out {score}: {estimator.validation_score_:.3f} "
            f"(a constant: {estimator.constant_score_:z.3f})",
            f"Held-out loss: {estimator.validation_loss_:.4g} "
            f"(a constant: {estimator.constant_loss_:.4g})",
        ]
    if estimator.n_copies_:
        lines.append(f"Copied rows, held out with their originals: {estimator.n_copies_:,}")
    if estimator.n_entities_:
        names = ", ".join(estimator.entity_columns_)
        lines.append(f"Entities, recognised by {names}: {estimator.n_entities_:,}")
    if column := getattr(estimator, "time_column_", None):
        trend = "a trend goes on and " * estimator.has_trend_
        lines.append(f"Past the last date in {column}: {trend}intervals widen")
    return lines
