"""The thread pool, and what the library was built with."""

import os
from typing import Any

from fastmlp import _core
from fastmlp._base.arguments import flag, integer


def set_num_threads(count: int) -> None:
    """Sets the most threads that a call may use. Results do not depend on it."""
    _core.set_thread_count(integer("count", count, most=1024))


def get_num_threads() -> int:
    """By default, the least of the CPU affinity, the container's quota and OMP_NUM_THREADS."""
    return _core.thread_count()


def allow_tf32(allowed: bool = True) -> None:
    """Lets a GPU round float32 factors to 10 bits of mantissa, for speed. It is off by default."""
    _core.allow_tf32(flag("allowed", allowed))


def build_info() -> dict[str, Any]:
    """The version, instruction set, BLAS, compiler, thread count and whether CUDA is built in."""
    from fastmlp import __version__

    return {"version": __version__, "threads": get_num_threads()} | _core.build_info()


def run_bench() -> None:
    """The `fastmlp-bench` command: becomes the native executable that lies beside the core."""
    import sys

    program = os.path.join(os.path.dirname(_core.__file__), "fastmlp-bench")
    os.execv(program, [program, *sys.argv[1:]])
