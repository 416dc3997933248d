"""Paired tests of the differences between models."""
