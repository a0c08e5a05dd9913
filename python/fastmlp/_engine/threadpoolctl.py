"""Makes the thread pool known to threadpoolctl, as the BLAS that it stands in for."""

import threadpoolctl

from fastmlp import _core


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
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


threadpoolctl.register(_Controller)
