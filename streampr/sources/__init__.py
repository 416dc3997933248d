"""Files, addresses, pipes and tables as checked batches."""

from streampr.sources.options import Columns, ReadingOptions
from streampr.sources.parts import Source
from streampr.sources.reader import Reader
from streampr.values.batch import Batch

__all__ = ["Batch", "Columns", "Reader", "ReadingOptions", "Source"]
