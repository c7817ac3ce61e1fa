"""Plans: steps that are all done, or all undone."""
