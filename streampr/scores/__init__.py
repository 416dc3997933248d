"""The stores that hold scores in order: sorted runs, spilling under a budget, and a coarse grid."""
