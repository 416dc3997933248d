"""On the processor that sorts slowly, the command steers NumPy."""

import platform
import subprocess
import sys

import pytest


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names features of x86")
def test_numpy_is_steered_from_avx512_without_a_warning():
    program = """
import os
import platform
from streampr.common import cpu
os.environ.pop("NPY_DISABLE_CPU_FEATURES", None)
cpu._is_zen4 = lambda: True
cpu.prefer_fast_numpy_sort()
from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__
sorts = {"X86_V4", "AVX512_SKX", "AVX512_ICL"} & set(__cpu_dispatch__)
print(len(sorts), any(map(__cpu_features__.get, sorts)), cpu.numpy_sorts_slowly())
"""
    output = subprocess.check_output([sys.executable, "-W", "error", "-c", program], text=True)
    assert output == "2 False False\n"
