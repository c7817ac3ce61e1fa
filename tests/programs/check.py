"""Running one program, in a folder and on a ledger of its own."""

import tempfile
import warnings
from pathlib import Path

from guardednodes import SQLiteLedger

from .chats import ChatPlay
from .mistakes import MistakenPlay
from .play import Difference, Play
from .spec import Chat

_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


def check(program):
    """Raises `Difference` unless the guarded program ends as the reference does. Gives a count of what happened."""
    with (
        tempfile.TemporaryDirectory(dir=_IN_MEMORY, ignore_cleanup_errors=True) as folder,
        SQLiteLedger(Path(folder, "effects.db")) as ledger,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        kind = ChatPlay if isinstance(program, Chat) else MistakenPlay if program.mistake else Play
        play = kind(program, Path(folder), ledger)
        try:
            play.all()
        except Difference as difference:
            difference.add_note("\n".join(play.story))
            raise
        finally:
            getattr(play.saver, "close", int)()
    return play.counts
