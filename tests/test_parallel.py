"""The analyzer's threads change no result."""

import contextlib
import os
import sqlite3

import pytest
from harness import OUT, run, shared

# Between them, these have most kinds of finding, and several devices.
TRACES = [
    "mlp_eager.json.gz",
    "nonblocking_before.json.gz",
    "smallcopies_before.json.gz",
    "resnet50_workers0.json.gz",
    "gaussian_sync_each.sqlite",
    "two_gpus_copy_bound.sqlite",
]


def loaded(program, trace, path, processors):
    run(program, "load", "-o", path, trace, preexec_fn=lambda: os.sched_setaffinity(0, processors))
    with contextlib.closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


@pytest.mark.parametrize("name", TRACES)
def test_many_processors_give_the_database_of_one_with_no_race(name, tmp_path):
    processors = os.sched_getaffinity(0)
    if len(processors) < 2:
        pytest.skip("this machine has one processor")
    trace = shared(f"traces/{name}")
    alone = loaded(OUT / "ktrace", trace, tmp_path / "alone.db", {min(processors)})
    assert loaded(OUT / "thread/ktrace", trace, tmp_path / "together.db", processors) == alone
