import os
import tempfile

import pytest
import torch
from hypothesis import settings
from nbformat.v4 import new_code_cell

from authoring.editions import LESSONS
from authoring.explorers import CELL
from course_utils._sources import MODELS
from course_utils.models import load_model

os.environ["MHA_COURSE_STRICT"] = "1"  # inherited by the kernels that nbval starts
CACHE = tempfile.TemporaryDirectory()  # every run starts with no saved results
os.environ["MHA_COURSE_CACHE"] = CACHE.name
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # on Linux, torch then fills large tensors faster
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
    threads = max(1, (os.cpu_count() or 1) // int(workers))
    os.environ["OMP_NUM_THREADS"] = str(threads)
    torch.set_num_threads(threads)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    last_cells = {item.path: item for item in items if item.path.parent.name == "solutions"}
    for last in last_cells.values():
        sweep = type(last).from_parent(
            last.parent,
            name="explorers",
            cell_num=last.cell_num + 1,
            cell=new_code_cell(CELL),
            options=last.options,
        )
        items.insert(items.index(last) + 1, sweep)
    for item in items:
        if item.path.suffix == ".ipynb" and int(item.path.name[:2]) >= 7:
            item.add_marker("download")
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    # The slow groups go first, so that both workers end together. Lesson 09 comes before the
    # test that shares its sweep, so that the lesson really runs one.
    items.sort(key=lambda item: (rank_of(group_of(item)), item.path.suffix != ".ipynb"))


def group_of(item):
    """A group runs in order, on one worker, and so shares that worker's saved sweeps."""
    if item.get_closest_marker("after_lesson_09") or item.path.name.startswith("09_"):
        return "sweep"
    if item.path.parent.name == "browser":
        return "browser"
    return f"{item.path.parent.name}-{item.path.stem}"


def rank_of(group):
    slow = ["sweep", "browser", "10_", "08_", "02_", "test_models", "test_ablation", "07_"]
    return next((rank for rank, part in enumerate(slow) if part in group), len(slow))


def pytest_ignore_collect(collection_path):
    """Only the lessons are tested, and not a learner's other notebooks."""
    if collection_path.suffix == ".ipynb":
        return collection_path.stem not in {lesson.stem for lesson in LESSONS} or None
    return None


@pytest.fixture(scope="module")
def gpt2():
    return load_model("gpt2")


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return load_model(name)


@pytest.fixture(scope="module")
def oracle(name):
    """The same model in transformers, which shares no code with the course."""
    import transformers  # slow to import, and the quick tests do without it

    repository, revision = MODELS[name]
    return transformers.AutoModelForCausalLM.from_pretrained(
        repository, revision=revision, attn_implementation="eager", dtype=torch.float32
    ).requires_grad_(False)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MHA_COURSE_CACHE", str(tmp_path / "saved é"))
    return tmp_path / "saved é"
