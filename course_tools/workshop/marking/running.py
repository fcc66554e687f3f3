"""Mark one student's files in a process of their own, and start another if that one dies."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from course_tools.workshop.marking.download import Handed

Row = dict[str, str]
_SECONDS_TO_START = 300  # the worker times each notebook itself, and this is a last resort


def rows_of(files: list[Handed], lessons: list[int], seconds: float) -> list[list[Row]]:
    """Give each file's rows."""
    readable = [file for file in files if file.path]
    jobs = [
        [file.name, str(file.path), [str(o.path) for o in readable if o.is_a_copy_of(file)]]
        for file in readable
    ]
    done: list[list[Row]] = []
    while len(done) < len(jobs):
        done += _run(jobs[len(done) :], lessons, seconds)
    marked = iter(done)
    return [
        next(marked) if file.path else [dict(zip(["status", "mistake"], file.problem))]
        for file in files
    ]


def _run(jobs: list[list], lessons: list[int], seconds: float) -> list[list[Row]]:
    """Give the rows of each job that the worker began, which is at least the first."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        results, alarm, desk = (Path(scratch) / name for name in ("marks", "alarm", "desk"))
        results.touch()
        alarm.touch()
        desk.mkdir()
        try:
            subprocess.run(
                [sys.executable, "-m", "course_tools.progress.submission", results, alarm],
                input=json.dumps([jobs, lessons, seconds]).encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=desk,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                timeout=_SECONDS_TO_START + seconds * len(jobs),
            )
        except subprocess.TimeoutExpired:
            alarm.write_text("late")
        unfinished = {"status": "timed out" if alarm.stat().st_size else "crashed"}
        begun: dict[int, dict[str | None, Row]] = {0: {}}  # {job: {exercise: its latest row}}
        for job, row in map(json.loads, results.read_text("ascii").split("\n")[:-1]):
            begun.setdefault(job, {}).update({row.get("exercise"): row} if row else {})
    return [[unfinished | row for row in rows.values() or [Row()]] for rows in begun.values()]
