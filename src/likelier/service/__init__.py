"""Requests to results, shared by every front end.

The defaults, cross-option checks and JSON shapes that combine several library calls are here.
Nothing in this package parses text, reads a file or prints.
"""
