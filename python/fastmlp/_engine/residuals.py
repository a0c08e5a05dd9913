"""Finds out what a caller's residual reads, and how its derivatives by those entries are had.

Arithmetic is traced, and then runs in the core. Any other function is called at every step, and
differentiated by central differences, which is exact enough for a gradient and takes only as many
calls as it reads entries.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastmlp._base.types import Floats
from fastmlp._engine.tracing import Code, Entry, Symbol, as_symbol, compile_residuals
from fastmlp._equations import ResidualFunction

_RELATIVE_STEP = 6e-6  # the cube root of float64's epsilon
_LEAST_PROBED_ROWS = 256


def _read_only(array: Floats) -> Floats:
    view = array.view()
    view.flags.writeable = False
    return view


class Residual:
    """`code` is None if it has to be called."""

    def __init__(self, name: str, function: ResidualFunction, x: Floats, outputs: int) -> None:
        self.name, self._function, self._x = name, function, _read_only(x)
        self._shapes = [(outputs, *[x.shape[1]] * order) for order in range(3)]
        self._random = np.random.default_rng(0)
        with np.errstate(all="ignore"):
            probes = [self._probe(shape) for shape in self._shapes]
            try:
                expected = self.call(probes)
            except Exception as error:
                shapes = ", ".join(str(array.shape) for array in (x, *probes))
                error.add_note(f"{name}'s residual was given read-only arrays of shapes {shapes}")
                raise
            self.count = expected.shape[1]
            self.code = self._trace(probes, expected)
            self.entries = self.code.entries if self.code else self._find_entries()
        if not self.entries:
            raise ValueError(f"{name}'s residual must depend on u, du or d2u")
        if self.code:
            self.partials = self.code.partials
        else:
            self.partials = [(i, e) for e in range(len(self.entries)) for i in range(self.count)]

    @property
    def order(self) -> int:
        return max(map(len, self.entries)) - 1

    def call(self, arguments: Sequence[Floats]) -> Floats:
        rows = len(self._x)
        result = np.asarray(self._function(self._x, *arguments))
        if result.dtype.kind not in "fiub":
            raise TypeError(f"{self.name}'s residual must return real numbers, got {result.dtype}")
        # A square is what (rows,) and (rows, 1) give when they are broadcast.
        is_square = result.shape == (rows, rows) and rows > 16
        if result.ndim not in (1, 2) or len(result) != rows or not result.size or is_square:
            hint = ". Is a (rows,) array combined with a (rows, 1) one?" if is_square else ""
            if result.shape[1:] == (rows,) and not is_square:
                hint = ". For several, return np.column_stack of them"
            raise ValueError(
                f"{self.name}'s residual must return shape ({rows},) or ({rows}, k), got "
                f"{result.shape}{hint}"
            )
        return result.astype(np.float64).reshape(rows, -1)

    def _probe(self, shape: tuple[int, ...]) -> Floats:
        """Made-up values. The rows overlap in memory, which would otherwise grow as inputs²."""
        rows, size = len(self._x), int(np.prod(shape))
        cells = self._random.uniform(0.5, 1.5, rows + size)
        strides = (cells.itemsize, *cells[:size].reshape(shape).strides)
        return as_strided(cells, (rows, *shape), strides, writeable=False)

    def _trace(self, probes: list[Floats], expected: Floats) -> Code | None:
        def symbols(array: Floats, is_entry: bool) -> Any:
            # With two rows, an array of the caller's for all points fails to broadcast at once.
            cells = np.empty((2, *array.shape[1:]), object)
            for index in np.ndindex(array.shape[1:]):
                reads = frozenset([index] if is_entry else [])
                cells[:, *index] = Symbol(array[:, *index], reads)
            return cells

        try:
            result = self._function(symbols(self._x, False), *(symbols(p, True) for p in probes))
            residuals = list(map(as_symbol, np.asarray(result).reshape(2, self.count)[0]))
        except Exception:  # whatever it needs, real arrays have it
            return None
        for residual, column in zip(residuals, expected.T, strict=True):
            size = np.nan_to_num(abs(column), posinf=0).mean()
            agrees = np.allclose(residual.value, column, 1e-11, 1e-11 * size, equal_nan=True)
            if not (agrees and np.isfinite(column).any()):
                return None
        code = compile_residuals(residuals, len(self._x))
        if (bad := np.flatnonzero(~np.isfinite(code.columns).all(axis=0))).size:
            raise ValueError(
                f"{self.name}'s residual is not finite in row {bad[0]}, at x = {self._x[bad[0]]}"
            )
        return code

    # For a function that has to be called

    def _set(self, entry: Entry, column: Floats | float) -> None:
        output, *inputs = entry
        array = self._arrays[len(inputs)]
        array[output, *inputs] = array[output, *inputs[::-1]] = column

    def _call_with(self, columns: dict[Entry, Any]) -> Floats:
        for entry, column in columns.items():
            self._set(entry, column)
        return self.call(self._arguments)

    def _find_entries(self) -> list[Entry]:
        """Those for which NaN changes the result, among values of any sign and size."""
        rows = len(self._x)
        self._arrays = [np.empty((*shape, rows)) for shape in self._shapes]
        self._arguments = [_read_only(np.moveaxis(array, -1, 0)) for array in self._arrays]
        every = [
            e for shape in self._shapes for e in np.ndindex(shape) if e[1:] == (*sorted(e[1:]),)
        ]

        def draw() -> Floats:
            sizes = 10 ** (self._random.uniform(-6, 6, rows) * self._random.random(rows))
            return np.asarray(sizes * self._random.choice([-1, 1, 1], rows))

        def search(entries: list[Entry]) -> list[Entry]:
            try:
                result = self._call_with(dict.fromkeys(entries, np.nan))
                if np.array_equal(result, expected, equal_nan=True):
                    return []
            except ValueError:  # it refuses NaN, so it has looked
                pass
            finally:
                for entry in entries:
                    self._set(entry, columns[entry])
            half = len(entries) // 2
            return search(entries[:half]) + search(entries[half:]) if half else entries

        found: set[Entry] = set()
        for _ in range(-(-_LEAST_PROBED_ROWS // max(rows, 16))):
            columns = {entry: draw() for entry in every}
            expected = self._call_with(columns)
            found.update(search([entry for entry in every if entry not in found]))
        self._require_rows_apart(columns, expected)
        for array in self._arrays:  # if it ever reads another entry, that shows
            array.fill(np.nan)
        return sorted(found)

    def _require_rows_apart(self, columns: dict[Entry, Floats], expected: Floats) -> None:
        changed = self._random.random(len(self._x)) < 0.5
        result = self._call_with({e: np.where(changed, 1 + 2 * c, c) for e, c in columns.items()})
        if not np.array_equal(result[~changed], expected[~changed], equal_nan=True):
            raise ValueError(
                f"{self.name}'s residual must compute each row from that row of u, du and d2u "
                "alone, and give the same result each time"
            )

    def evaluate(self, table: Floats, with_partials: bool) -> Floats:
        """From a row for each entry, a row for each residual and then for each of `partials`."""
        with np.errstate(all="ignore"):  # a search may try weights for which it is not finite
            parts = [self._call_with(dict(zip(self.entries, table, strict=True)))]
            for entry, column in zip(self.entries, table, strict=True) if with_partials else ():
                sizes = abs(column)
                step = _RELATIVE_STEP * (sizes + (0.01 * sizes.mean() or 1))
                above = self._call_with({entry: column + step})
                below = self._call_with({entry: column - step})
                self._set(entry, column)
                parts.append((above - below) / (2 * step[:, None]))
        return np.concatenate([part.T for part in parts])
