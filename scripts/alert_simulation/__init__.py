"""Measure the false alarms and the delays of the monitor's alerts, on simulated traffic."""
