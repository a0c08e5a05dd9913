"""Trains 784-256-128-100-10 on Fashion-MNIST (Zalando Research) and prints the test accuracy.

The folder holds the four `*-ubyte.gz` files. Debian's package `dataset-fashion-mnist` puts them
in /usr/share/datasets/fashion-mnist. The data set's own table lists 0.8833 for this network.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import fastmlp as fm


def read(folder: Path, part: str) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    def values(name: str, header_bytes: int) -> NDArray[np.uint8]:
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    pixels = values("images-idx3", 16).reshape(-1, 784)
    return pixels.astype(np.float32) / 255, values("labels-idx1", 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    X, y = read(arguments.folder, "train")
    X_test, y_test = read(arguments.folder, "t10k")

    net = fm.Network([784, 256, 128, 100, 10], output="softmax", seed=arguments.seed)
    print(net.summary())
    start = time.perf_counter()
    net.fit(X, y, epochs=15, batch_size=128, optimizer=fm.Adam(1e-3), schedule=fm.Cosine())
    seconds = time.perf_counter() - start
    accuracy = np.mean(net.predict(X_test).argmax(axis=1) == y_test)
    print(f"test accuracy {accuracy:.4f} after {seconds:.1f} s")


if __name__ == "__main__":
    main()
