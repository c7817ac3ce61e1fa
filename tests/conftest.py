import os

# No test reaches out, whatever the shell has set.
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", AWS_EC2_METADATA_DISABLED="true")
os.environ.pop("GUARDEDNODES_LEDGER", None)
