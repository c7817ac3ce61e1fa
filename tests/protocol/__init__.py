"""The checker: it drives the real protocols over every schedule within a bound, and over long random ones."""
