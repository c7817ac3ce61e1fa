import contextlib

import pytest
from support import ROOT, new_ledger_on
from versions import Version, Worker, released_source


@pytest.fixture(scope="session")
def interpreters(tmp_path_factory):
    source = released_source(tmp_path_factory.mktemp("released"))
    with contextlib.closing(Version(source)) as released, contextlib.closing(Version(ROOT / "src")) as today:
        yield {"released": released, "today": today}


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    """The place for a ledger, which whoever comes first creates."""
    return new_ledger_on(request.param, request, tmp_path)


@pytest.fixture
def released(interpreters, tmp_path, where):
    return Worker(interpreters["released"], tmp_path, where)


@pytest.fixture
def today(interpreters, tmp_path, where):
    return Worker(interpreters["today"], tmp_path, where)


@pytest.fixture(params=["released_then_today", "today_then_released"])
def first(request, released, today):
    """The version that leaves the work."""
    return released if request.param == "released_then_today" else today


@pytest.fixture
def second(first, released, today):
    """The version that carries it on."""
    return today if first is released else released


@pytest.fixture
def final_journal(released, today, far):
    """Gives the far end's journal, once both versions read the ledger alike and find nothing open in it."""

    def final_journal():
        survey = released.survey()
        assert survey["entries"] and survey["open"] == []
        assert today.survey() == survey
        return " ".join(far.effects)

    return final_journal
