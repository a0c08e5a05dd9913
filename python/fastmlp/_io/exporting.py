"""The methods by which any model is written in another format."""

from typing import TYPE_CHECKING

from fastmlp._io.atomic import PathLike

if TYPE_CHECKING:
    from fastmlp._io.graph.model import LoweredModel


class Exporting:
    def _for_export(self) -> LoweredModel:
        raise NotImplementedError

    def to_onnx(self, path: PathLike) -> None:
        """Write the prediction as an ONNX model, which is checked if ONNX Runtime is installed.

        Its input is "X" or, for a tabular estimator, each raw column under its name. Its output is
        "Y" or, for an estimator, "label" and "probabilities", or "prediction". A row that
        `predict` would refuse gives NaN.

        Parameters
        ----------
        path : str or path
            The file to write. One that is there is replaced once the new one has passed.

        Examples
        --------
        >>> import onnxruntime
        >>> fm.Network([2, 8, 1]).to_onnx("net.onnx")
        >>> session = onnxruntime.InferenceSession("net.onnx")
        >>> session.run(["Y"], {"X": np.ones((5, 2), np.float32)})[0].shape
        (5, 1)
        """
        from fastmlp._io.onnx.writer import write_onnx

        write_onnx(self._for_export(), path)

    def to_c(self, path: PathLike, *, name: str | None = None, jacobian: bool = False) -> None:
        """Write the prediction as one C99 header, which is checked if there is a `cc`.

        "valve.h" has `void valve_predict(const float *x, float *y)` for one row, with `double` for
        a model in float64. It needs only <math.h>, allocates nothing and keeps no state.

        Parameters
        ----------
        path : str or path
            The file to write. One that is there is replaced once the new one has passed.
        name : str, optional
            What all of its identifiers start with. By default, the name of the file.
        jacobian : bool, default=False
            Adds `valve_jacobian(x, y, jacobian)`, which also writes the derivatives of y by x.

        Examples
        --------
        >>> from pathlib import Path
        >>> fm.Network([2, 8, 1]).to_c("valve.h")
        >>> "void valve_predict(const float *x, float *y)" in Path("valve.h").read_text()
        True
        """
        from fastmlp._io.c.header import write_c

        write_c(self._for_export(), path, name, jacobian)
