"""Approximate inference backends, one in each module."""
