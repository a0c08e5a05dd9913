import os
import subprocess
import sys
from pathlib import Path

import pytest

import fastmlp as fm
from cases import run_python

INFO = fm.build_info()


def assert_suites_pass(names=("against_oracle", "bits"), **environment):
    suites = [Path(__file__).with_name(f"test_{name}.py") for name in names]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *suites],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:]


@pytest.mark.parametrize("isa", [isa for isa in INFO["supported_isas"] if isa != INFO["isa"]])
def test_the_other_instruction_sets_agree_with_the_oracle(isa):
    assert run_python("print(fm.build_info()['isa'])", FASTMLP_ISA=isa).stdout.strip() == isa
    suites = ("against_oracle", "bits", "precision", "derivatives", "levenberg_marquardt")
    assert_suites_pass(suites, FASTMLP_ISA=isa, PYTEST_ADDOPTS="-k 'not rows_and_ctrl_c'")


@pytest.mark.parametrize("isa", [isa for isa in INFO["supported_isas"] if isa != "baseline"])
def test_a_cpu_without_dot_product_instructions(isa):
    environment = {"FASTMLP_ISA": isa, "FASTMLP_DOT_PRODUCTS": "0"}
    info = run_python("print(*map(fm.build_info().get, ['bfloat16', 'int8']))", **environment)
    assert info.stdout.split() in (["None", isa], ["None", "portable"])
    assert_suites_pass(["precision"], **environment)


def test_blas_agrees_with_the_oracle():
    assert_suites_pass(FASTMLP_BLAS_FROM="64")


def test_an_unknown_instruction_set_fails_the_import():
    result = run_python("", check=False, FASTMLP_ISA="sse9")
    assert "FASTMLP_ISA must be one that this CPU runs" in result.stderr
