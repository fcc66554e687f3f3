"""ruff and mypy, as tests, so that they share the workers and the report."""

import json
import subprocess
import sys

import pytest

from authoring.editions import ROOT
from course_tools.workshop.start import work_in_the_checkout

pytestmark = pytest.mark.style


def run(*command):
    done = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, capture_output=True)
    if done.returncode:
        pytest.fail((done.stdout + done.stderr).decode(errors="replace"), pytrace=False)


@pytest.mark.docs
@pytest.mark.parametrize("command", ["check", "format --check"])
def test_ruff(command):
    theirs = [*work_in_the_checkout(), ".venv", "my-course"]  # not held to the course's style
    run(
        "ruff",
        *command.split(),
        "--config",
        f"exclude={json.dumps(theirs, ensure_ascii=False)}",
    )


def test_mypy():
    run("mypy")
