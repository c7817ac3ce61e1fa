"""A faithful replay: a visit that skips or replays leaves the run as one that acted would have, but for the effect.

LangGraph gives a task's answers, `@task` calls and subgraphs out by position, and lets code write to the state beside
its return value. `trace.py` follows each visit through its `task.py`, and keeps the `positions.py` that it used.
`faithful.py` decides what is stored with a result and given back, with `changes.py` and `once.py`.
"""
