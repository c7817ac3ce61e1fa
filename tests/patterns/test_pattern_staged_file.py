from datetime import timedelta
from pathlib import Path

import pytest
from patterns.harness import assert_all_safe, example, ledger_in, lose_next_reply

from guardednodes import RolledBack
from guardednodes.testing import crash_test

EXPORT = {"export_id": "E-1", "filename": "prices.csv", "text": "lamp,500\n"}
OLD = {"staging": [], "public": [("prices.csv", "old\n")]}
NEW = {"staging": [], "public": [("prices.csv", "lamp,500\n")]}


def prepare(folder):
    (folder / "staging").mkdir()
    (folder / "public").mkdir()
    (folder / "public" / "prices.csv").write_text("old\n")


def files(folder):
    return {
        "staging": [path.read_text() for path in (folder / "staging").iterdir()],
        "public": [(path.name, path.read_text()) for path in (folder / "public").iterdir()],
    }


def build(folder, checkpointer=None):
    return example("staged_file").build(folder / "staging", folder / "public", ledger_in(folder), checkpointer)


@pytest.fixture
def folder(tmp_path):
    prepare(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("text", "raises"), [(EXPORT["text"], ()), ("", RolledBack)], ids=["promoted", "discarded"])
@pytest.mark.slow
def test_no_fault_loses_a_file_or_leaves_a_stage(text, raises):
    local = {"reset": prepare, "lands_after": timedelta(0)}
    assert_all_safe(crash_test(build, {**EXPORT, "text": text}, observe=files, raises=raises, **local))


def test_readers_see_the_old_file_until_the_commit(folder, checkpointer, thread_config):
    graph = build(folder, checkpointer)
    graph.invoke(EXPORT, thread_config, interrupt_before=["check"])
    assert files(folder) == {**OLD, "staging": ["lamp,500\n"]}
    graph.invoke(None, thread_config)
    assert files(folder) == NEW


def test_an_empty_export_is_discarded_and_a_corrected_one_is_promoted(folder):
    graph = build(folder)
    with pytest.raises(RolledBack, match="would be empty"):
        graph.invoke({**EXPORT, "text": ""})
    assert files(folder) == OLD
    graph.invoke(EXPORT)
    assert files(folder) == NEW


def test_a_promote_whose_outcome_was_lost_is_finished(folder, monkeypatch):
    graph = build(folder)
    lose_next_reply(monkeypatch, Path, "replace")
    with pytest.raises(ConnectionError):
        graph.invoke(EXPORT)
    graph.invoke(EXPORT)
    assert files(folder) == NEW


def test_a_late_redelivery_does_not_overwrite_a_newer_export(folder):
    graph = build(folder)
    stale = {**EXPORT, "export_id": "E-0", "text": "lamp,400\n"}
    for export in (stale, EXPORT, stale):
        graph.invoke(export)
    assert files(folder) == NEW


def test_a_stage_that_was_removed_is_not_taken_for_one_that_was_promoted(folder, checkpointer, thread_config):
    graph = build(folder, checkpointer)
    graph.invoke(EXPORT, thread_config, interrupt_before=["check"])
    (stage,) = (folder / "staging").iterdir()
    stage.unlink()
    with pytest.raises(FileNotFoundError):
        graph.invoke(None, thread_config)
    assert files(folder) == OLD


def test_a_late_copy_of_the_write_that_dies_does_not_empty_the_stage(folder, checkpointer, thread_config):
    pattern, opened = example("staged_file"), []
    pattern.open = lambda *args: opened.append(args) or open(*args)  # noqa: SIM115
    graph = pattern.build(folder / "staging", folder / "public", ledger_in(folder), checkpointer)
    graph.invoke(EXPORT, thread_config, interrupt_before=["check"])
    open(*opened[0]).close()  # as far as a frozen worker gets
    graph.invoke(None, thread_config)
    assert files(folder) == NEW


@pytest.mark.parametrize("filename", ["north/prices.csv", "..", ""])
def test_a_filename_that_would_not_be_published_as_given_is_discarded(folder, filename):
    with pytest.raises(RolledBack, match="not a plain filename"):
        build(folder).invoke({**EXPORT, "filename": filename})
    assert files(folder) == OLD
