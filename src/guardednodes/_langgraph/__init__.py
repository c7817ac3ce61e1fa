"""All that knows LangGraph or LangChain, through their public APIs."""
