"""The rules, with no I/O and no LangGraph: keys, entry states and the protocols."""
