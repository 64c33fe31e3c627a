#!/usr/bin/env python3
"""Repeats a PyTorch trace or an Nsight Systems export in time, until it has enough events.

Each copy starts where the last one ended and has ids of its own. All else stays as the profiler
wrote it, so the result has the real trace's jitter and costs as much to parse.
"""

import argparse
import gzip
import json
import math
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

# What moves from copy to copy in an event's text. A time keeps its fraction.
MOVING = re.compile(r'("(?:ts|id|correlation|External id)": *|"ProfilerStep#)(\d+)')

# The tables of an export that hold timed records. The first three are its events.
EVENT_TABLES = tuple(f"CUPTI_ACTIVITY_KIND_{kind}" for kind in ("RUNTIME", "KERNEL", "MEMCPY"))
TIMED_TABLES = (*EVENT_TABLES, "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION")


def split_events(text: str) -> tuple[str, list[str], str]:
    """The text before the events, that of each with the space before it, and the text after."""
    decoder = json.JSONDecoder()
    space = re.compile(r"\s*")
    at = first = text.index("[", text.index('"traceEvents"')) + 1
    events = []
    while True:
        start = space.match(text, at).end()  # type: ignore[union-attr]
        _, end = decoder.raw_decode(text, start)
        events.append(text[at:end])
        at = space.match(text, end).end() + 1  # type: ignore[union-attr]
        if text[at - 1] == "]":
            return text[:first], events, text[end:]


def repeat_json(source: Path, target: Path, wanted: int) -> None:
    head, events, tail = split_events(gzip.decompress(source.read_bytes()).decode())
    parsed = [json.loads(event) for event in events]
    # Names of threads, and the marks of where profiling began and ended, stand once.
    recurs = [each["ph"] in "Xsf" and each.get("cat") != "Trace" for each in parsed]
    timed = [each for each, keep in zip(parsed, recurs, strict=True) if keep]
    span_us = max(each["ts"] + each.get("dur", 0) for each in timed) - min(e["ts"] for e in timed)

    pieces = MOVING.split(",".join(e for e, keep in zip(events, recurs, strict=True) if keep))
    keys, numbers = pieces[1::3], [int(digits) for digits in pieces[2::3]]
    steps = [n for key, n in zip(keys, numbers, strict=True) if "ProfilerStep" in key]
    id_stride = 1 + max(n for key, n in zip(keys, numbers, strict=True) if '"ts"' not in key)
    step_stride = max(steps) - min(steps) + 1 if steps else 0
    strides = [
        math.ceil(span_us) if '"ts"' in key else step_stride if "ProfilerStep" in key else id_stride
        for key in keys
    ]
    with target.open("w") as out:
        out.write(head + ",".join(events))
        for copy in range(1, math.ceil(wanted / len(timed))):
            pieces[2::3] = [str(n + copy * by) for n, by in zip(numbers, strides, strict=True)]
            out.write("," + "".join(pieces))
        out.write(tail)


def repeat_sqlite(source: Path, target: Path, wanted: int) -> None:
    shutil.copyfile(source, target)
    with closing(sqlite3.connect(target)) as db, db:
        everything = " UNION ALL ".join(
            f"SELECT start, end, correlationId FROM {table}" for table in EVENT_TABLES
        )
        count, span_ns, id_stride = db.execute(
            f"SELECT count(*), max(end) - min(start) + 1, max(correlationId) FROM ({everything})"
        ).fetchone()
        strides = {"start": span_ns, "end": span_ns, "correlationId": id_stride}
        for table in TIMED_TABLES:
            (last,) = db.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            columns = ", ".join(
                f"{name} + :copy * {strides[name]}" if name in strides else name
                for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])
            )
            db.executemany(
                f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE rowid <= {last}",
                [{"copy": copy} for copy in range(1, math.ceil(wanted / count))],
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a .json.gz or .sqlite file")
    parser.add_argument("target", type=Path)
    parser.add_argument("events", type=int)
    arguments = parser.parse_args()
    repeat = repeat_sqlite if arguments.source.suffix == ".sqlite" else repeat_json
    repeat(arguments.source, arguments.target, arguments.events)


if __name__ == "__main__":
    main()
