"""Files, pipes and frames to checked batches."""

from streampr.sources.lenient import BlockParser, Rejected
from streampr.sources.options import Columns, ReadingOptions, ReadOptions
from streampr.sources.parts import Source
from streampr.sources.paths import list_files
from streampr.sources.reader import Reader
from streampr.values.batch import Batch

__all__ = [
    "Batch",
    "BlockParser",
    "Columns",
    "ReadOptions",
    "Reader",
    "ReadingOptions",
    "Rejected",
    "Source",
    "list_files",
]
