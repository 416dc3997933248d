"""The join of predictions with labels from a second source, for `eval` and the monitor alike."""
