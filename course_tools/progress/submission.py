"""Mark one student's notebooks for `mha-course mark`.

The work comes as JSON on standard input. The arguments are a file for the rows, as JSON lines,
and one that is written to if a notebook runs out of time.
"""

import faulthandler
import gc
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from course_tools.exercises.catalogue import LESSON_OF, NOTEBOOKS
from course_tools.progress.notebooks import Notebook, read_notebook
from course_tools.progress.status import NOT_REBUILT, Statuses, set_in


def rows_for(
    path: Path, copies: Iterable[Path] = (), lessons: Collection[int] = (), name: str = ""
) -> Iterator[dict[str, str]]:
    """Yield each exercise's row with no status, in case this never ends, and then marked."""
    book = read_notebook(path)
    if book.is_damaged or book.is_worked:
        unread = "unreadable" if ".ipynb" in (name or path.name).lower() else "not a notebook"
        yield {"status": unread if book.is_damaged else "worked edition"}
        return
    found = _lessons_in(book)
    wanted = [lesson for lesson in found if lesson in lessons or not lessons]
    names = [(lesson, name) for lesson in wanted for name in set_in(lesson, [book])]
    if not names:
        yield {"status": "no exercises" if wanted else "not set" if found else "not a lesson"}
    rows = [{"lesson": f"{lesson:02}", "exercise": name} for lesson, name in names]
    yield from rows

    theirs = (copy for copy in map(read_notebook, copies) if not copy.is_worked)
    statuses = Statuses(only=[book, *theirs], why=True)
    for row in rows:
        result = statuses.of(row["exercise"])
        mistake = result.cause if result.status == NOT_REBUILT else result.verdict.mistake
        about = {"mistake": mistake or "", "line": result.verdict.line or ""}
        yield row | about | {"status": result.status, "message": result.verdict.message}


def _lessons_in(book: Notebook) -> list[int]:
    """Go by its headings, and by any lesson of which it defines most of the exercises.

    If that finds none, one exercise is enough.
    """
    titles = re.findall(r"(?m)^# (\d\d) · ", "\n".join(book.prose))
    defined = set(re.findall(r"(?m)^(?:def|class) +(\w+)", "\n".join(book.code)))
    begun = [LESSON_OF[name] for name in defined if name in LESSON_OF]
    mostly = {n for n in begun if begun.count(n) > len(set_in(n, [book])) / 2}
    return sorted((set(map(int, titles)) & NOTEBOOKS.keys()) | mostly or set(begun))


if __name__ == "__main__":
    gc.freeze()  # or each collection of garbage goes through all of torch's modules
    jobs, chosen, seconds = json.load(sys.stdin)
    results, alarm = (Path(name).open("a", buffering=1) for name in sys.argv[1:])  # noqa: SIM115
    for job, (file, saved, others) in enumerate(jobs):
        faulthandler.dump_traceback_later(seconds, exit=True, file=alarm)
        print(json.dumps([job, None]), file=results)
        for each in rows_for(Path(saved), map(Path, others), chosen, file):
            print(json.dumps([job, each]), file=results)
    os._exit(0)  # without waiting for any thread that an answer has started
