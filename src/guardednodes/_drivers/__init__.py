"""The loops that carry out what a protocol asks for: one sync, one async."""
