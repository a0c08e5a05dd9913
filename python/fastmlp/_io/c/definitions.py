"""What a header defines for its own use: constants, helpers and inner functions, each once."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from string import Template

from fastmlp._base.types import Numbers
from fastmlp._io.c import spelling
from fastmlp._io.c.helpers import HELPERS, NEEDS

_MOST_CELLS = 2**31 - 1  # that an int can count


class Definitions:
    def __init__(self, prefix: str, public_names: Sequence[str]) -> None:
        self.prefix = prefix
        self.helpers: dict[str, str] = {}
        self.constants: list[str] = []
        self.functions: list[str] = []
        self.stack_bytes: dict[str, int] = {}  # of each function's arrays, with those it calls
        self._taken = {*public_names, *HELPERS, *(f"{name}_double" for name in HELPERS)}
        self._known: dict[Hashable, str] = {}

    def once(self, stem: str, define: Callable[[str], object], key: Hashable) -> str:
        """The name of what has this key. The first time, it is passed to `define`."""
        if key not in self._known:
            self._known[key] = f"{self.prefix}_{spelling.unique(stem, self._taken)}"
            define(self._known[key])
        return self._known[key]

    def helper(self, function: str, dtype: str = "float32") -> str:
        for needed in NEEDS.get(function, ()):
            self.helper(needed)
        is_double = dtype == "float64"
        name = f"{self.prefix}_{function}{'_double' * is_double}"
        self.helpers[name] = Template(HELPERS[function].strip()).substitute(
            name=name, prefix=self.prefix, real=spelling.TYPES[dtype], f="" if is_double else "f"
        )
        return name

    def array(self, cells: Numbers, stem: str, transposed: bool = False) -> str:
        """A matrix is stored row by row."""

        def define(name: str) -> None:
            if cells.size > _MOST_CELLS:
                raise ValueError(f"cannot export {stem} to C: it has {cells.size:,} numbers")
            stored = cells.T if transposed else cells
            size = " * ".join(map(str, stored.shape))
            declaration = f"static const {spelling.TYPES[cells.dtype.name]} {name}[{size}]"
            self.constants.append(spelling.initialised(declaration, spelling.numbers(stored)))

        # The same table often serves in several places.
        digest = hashlib.sha256(cells.tobytes()).digest()
        return self.once(stem, define, (cells.dtype, cells.shape, transposed, digest))

    def strings(self, texts: Sequence[str], stem: str) -> str:
        def define(name: str) -> None:
            declaration = f"static const char *const {name}[{len(texts)}]"
            self.constants.append(spelling.initialised(declaration, map(spelling.string, texts)))

        return self.once(stem, define, tuple(texts))
