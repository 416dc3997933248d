"""Time streampr beside its peers, in one run, with the answers checked against each other."""
