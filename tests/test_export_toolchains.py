"""Headers under other compilers, in another language, and on another processor."""

import shutil
import subprocess

import numpy as np
import pytest

import fastmlp as fm
from cases import assert_close, inputs_for, stack_network
from exported import WARNINGS, random_network
from rounded_oracle import wide_network

TOWNS = ["Ely", "Zürich", 'a "b" */ ??/']
TOOLS = ["gcc", "g++", "clang", "gfortran", "arm-none-eabi-gcc", "qemu-system-arm"]

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, TOOLS)), reason=f"it needs {TOOLS}: see `.ci/run exchange`"
)


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_c(numbers):
    return "{" + ", ".join(f"{x!r}" for x in np.ravel(numbers).tolist()) + "}"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """A folder with headers of each kind and a main.c that calls them, and what that must print."""
    folder, random = tmp_path_factory.mktemp("program"), np.random.default_rng(0)
    net, double = stack_network("residual", "float32"), random_network(5)
    wide = wide_network("dense")
    int8 = fm.Predictor(wide, "int8", calibration=inputs_for(wide, 300))
    table = {
        "area": random.uniform(30, 200, 200),
        "town": random.choice(TOWNS, 200),
        "sold": random.integers(18000, 19000, 200).astype("M8[D]").astype(str),
    }
    price = fm.TabularRegressor(effort=0.02, compact=False, random_state=0)
    del price.fit(table, table["area"])._model.members.networks[1:]
    town = fm.MLPClassifier((5,)).partial_fit(np.eye(3, dtype="f4"), TOWNS, classes=TOWNS)
    models = {"net": net, "wide": double, "int8": int8, "price": price, "town": town}
    for name, model in models.items():
        model.to_c(folder / f"{name}.h", jacobian=True)
    x, u, v = (inputs_for(model, 1)[0] for model in (net, double, wide))
    (folder / "main.c").write_text(
        rf"""
        #include <stdio.h>
        #include "int8.h"
        #include "net.h"
        #include "price.h"
        #include "town.h"
        #include "wide.h"
        #define SHOW(y) for (unsigned i = 0; i < sizeof y / sizeof *y; ++i) printf("%.9g\n", y[i])

        int main(void) {{
            const float x[] = {as_c(x)}, v[] = {as_c(v)}, one[] = {{1, 0, 0}};
            const double u[] = {as_c(u)};
            float y[NET_OUTPUTS], jacobian[NET_OUTPUTS * NET_INPUTS], rounded[INT8_OUTPUTS];
            float area[PRICE_INPUTS] = {{NAN}}, prices[3];
            double z[WIDE_OUTPUTS];
            const char *text[PRICE_TEXTS];
            text[PRICE_TEXT_TOWN] = " z\303\274rich";
            text[PRICE_TEXT_SOLD] = "2020-02-29";
            net_jacobian(x, y, jacobian);
            wide_predict(u, z);
            int8_predict(v, rounded);
            price_predict(area, text, prices);
            price_interval(area, text, prices + 1, prices + 2);
            SHOW(y); SHOW(jacobian); SHOW(z); SHOW(rounded); SHOW(prices);
            return puts(town_label(town_classify(one))) < 0;
        }}
    """.replace("\n        ", "\n").rstrip()
        + "\n"
    )
    house = {"area": np.nan, "town": "Zürich", "sold": "2020-02-29"}
    numbers = [net.predict(x), net.jacobian(x), double.predict(u), int8.predict(v)]
    numbers += [price.predict(house), *price.predict_interval(house)]
    return folder, numbers, town.predict(np.eye(3)[:1])[0]


def assert_prints(output, numbers, label):
    *lines, last = output.splitlines()
    assert last == label
    printed = np.split(np.array(lines, float), np.cumsum([part.size for part in numbers])[:-1])
    for actual, expected in zip(printed, numbers, strict=True):
        assert_close(actual, expected.ravel(), "float32", floor=1)


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -std=c99 -O3 -march=native",
        "gcc -std=c17 -g -fsanitize=address,undefined -fno-sanitize-recover=all",
        "g++ -x c++ -std=c++11 -O2",
        "clang -std=c99 -O2",
        "clang++ -x c++ -std=c++20",
    ],
)
def test_c_and_cpp_without_warnings(program, compiler):
    folder, *expected = program
    run(folder, *compiler.split(), *WARNINGS, "main.c", "-lm", "-o", "main")
    assert_prints(run(folder, "./main"), *expected)


def test_a_header_has_no_state_and_calls_only_mathematics(program):
    folder = program[0]
    for name in ("net", "int8", "price"):
        flags = ["-O1", "-fno-pie", "-fno-stack-protector", f"-D{name.upper()}_API="]
        run(folder, "gcc", *flags, *WARNINGS, "-x", "c", "-c", f"{name}.h")
        symbols = [line.split()[-2:] for line in run(folder, "nm", f"{name}.o").splitlines()]
        assert {kind for kind, _ in symbols} <= set("TtrU")  # code, constants and calls
        called = {symbol.removesuffix("f") for kind, symbol in symbols if kind == "U"}
        assert called <= {
            "exp",
            "log",
            "pow",
            "sqrt",
            "floor",
            "fma",
            "tanh",
            "sin",
            "cos",
            "sincos",
        }


def test_from_fortran(tmp_path):
    net = stack_network("layer_norm", "float64")
    net.to_c(tmp_path / "valve.h", jacobian=True)
    (tmp_path / "main.f90").write_text("""
        program main
          use iso_c_binding
          implicit none
          interface
            subroutine valve_jacobian(x, y, jacobian) bind(c)
              import :: c_double
              real(c_double), intent(in) :: x(5)
              real(c_double), intent(out) :: y(2), jacobian(5, 2)
            end subroutine
          end interface
          real(c_double) :: y(2), jacobian(5, 2)
          call valve_jacobian([1d0, -2d0, 0.5d0, 0d0, 3d0], y, jacobian)
          print *, y, jacobian
        end program
    """)
    run(tmp_path, "gcc", "-O3", "-DVALVE_API=", "-x", "c", "-c", "valve.h")
    run(tmp_path, "gfortran", "-Wall", "-Werror", "main.f90", "valve.o", "-o", "main")
    x = [1, -2, 0.5, 0, 3]
    printed = np.array(run(tmp_path, "./main").split(), float)
    assert_close(printed, np.r_[net.predict(x), net.jacobian(x).ravel()], "float64")


# Enables the floating-point unit, if there is one, and enters the C library's start-up code.
_START = """
extern void _start(void);
static void reset(void) {
    *(volatile unsigned *)0xE000ED88 |= 0xFu << 20;
    __asm__ volatile("dsb; isb");
    _start();
}
__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {(void (*)(void))0x20400000, reset};
"""


@pytest.mark.parametrize(
    ("board", "processor"),
    [
        ("mps2-an385", "-mcpu=cortex-m3"),
        ("mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"),
    ],
)
def test_on_a_cortex_m(program, board, processor):
    folder, *expected = program
    (folder / "start.c").write_text(_START)
    linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "main.elf"]
    options = ["-std=c99", "-Os", "-mthumb", *processor.split(), *WARNINGS]
    run(folder, "arm-none-eabi-gcc", *options, "start.c", "main.c", *linking)
    quiet = ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
    output = run(
        folder, "qemu-system-arm", "-M", board, *quiet, "-semihosting", "-kernel", "main.elf"
    )
    assert_prints(output, *expected)
