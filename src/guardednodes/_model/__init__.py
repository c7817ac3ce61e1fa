"""What is stored, and the rules for how it may change. No I/O, and no LangGraph."""
