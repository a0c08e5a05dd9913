"""One loop over epochs, the solvers that it drives, and the hooks that watch it."""
