"""Guarded tools."""
