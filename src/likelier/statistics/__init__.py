"""Coded rows to counts."""
