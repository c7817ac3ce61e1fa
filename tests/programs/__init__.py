"""A search of the boundary with LangGraph: small real programs, run through faults, and compared with a plain run."""
