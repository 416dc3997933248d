"""Read a source into plain lists, and shrink the chunks so that small files cross many."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from streampr.common.errors import InputError
from streampr.sources import Columns, Reader, ReadingOptions
from streampr.sources.blocks import SIZES


def _read(source, **settings):
    columns = {key: settings.pop(key) for key in vars(Columns()) if key in settings}
    reader = Reader(source, Columns(**columns), ReadingOptions(**settings))
    batches = list(reader)

    def joined(column):
        parts = [column(batch) for batch in batches]
        return [value for part in parts if part is not None for value in part]

    models = {name: joined(lambda b, name=name: b.scores[name]) for name in batches[0].scores}
    return SimpleNamespace(
        reader=reader,
        positive=joined(lambda batch: batch.positive),
        classes=joined(lambda batch: batch.class_codes),
        models=models,
        scores=next(iter(models.values()), None),
        weights=joined(lambda batch: batch.weights),
        times=joined(lambda batch: batch.times),
        ids=joined(lambda batch: batch.ids),
        by=joined(lambda batch: batch.by.rows() if reader.columns.by else None),
        groups=joined(lambda batch: batch.groups),
        counts=joined(lambda batch: batch.counts),
        batches=batches,
        ignored=sum(batch.ignored for batch in batches),
        dropped=sum(batch.dropped for batch in batches),
    )


@pytest.fixture(scope="session")
def read():
    """`read(source, **columns_and_options)` gives every batch, joined."""
    return _read


@pytest.fixture(scope="session")
def refusal():
    """`refusal(source, **columns_and_options)` gives the message of the error."""

    def refused(source, **settings):
        with pytest.raises(InputError) as caught:
            _read(source, **settings)
        return str(caught.value)

    return refused


@pytest.fixture(scope="session")
def file(tmp_path_factory):
    """`file(content, name)` writes text or bytes to a new file."""

    def write(content, name="data.csv"):
        path = tmp_path_factory.mktemp("file") / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def chunks_of():
    """`with chunks_of(7):` reads 7 bytes, or rows, at a time."""

    @contextmanager
    def shrunk(size):
        with patch.multiple(SIZES, block_bytes=size, chunk_rows=size):
            yield

    return shrunk
