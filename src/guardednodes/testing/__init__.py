"""Find out in a test whether a graph is safe, guarded or not."""

from ._crash import crash_test
from ._lint import Finding, check_graph
from ._purity import assert_pure
from ._report import CrashReport
from ._sandbox import sandbox

__all__ = ["CrashReport", "Finding", "assert_pure", "check_graph", "crash_test", "sandbox"]
