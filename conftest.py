"""What every run of pytest needs here, whether it is given tests, notebooks or nothing."""

import os
import tempfile
from pathlib import Path

import psutil
import pytest

pytest_plugins = ["course_tools.notebook_checks", "tests.notebook_plugin", "tests.scheduling"]

BYTES_FOR_A_WORKER = 3.5e9  # the largest lesson, beside the models that the tests keep
CORES = (
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)

CACHE = tempfile.TemporaryDirectory()  # every run starts with no saved results
os.environ["MHA_COURSE_CACHE"] = CACHE.name
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # on Linux, torch then fills large tensors faster
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):  # torch has not been imported yet
    os.environ["OMP_NUM_THREADS"] = str(max(1, CORES // int(workers)))


def pytest_xdist_auto_num_workers(config: pytest.Config) -> int:
    """Start a worker for each core, if memory allows. One file runs in pytest's own process."""
    files = {Path(argument.partition("::")[0]) for argument in config.args}
    if len(files) == 1 and files.pop().is_file():
        return 0
    return max(1, min(CORES, int(psutil.virtual_memory().total / BYTES_FOR_A_WORKER)))
