"""The thread pool, and what the core was built with."""

import importlib.util
import os
import sys
from typing import Any

from fastmlp import _core
from fastmlp._base.arguments import flag, integer
from fastmlp._base.version import __version__


def set_num_threads(count: int) -> None:
    """Set the most threads that a call may use. Results do not depend on it.

    Parameters
    ----------
    count : int
        From 1 to 1,024.
    """
    _core.set_thread_count(integer("count", count, most=1024))


def get_num_threads() -> int:
    """Tell the most threads that a call may use.

    Returns
    -------
    int
        By default, the least of the CPU affinity, the container's quota and OMP_NUM_THREADS.
    """
    return _core.thread_count()


def keep_thread_off_the_pool(alone: bool) -> None:
    """For a thread that runs one of several networks, each on a core of its own."""
    _core.set_single_threaded(alone)


def allow_tf32(allowed: bool = True) -> None:
    """Let a GPU round float32 factors to 10 bits of mantissa, for speed.

    Parameters
    ----------
    allowed : bool, default=True
        It is off until this is called.
    """
    _core.allow_tf32(flag("allowed", allowed))


def build_info() -> dict[str, Any]:
    """Tell how fastmlp was built, and what it runs on.

    Returns
    -------
    dict
        "version", "threads", "isa" (the instruction set in use), "supported_isas", "blas",
        "compiler" and "cuda". "bfloat16" and "int8" name the kernels for those precisions.
        "bfloat16" is None on a CPU without its instructions, where products stay in float32.
    """
    return {"version": __version__, "threads": get_num_threads()} | _core.build_info()


def register_with_threadpoolctl() -> None:
    """Makes the thread pool known to threadpoolctl, as the BLAS that it stands in for."""
    if not importlib.util.find_spec("threadpoolctl"):
        return
    import threadpoolctl

    if not hasattr(threadpoolctl, "register"):  # before 3.2, it takes no other libraries
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "blas"
        internal_api = "fastmlp"
        filename_prefixes = ("_core.",)
        check_symbols = ("fastmlp_thread_count",)

        def get_num_threads(self) -> int:
            return _core.thread_count()

        def set_num_threads(self, num_threads: int) -> None:
            _core.set_thread_count(min(max(num_threads, 1), 1024))

        def get_version(self) -> None:
            return None

    threadpoolctl.register(Controller)


def run_bench() -> None:
    """The `fastmlp-bench` command: becomes the native executable that lies beside the core."""
    program = os.path.join(os.path.dirname(_core.__file__), "fastmlp-bench")
    os.execv(program, [program, *sys.argv[1:]])
