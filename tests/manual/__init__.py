"""The manual: running its code, and making its reference and its pictures."""
