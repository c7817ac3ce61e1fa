"""Everything that is known about LangGraph, through its public API."""
