"""Objects in cloud storage or on a web server, listed and read by ranges through obstore.

An address may hold a login or a signed query. Only the store knows it: every name leaves those
out, and no message repeats the library's own, which cite addresses and keys.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any

from streampr.common.errors import InputError, StreamprError, import_extra
from streampr.sources.blocks import SIZES
from streampr.sources.files import file_chunks, format_of, naming_damage
from streampr.sources.frames import stream_chunks
from streampr.sources.names import ReadRequest
from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.paths import is_data, is_stray, natural_key, partitions_of, refuse_table
from streampr.sources.rows import SourcePart, UnparsedChunk

_WEB, _S3 = ("http", "https"), ("s3", "s3a")
_OTHER_CLOUDS = ("gs", "az", "abfs", "abfss")
_WILDCARD = re.compile(r"[*?\[]")
_FIRST_BYTES = 16 << 10  # enough to tell the format, and all of a small object
_DENIED = re.compile(r"^\w*(Permission|Unauth|Credential|Token)|\b40[13] (Unauthorized|Forbidden)")
_SHORT_CAUSE = re.compile(
    r"(?<=<Code>)\w+(?=</Code>)|(?<=status code: )\d{3}[ A-Za-z]*|redirect|dns error|timed out"
    r"|[Cc]onnection (?:refused|reset)|invalid peer certificate|Content-Length Header missing"
)


def safe_name(address: str) -> str:
    """An address without its login and its query."""
    scheme, _, rest = address.partition("://")
    rest = re.split(r"[?#]" if scheme.lower() in _WEB else r"\?(?=\w+=)", rest)[0]
    # A cloud's secret key may hold a slash, and Azure's container@account is no login.
    rest = re.sub("^[^/]*@" if scheme.lower() in _WEB else "^[^/]*:.*@", "", rest)
    return f"{scheme}://{rest}"


@dataclass(frozen=True)
class Bucket:
    """A bucket or a container, or one address on the web. Each process finds its own keys."""

    address: str = field(repr=False)
    #: For each prefix that was listed, the names in each folder under it.
    listings: dict[str, dict[str, list[str]]] = field(
        default_factory=dict, repr=False, compare=False
    )

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Bucket, (self.address,)

    @cached_property
    def store(self) -> Any:
        stores = import_extra("obstore.store", extra="cloud")
        scheme = self.address.partition(":")[0].lower()
        # A slow download may take any time, but not a silent one.
        client = {"allow_http": scheme != "https", "timeout": "24h", "read_timeout": "60s"}
        retry = {"max_retries": SIZES.retries, "retry_timeout": timedelta(hours=24)}
        settings: dict[str, Any] = {"client_options": client, "retry_config": retry}
        if scheme in _WEB:
            return stores.HTTPStore.from_url(self.address, **settings)
        if scheme in _S3:
            settings |= _aws_settings()
        return stores.from_url(self.address, **settings)

    def objects_under(self, prefix: str) -> list[dict[str, Any]]:
        found = [each for page in self.store.list(prefix or None, chunk_size=1000) for each in page]
        folders = self.listings[prefix] = {}
        for each in found:
            folder, _, name = each["path"].rpartition("/")
            folders.setdefault(folder, []).append(name)
        return found

    def names_in(self, root: str, subfolder: str) -> list[str]:
        """The names in a folder, from an earlier listing if one covers it."""
        folder = f"{root}/{subfolder}".lstrip("/")
        covering = [each for each in self.listings if not each or folder.startswith(f"{each}/")]
        try:
            if not covering:
                self.objects_under(folder)
        except Exception as error:
            if not _DENIED.search(f"{type(error).__name__} {error}"):
                raise
            return []  # the keys may allow only the prefix that was asked for
        return self.listings[covering[0] if covering else folder].get(folder, [])


@dataclass
class RemoteObject(SourcePart):
    """One object, as a part of a source. Its `name` may be shown."""

    name: str
    bucket: Bucket
    key: str
    size: int
    etag: str | None
    has_ranges: bool = True

    def chunks(self, columns: Columns, options: ReadingOptions) -> Iterator[UnparsedChunk]:
        request = ReadRequest(self.name, columns, options, partitions_of(self.name))
        return naming_damage(self._read(request), request)

    def _read(self, request: ReadRequest) -> Iterator[UnparsedChunk]:
        raw: Any = _RangeFile(self, _FIRST_BYTES) if self.has_ranges else _StreamFile(self)
        with io.BufferedReader(raw, SIZES.block_bytes) as file:
            if (
                format_of(file.peek(8)) == "parquet"
                and self.has_ranges
                and self.size > _FIRST_BYTES
            ):
                yield from _parquet_chunks(_RangeFile(self, self.size), request)
            else:
                yield from file_chunks(file, request, self.size)

    def get(self, **options: Any) -> Any:
        result = self.bucket.store.get(self.key, options=options)
        if _version(result.meta["size"], result.meta["e_tag"]) != _version(self.size, self.etag):
            raise InputError(f"{self.name} changed while it was being read")
        return result


def list_objects(address: str) -> list[RemoteObject]:
    """The objects that an address stands for, by the rules for local folders and globs."""
    name = safe_name(address)
    scheme, _, rest = name.partition("://")
    if scheme.lower() not in (*_WEB, *_S3, *_OTHER_CLOUDS):
        raise InputError(f"cannot read {name}: an address starts with s3, gs, az or https")
    with _explained(name):
        if scheme.lower() in _WEB:
            return [_web_object(name, Bucket(address))]
        if name != address:
            raise InputError(f"cannot read {name}: keys belong in the environment, not the address")
        host, _, path = rest.partition("/")
        bucket, pattern = Bucket(f"{scheme.lower()}://{host}"), path.strip("/").split("/")
        found = _exactly(bucket, path) or _listed(bucket, pattern)
    objects = [
        RemoteObject(
            f"{scheme}://{host}/{each['path']}", bucket, each["path"], each["size"], each["e_tag"]
        )
        for each in found
    ]
    return sorted(objects, key=lambda each: natural_key(each.key))


def refuse_remote_tables(objects: list[RemoteObject]) -> None:
    """Refuse Parquet objects that lie under the root of a Delta, Iceberg or Hudi table."""
    roots = {
        (each.bucket.address, "/".join(each.key.split("/")[:depth])): each.bucket
        for each in objects
        if each.key.endswith(".parquet")
        for depth in range(each.key.count("/") + 1)
    }
    for (address, root), bucket in roots.items():
        with _explained(f"{address}/{root}"):
            refuse_table(f"{address}/{root}", partial(bucket.names_in, root))


def _parquet_chunks(source: io.RawIOBase, request: ReadRequest) -> Iterator[UnparsedChunk]:
    """The wanted columns of a Parquet object, fetched a row group at a time."""
    parquet = import_extra("pyarrow.parquet", extra="cloud")
    file = parquet.ParquetFile(source, pre_buffer=False)
    empty = file.schema_arrow.empty_table()

    def select(positions: list[int]) -> Iterator[Any]:
        names = [empty.column_names[position] for position in positions]
        for batch in file.iter_batches(SIZES.chunk_rows, columns=names, use_threads=False):
            yield batch.select(names)

    return stream_chunks(empty, request, select, total=file.metadata.num_rows)


class _RangeFile(io.RawIOBase):
    """An object as a file. Each read is one request, at the start for `first_bytes` at most."""

    def __init__(self, source: RemoteObject, first_bytes: int) -> None:
        self._source, self._first_bytes, self._position = source, first_bytes, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start = self._position
        end = self._source.size if start else min(self._source.size, self._first_bytes)
        size = max(0, min(len(buffer), end - start))
        if size:
            with _explained(self._source.name):
                buffer[:size] = memoryview(self._source.get(range=(start, start + size)).bytes())
        self._position += size
        return size


class _StreamFile(io.RawIOBase):
    """One request for the whole object, from a server that offers no ranges."""

    def __init__(self, source: RemoteObject) -> None:
        self._name, self._position, self._held = source.name, 0, memoryview(b"")
        with _explained(self._name):
            self._chunks = iter(source.get().stream(min_chunk_size=1 << 16))

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        with _explained(self._name):
            held = self._held or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(held))
        buffer[:size], self._held = held[:size], held[size:]
        self._position += size
        return size


def _aws_settings() -> dict[str, Any]:
    """obstore reads only the environment, and boto3 also profiles, single sign-on and roles."""
    session = import_extra("boto3", extra="cloud").Session()
    if session.get_credentials() is None:  # the bucket may be public
        return {"skip_signature": True}
    providers = import_extra("obstore.auth.boto3", extra="cloud")
    return {"credential_provider": providers.Boto3CredentialProvider(session)}


def _web_object(name: str, bucket: Bucket) -> RemoteObject:
    """A signed address allows only GET, so the size comes with the first byte."""
    try:
        meta, has_ranges = bucket.store.get("", options={"range": (0, 1)}).meta, True
    except Exception as error:
        if not re.search(
            "NotPartial|RangeNotSupported|Range request not supported|status: 416", str(error)
        ):
            raise
        meta, has_ranges = bucket.store.get("").meta, False
    return RemoteObject(name, bucket, "", meta["size"], meta["e_tag"], has_ranges)


def _exactly(bucket: Bucket, path: str) -> list[dict[str, Any]]:
    """The object of this very name. One of no bytes may only mark a folder."""
    denied = import_extra("obstore.exceptions", extra="cloud").PermissionDeniedError
    with suppress(FileNotFoundError, *[denied] * bool(_WILDCARD.search(path))):
        if path and not path.endswith("/") and (meta := bucket.store.head(path))["size"]:
            return [meta]
    return []


def _listed(bucket: Bucket, pattern: list[str]) -> list[dict[str, Any]]:
    pattern = list(filter(None, pattern))
    fixed = next((at for at, part in enumerate(pattern) if _WILDCARD.search(part)), len(pattern))
    listed = bucket.objects_under("/".join(pattern[:fixed]))

    def is_wanted(names: list[str]) -> bool:
        """Whether the pattern names this object, or a folder whose listing would take it."""
        for depth in range(len(names), fixed - 1, -1):
            if depth < len(names) and not is_data(names[depth], is_folder=depth + 1 < len(names)):
                return False
            if _matches(names[fixed:depth], pattern[fixed:]):
                is_folder = depth < len(names)
                return depth == fixed or not is_stray(names[:depth], pattern, is_folder=is_folder)
        return False

    def marks_folder(meta: dict[str, Any]) -> bool:  # as consoles and Hadoop do
        name = meta["path"].rpartition("/")[2]
        return not meta["size"] and ("." not in name or "=" in name)

    return [
        each for each in listed if not marks_folder(each) and is_wanted(each["path"].split("/"))
    ]


def _matches(names: list[str], pattern: list[str]) -> bool:
    """As `glob` matches: `**` spans folders, and no wildcard takes a leading dot."""
    if not pattern or not names:
        return not names and set(pattern) <= {"**"}
    if pattern[0] == "**" and _matches(names, pattern[1:]):
        return True
    if names[0].startswith(".") and not pattern[0].startswith("."):
        return False
    rest = pattern if pattern[0] == "**" else pattern[1:]
    return fnmatchcase(names[0], pattern[0]) and _matches(names[1:], rest)


def _version(size: int, etag: str | None) -> tuple[int, str]:
    """Azure puts quotes around an ETag in a header, but not in a listing."""
    return size, (etag or "").removeprefix("W/").strip('"')


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (StreamprError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"cannot read {name}: there is no such object") from None
    except Exception as error:  # obstore and boto3 each have many of their own
        causes = ", ".join(dict.fromkeys(map(str.strip, _SHORT_CAUSE.findall(str(error)))))
        hint = ": set AWS_REGION to the bucket's region" * (
            "redirect" in causes and name[:2] == "s3"
        )
        is_denied = _DENIED.search(f"{type(error).__name__} {causes}")
        problem = "access is denied: check the credentials" if is_denied else "the request failed"
        raise InputError(
            f"cannot read {name}: {problem} ({causes or type(error).__name__}){hint}"
        ) from None
