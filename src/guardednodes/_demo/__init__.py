"""The worked examples, on the public API."""
