"""The figures that a set of scores gives, and the snapshot that is asked for them."""
