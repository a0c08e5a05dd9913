"""The tabular estimators' ways out of Python."""

import warnings

from numpy.typing import DTypeLike

from fastmlp._base.arguments import number
from fastmlp._engine.engine import float_dtype
from fastmlp._io.atomic import PathLike
from fastmlp._io.graph.model import LoweredModel
from fastmlp._sklearn.exporting import EstimatorExporting


class TabularExporting(EstimatorExporting):
    def _for_export(self, dtype: str | None = None, coverage: float | None = None) -> LoweredModel:
        from fastmlp._sklearn.tabular.export.estimator import describe_estimator

        coverage = None if coverage is None else number("coverage", coverage, above=0, below=1)
        return describe_estimator(self, dtype or "float64", coverage)

    def _dtype_in_c(self, dtype: DTypeLike | None) -> str:
        from fastmlp._sklearn.tabular.export.digits import needs_doubles

        least = "float64" if needs_doubles(self) else "float32"
        chosen = least if dtype is None else float_dtype(dtype).name
        if (chosen, least) == ("float32", "float64"):
            message = "float32 has too few digits for this table, so some answers will differ"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return chosen

    def to_c(
        self,
        path: PathLike,
        *,
        name: str | None = None,
        jacobian: bool = False,
        dtype: DTypeLike | None = None,
    ) -> None:
        """Write the whole model as one C99 header, which is checked if there is a `cc`.

        "churn.h" has `churn_predict(x, text, y)` for one row's numbers and texts, without either
        if there are none, `churn_classify` and `churn_label`, and a macro for each column's place.

        Parameters
        ----------
        path : str or path
            The file to write. One that is there is replaced once the new one has passed.
        name : str, optional
            What all of its identifiers start with. By default, the name of the file.
        jacobian : bool, default=False
            Adds `churn_jacobian`, which also writes the derivatives of y by x.
        dtype : {"float32", "float64"}, optional
            The type of x and y. By default, `float` unless it has too few digits for the table.

        Examples
        --------
        >>> table = {"age": np.arange(200), "plan": ["basic", "plus"] * 100}
        >>> fm.TabularClassifier(effort=0.05).fit(table, table["age"] > 120).to_c("churn.h")
        """
        from fastmlp._io.c.header import write_c

        write_c(self._for_export(self._dtype_in_c(dtype)), path, name, jacobian)


class IntervalExporting(TabularExporting):
    def to_onnx(self, path: PathLike, *, coverage: float | None = 0.9) -> None:
        """Write the whole model as an ONNX file, which is checked if ONNX Runtime is installed.

        Each raw column is an input of shape (rows, 1) under its name. The outputs are
        "prediction", "lower" and "upper". A row that `predict` would refuse gives NaN.

        Parameters
        ----------
        path : str or path
            The file to write. One that is there is replaced once the new one has passed.
        coverage : float or None, default=0.9
            That of the bounds, as for `predict_interval`. None leaves them out.

        Examples
        --------
        >>> import onnxruntime
        >>> area = np.linspace(30, 200, 300)
        >>> fm.TabularRegressor(effort=0.05).fit({"area": area}, 3 * area).to_onnx("price.onnx")
        >>> session = onnxruntime.InferenceSession("price.onnx")
        >>> session.run(["prediction"], {"area": [[100.0]]})[0].round(-2)
        array([300.])
        """
        from fastmlp._io.onnx.writer import write_onnx

        write_onnx(self._for_export(coverage=coverage), path)

    def to_c(
        self,
        path: PathLike,
        *,
        name: str | None = None,
        jacobian: bool = False,
        dtype: DTypeLike | None = None,
        coverage: float | None = 0.9,
    ) -> None:
        """Write the whole model as one C99 header, which is checked if there is a `cc`.

        "price.h" has `price_predict(x, text, y)` for one row's numbers and texts, without either
        if there are none, `price_interval`, and a macro for each column's place.

        Parameters
        ----------
        path : str or path
            The file to write. One that is there is replaced once the new one has passed.
        name : str, optional
            What all of its identifiers start with. By default, the name of the file.
        jacobian : bool, default=False
            Adds `price_jacobian`, which also writes the derivatives of y by x.
        dtype : {"float32", "float64"}, optional
            The type of x and y. By default, `float` unless it has too few digits for the table.
        coverage : float or None, default=0.9
            That of `price_interval`, as for `predict_interval`. None leaves it out.

        Examples
        --------
        >>> area = np.linspace(30, 200, 300)
        >>> fm.TabularRegressor(effort=0.05).fit({"area": area}, 3 * area).to_c("price.h")
        """
        from fastmlp._io.c.header import write_c

        write_c(self._for_export(self._dtype_in_c(dtype), coverage), path, name, jacobian)
