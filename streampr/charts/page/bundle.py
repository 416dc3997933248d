"""Vega's JavaScript, which takes seconds to assemble and so is kept in the user's cache folder."""

import gzip
import zlib
from base64 import b64encode
from contextlib import suppress
from functools import cache

import platformdirs
import vl_convert

from streampr.common.atomic import atomic_write


@cache
def vega_bundle() -> str:
    """The script that defines `vegaEmbed`, gzipped and in base64, which halves a page's size.

    A damaged or unwritable cache only costs time.
    """
    release = vl_convert.__version__  # type: ignore[attr-defined]  # its stubs are incomplete
    path = platformdirs.user_cache_path("streampr") / f"vega-{release}.gz"
    with suppress(OSError, EOFError, zlib.error):
        if gzip.decompress(packed := path.read_bytes()):  # which verifies the checksum
            return b64encode(packed).decode()
    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    packed = gzip.compress(script.encode(), mtime=0)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(packed)
    return b64encode(packed).decode()
