"""Vega's JavaScript, which takes seconds to assemble and so is kept in the user's cache folder."""

import gzip
import zlib
from contextlib import suppress
from functools import cache

import platformdirs
import vl_convert

from streampr.common.atomic import atomic_write


@cache
def vega_bundle() -> str:
    """The script that defines `vegaEmbed`. A damaged or unwritable cache only costs time."""
    release = vl_convert.__version__  # type: ignore[attr-defined]  # its stubs are incomplete
    path = platformdirs.user_cache_path("streampr") / f"vega-{release}.js.gz"
    with suppress(OSError, EOFError, zlib.error):
        if stored := gzip.decompress(path.read_bytes()):  # which verifies the checksum
            return stored.decode()
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(gzip.compress(bundle.encode(), compresslevel=1))
    return bundle
