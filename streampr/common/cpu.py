"""The one processor on which NumPy sorts slowly. This module loads no NumPy."""

import os
import re
import runpy
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_DISABLED_FEATURES = "NPY_DISABLE_CPU_FEATURES"


def _is_zen4() -> bool:
    try:
        with Path("/proc/cpuinfo").open() as file:
            description = file.read(4096)
    except OSError:
        return False
    return bool(re.search(r"AuthenticAMD\s+cpu family\s+: 25\b.*avx512f", description, re.DOTALL))


@cache
def numpy_sorts_slowly() -> bool:
    """NumPy's AVX-512 sort leans on an instruction that AMD Zen 4 emulates, at 6 times the cost."""
    return _is_zen4() and not re.search("X86_V4|AVX512_SKX", os.environ.get(_DISABLED_FEATURES, ""))


def prefer_fast_numpy_sort() -> None:
    """Steer NumPy to its AVX2 sort. For a process of our own, before it imports NumPy."""
    if numpy_sorts_slowly() and "NPY_ENABLE_CPU_FEATURES" not in os.environ:
        # NumPy warns of a name that it does not know, and it changed the names in 2.4.
        is_old = _numpy_version() < (2, 4)
        features = "AVX512_SKX AVX512_ICL" if is_old else "X86_V4 AVX512_ICL AVX512_SPR"
        os.environ.setdefault(_DISABLED_FEATURES, features)
        numpy_sorts_slowly.cache_clear()


def _numpy_version() -> tuple[int, ...]:
    """From NumPy's own file, since `importlib.metadata` would add a tenth to a short run."""
    spec = find_spec("numpy")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'numpy'")
    version = runpy.run_path(str(Path(spec.origin).with_name("version.py")))["version"]
    return tuple(map(int, version.split(".")[:2]))
