"""The rules that raise alerts, and their delivery."""
