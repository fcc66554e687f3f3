"""Print the options with which `python start.py test` checks what a branch has changed.

Run: python authoring/changes.py BASE. It needs only the standard library, and git.
"""

import re
import subprocess
import sys
from pathlib import Path

_SOURCES = Path(__file__).parent / "lessons"
_OF_ONE_LESSON = r"(?:authoring/lessons/|notebooks/(?:solutions/)?)(\d\d_\w+)\.(?:py|ipynb)"
_ONLY_PROSE = r"README\.md|docs/(?!audit)\w+\.md"  # the audit's page holds tested code


def options_for(files: list[str]) -> list[str]:
    """Name the lessons that changed. Any other change gets no options, so all is checked."""
    numbers = set()
    for file in files:
        if re.fullmatch(_ONLY_PROSE, file):
            continue
        lesson = re.fullmatch(_OF_ONE_LESSON, file)
        if not lesson or not (_SOURCES / f"{lesson[1]}.py").exists():
            return []
        numbers.add(lesson[1][:2])
    return ["--lesson", *sorted(numbers)]


if __name__ == "__main__":
    command = ["git", "diff", "--name-only", "--no-renames", f"{sys.argv[1]}...HEAD"]
    print(*options_for(subprocess.check_output(command, text=True).splitlines()))
