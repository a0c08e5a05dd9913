"""All that a regressor learns beside its model, and its description in a file."""

from dataclasses import dataclass
from typing import Any

from fastmlp._base.arguments import choice, flag, number
from fastmlp._base.descriptions import describe, rebuild
from fastmlp._losses import LOSS_TYPES, Loss
from fastmlp._sklearn.tabular.columns.features import Feature
from fastmlp._sklearn.tabular.regression.distribution import ErrorQuantiles, Hurdle
from fastmlp._sklearn.tabular.regression.intervals import ErrorModel
from fastmlp._sklearn.tabular.regression.scaling import Scaling
from fastmlp._sklearn.tabular.regression.trend import Clock, Trend
from fastmlp._sklearn.tabular.storage import Ensembles, feature_positions, finite_array

_SCALING_KEYS = ("centre", "scale", "signs")


@dataclass(frozen=True)
class FittedTargets:
    loss: Loss
    is_flat: bool  # y had one dimension
    scaling: Scaling
    trend: Trend | None
    seldom_blank: list[int]
    errors: dict[str, ErrorModel]  # "scale" for new rows, and "known_scale" for known entities

    def describe(self) -> dict[str, Any]:
        return {
            "loss": describe(self.loss, LOSS_TYPES),
            "is_flat": self.is_flat,
            "link": self.scaling.link,
            **{key: getattr(self.scaling, key).tolist() for key in _SCALING_KEYS},
            "trend": self.trend and _describe_trend(self.trend),
            "seldom_blank": self.seldom_blank,
            "errors": {role: _describe_errors(model) for role, model in self.errors.items()},
        }

    @classmethod
    def rebuild(
        cls, description: dict[str, Any], ensembles: Ensembles, features: list[Feature]
    ) -> FittedTargets:
        count, trend = len(description["centre"]), description["trend"]
        scaling = Scaling(
            choice("link", description["link"], ("identity", "log")),
            *(finite_array(key, description[key], (count,)) for key in _SCALING_KEYS),
        )
        errors = {}
        for role in ["scale", *(ensembles.keys() - {"scale"})]:
            if len(targets := description["errors"][role]) != count:
                raise ValueError(f"the errors of {role!r} must have an entry for each target")
            hurdles = [_rebuild_hurdle(target["hurdle"]) for target in targets]
            errors[role] = ErrorModel(ensembles[role], hurdles, list(map(_rebuild_table, targets)))
        return cls(
            rebuild("the loss", description["loss"], LOSS_TYPES),
            flag("is_flat", description["is_flat"]),
            scaling,
            _rebuild_trend(trend, features, count) if trend else None,
            feature_positions("seldom_blank", description["seldom_blank"], len(features)),
            errors,
        )


def _describe_errors(model: ErrorModel) -> list[dict[str, Any]]:
    return [
        {
            "levels": table.levels.tolist(),
            "values": table.values.tolist(),
            "hurdle": {key: curve.tolist() for key, curve in vars(hurdle).items()},
        }
        for table, hurdle in zip(model.tables, model.hurdles, strict=True)
    ]


def _rebuild_table(description: dict[str, Any]) -> ErrorQuantiles:
    levels = finite_array("levels", description["levels"], (-1,))
    return ErrorQuantiles(levels, finite_array("values", description["values"], levels.shape))


def _rebuild_hurdle(description: dict[str, Any] | None) -> Hurdle:
    curves = (description or {}).items()
    return Hurdle(**{key: finite_array(key, curve, (2, -1)) for key, curve in curves})


def _describe_trend(trend: Trend) -> dict[str, Any]:
    return {
        "clock": trend.clock.index,
        "end": trend.end,
        "frozen": trend.frozen,
        "anchors": trend.anchors.tolist(),
        "slopes": trend.slopes.tolist(),
        "drift": trend.drift.tolist(),
        "horizon": trend.horizon,
    }


def _rebuild_trend(description: dict[str, Any], features: list[Feature], targets: int) -> Trend:
    clock, *frozen = feature_positions(
        "the trend's features", [description["clock"], *description["frozen"]], len(features)
    )
    return Trend(
        Clock(clock, features[clock]),
        number("end", description["end"]),
        frozen,
        finite_array("anchors", description["anchors"], (len(frozen),)),
        finite_array("slopes", description["slopes"], (targets,)),
        finite_array("drift", description["drift"], (targets,)),
        number("horizon", description["horizon"], above=0),
    )
