"""Algorithms on directed acyclic graphs whose nodes are integer indices."""
