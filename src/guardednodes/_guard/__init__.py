"""A guard: its arguments, checked, and the visits that they make of a state."""
