import contextlib
import functools

import pytest
from support import ROOT, new_ledger_on
from versions import RELEASES, Version, Worker, released_source


@pytest.fixture(scope="session")
def interpreter(tmp_path_factory):
    """Gives that of a release, or of "today"."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def interpreter(name):
            source = ROOT / "src" if name == "today" else released_source(name, tmp_path_factory.mktemp(name))
            return stack.enter_context(contextlib.closing(Version(source)))

        yield interpreter


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    """The place for a ledger, which whoever comes first creates."""
    return new_ledger_on(request.param, request, tmp_path)


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def released(release, interpreter, tmp_path, where):
    return Worker(interpreter(release), tmp_path, where)


@pytest.fixture
def today(interpreter, tmp_path, where):
    return Worker(interpreter("today"), tmp_path, where)


@pytest.fixture
def upgraded(released, today):
    """Today's worker. Before its first job the ledger is migrated, and must then have all that it had."""

    @functools.cache
    def migrated():
        before = released.survey()
        assert today.command("migrate")[0] == 0
        assert today.survey() == before
        return today

    class Upgraded:
        def __getattr__(self, job):
            return lambda *args, **kwargs: getattr(migrated(), job)(*args, **kwargs)

    return Upgraded()


@pytest.fixture
def final_journal(today, far):
    """Gives the far end's journal, once nothing is open in the ledger."""

    def final_journal():
        survey = today.survey()
        assert survey["entries"] and survey["open"] == []
        return " ".join(far.effects)

    return final_journal
