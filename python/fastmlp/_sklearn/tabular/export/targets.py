"""A regressor's predictions and interval bounds as a graph, from its raw outputs."""

import numpy as np
from scipy.special import ndtri

from fastmlp._io.graph.values import (
    Function,
    MeanOverDraws,
    Value,
    apply,
    clip,
    concatenate,
    constant,
    interpolate,
    polynomial,
    where,
)
from fastmlp._sklearn.tabular.columns.features import Feature
from fastmlp._sklearn.tabular.export.networks import (
    before_the_end,
    ensemble_outputs,
    find_entity,
    times,
)
from fastmlp._sklearn.tabular.model import Model
from fastmlp._sklearn.tabular.regression.blanks import blank_codes, blank_fills
from fastmlp._sklearn.tabular.regression.distribution import ErrorQuantiles
from fastmlp._sklearn.tabular.regression.fitted import FittedTargets
from fastmlp._sklearn.tabular.regression.intervals import ErrorModel
from fastmlp._sklearn.tabular.regression.scaling import Scaling
from fastmlp._sklearn.tabular.regression.trend import Trend

_LEAST_TAIL = 1e-15


def to_targets(scaling: Scaling, z: Value, targets: slice = slice(None)) -> Value:
    """As `Scaling.to_targets`."""
    y = (apply("exp", z) if scaling.link == "log" else z) * scaling.scale[targets]
    y += scaling.centre[targets]
    for function, sign in (("maximum", 1), ("minimum", -1)):
        if sign in (signs := scaling.signs[targets]):
            y = apply(function, y, np.where(signs == sign, 0, -sign * np.inf))
    return y


def interval(
    model: Model,
    targets: FittedTargets,
    features: list[Feature],
    outputs: Function,
    X: Value,
    z: Value,
    coverage: float,
) -> tuple[Value, Value]:
    """As `predict_interval`. `z` is `outputs(X)`."""
    variances = constant(np.zeros(z.width), z.dtype)
    if targets.seldom_blank:
        variances = _blank_variances(features, targets.seldom_blank, outputs, X, z)
    if targets.trend:
        variances += _drift_variances(targets.trend, X)
    seen = before_the_end(targets.trend, X)

    def bounds(role: str) -> Value:
        errors = targets.errors[role]
        scales = apply("exp", ensemble_outputs(errors.networks, role, seen).cast("float64"))
        return concatenate(
            _bounds(errors, targets.scaling, i, z[i], scales[i], variances[i], coverage)
            for i in range(z.width)
        )

    both = bounds("scale")
    if model.entities:
        both = where(find_entity(model.entities, X) < 0, both, bounds("known_scale"))
    return both[0::2], both[1::2]


def _blank_variances(
    features: list[Feature], seldom: list[int], outputs: Function, X: Value, z: Value
) -> Value:
    codes = np.where(np.isin(range(X.width), seldom), blank_codes(features), -2)

    def squared_change(fill: Value, x: Value, z: Value) -> Value:
        change = outputs(where(apply("equal", x, codes), fill, x)) - z
        return change * change

    function = Function.of("squared_change", squared_change, fill=X, x=X, z=z)
    arguments = apply("equal", X, codes).reduce("any").named("has_blanks"), X, z
    mean = MeanOverDraws(function, blank_fills(features))
    return Value(mean, arguments, z.width, z.dtype, "variances")


def _drift_variances(trend: Trend, X: Value) -> Value:
    """As `Trend.variances`."""
    position = X[trend.clock.index]
    end = trend.clock.times(np.array([trend.end]))
    ahead = (times(trend.clock, position) - end) / trend.horizon
    return where(position > trend.end, (1 + ahead * ahead) / 2 * trend.drift**2, 0)


def _bounds(
    errors: ErrorModel,
    scaling: Scaling,
    target: int,
    z: Value,
    scale: Value,
    variance: Value,
    coverage: float,
) -> Value:
    """One target's two, as `ErrorModel.quantiles` gives them for `central_levels`."""
    hurdle, is_negative, tail = (
        errors.hurdles[target],
        scaling.signs[target] < 0,
        (1 - coverage) / 2,
    )
    reach = apply("sqrt", 1.5 * variance) * [-1, 0, 1]
    chances = interpolate(z + reach, *hurdle.zero_chances)
    zero = (chances[0] + chances[1] + chances[2]) / 3
    order = [1, 0] if is_negative else [0, 1]
    outwards = where(zero < tail, constant([tail, 1 - tail], z.dtype), [0, coverage])[order]
    levels = (outwards - zero) / apply("maximum", 1 - zero, 1e-12)
    levels = 1 - levels if is_negative and scaling.link != "log" else levels
    centre = apply("maximum", z, hurdle.shifts[0, 0]) if hurdle.shifts.shape[1] > 1 else z
    raw = centre + interpolate(z, *hurdle.shifts)
    raw += _errors(errors.tables[target], levels, scale, variance)
    raw = raw if scaling.scale[target] else constant([0, 0], z.dtype)
    return where(outwards > zero, to_targets(scaling, raw, slice(target, target + 1)), 0)


def _errors(table: ErrorQuantiles, levels: Value, scale: Value, variance: Value) -> Value:
    """As `ErrorQuantiles.at`."""
    quantiles = interpolate(levels, table.levels, table.values)
    quantiles = where(levels > table.levels[-1], np.inf, quantiles)
    errors = scale * where(levels < table.levels[0], -np.inf, quantiles)
    median = scale * np.interp(0.5, table.levels, table.values)
    normal, distance = _normal_distance(levels), errors - median
    distance = apply("sqrt", distance * distance + normal * normal * variance)
    return where(variance > 0, median + where(levels < 0.5, 0 - distance, distance), errors)


def _normal_distance(levels: Value) -> Value:
    """|Φ⁻¹|, which is smooth in the logarithm of minus the logarithm of the tail."""
    domain = np.log(-np.log([0.5, _LEAST_TAIL]))
    fit = np.polynomial.Chebyshev.interpolate(lambda t: -ndtri(np.exp(-np.exp(t))), 12, domain)
    tail = clip(apply("minimum", levels, 1 - levels), _LEAST_TAIL, 0.5)
    return polynomial(apply("log", 0 - apply("log", tail)), fit)
