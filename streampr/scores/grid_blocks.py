"""The former home of `GridBlock`."""

from streampr.scores.grid import GridBlock as GridBlock
