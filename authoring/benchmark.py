"""The comparisons in docs/performance.md. Run: python -m authoring.benchmark [names]"""

import argparse
import contextlib
import io
import itertools
import os
import platform
import random
import re
import statistics
import tempfile
import time
import tracemalloc
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention

from authoring.busy import one_core_taken, times_in_a_kernel
from authoring.editions import LESSONS, ROOT, edition, tagged
from authoring.explorers import redraw_times
from authoring.marking import Answer, answers_in
from course_utils import cli, core
from course_utils._sources import MODELS
from course_utils.core import attention, grouped_attention, repeat_kv, tiled_attention
from course_utils.exercises import grade
from course_utils.experiments import ablation_sweep, time_each
from course_utils.models import SAMPLE_FILE, load_model, read_text, standard_passage

THREADS = torch.get_num_threads()


def report(title: str, times: dict[str, float]) -> None:
    """Print each way's time, against that of the course's own, which comes first."""
    ours = next(iter(times.values()))
    print(f"\n{title}")
    for name, taken in times.items():
        print(f"  {name:<24}{taken:10.1f} ms  {taken / ours:5.2f}x", flush=True)


def both(name: str) -> tuple[Any, Any]:
    repository, revision = MODELS[name]
    return load_model(name), transformers.AutoModelForCausalLM.from_pretrained(
        repository, revision=revision, dtype=torch.float32
    )


def decode() -> None:
    q, k, v = torch.randn(1, 32, 1, 128), *torch.randn(2, 1, 8, 16384, 128)
    ways = {
        "grouped_attention": lambda: grouped_attention(q, k, v)[0],
        "torch enable_gqa": lambda: scaled_dot_product_attention(q, k, v, enable_gqa=True),
        "copying the KV heads": lambda: attention(q, repeat_kv(k, 32), repeat_kv(v, 32))[0],
    }
    for way in ways.values():
        torch.testing.assert_close(way(), grouped_attention(q, k, v)[0])
    title = "One decode step: 32 query heads, 8 KV heads, width 128, 16,384 keys"
    report(title, time_each(ways, 21, THREADS))


def generation() -> None:
    for name in MODELS:
        for n_prompt in (8, 512):
            _generation(name, n_prompt, 64)


def _generation(name: str, n_prompt: int, n_new: int) -> None:
    ours, theirs = both(name)
    prompt = ours.encode("The hungry cat under the table waited. " * n_prompt)[:n_prompt]
    ways = {
        "Model.generate": lambda: ours.generate(prompt, n_new),
        "transformers generate": lambda: theirs.generate(
            prompt[None], max_new_tokens=n_new, do_sample=False
        )[0],
    }
    torch.testing.assert_close(*(way() for way in ways.values()))
    matrices = [weight for weight in ours.fingerprint() if weight.ndim == 2]
    if n_prompt < n_new:  # a step reads each weight once, so this is the least it could take
        ways["only reading the weights"] = lambda: [w.sum() for w in matrices * n_new]
    title = f"{name}, greedy and cached: {n_prompt} tokens in, {n_new} out"
    report(title, time_each(ways, 5, THREADS))


def sweep() -> None:
    """Time three sweeps with nothing saved, each on four heads of every block."""
    ours, theirs = both("gpt2")
    tokens = ours.encode(standard_passage()[0])[:512]

    def hooked(block: int, head: int) -> float:
        def zero(_: object, inputs: tuple) -> None:
            inputs[0][..., 64 * head : 64 * (head + 1)] = 0

        w_o = theirs.transformer.h[block].attn.c_proj
        with w_o.register_forward_pre_hook(zero), torch.inference_mode():
            return theirs(tokens[None], labels=tokens[None], use_cache=False).loss.exp().item()

    ways = {
        "ablation_sweep": lambda heads: ablation_sweep(ours, tokens, heads),
        "transformers hook loop": lambda heads: {head: hooked(*head) for head in heads},
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    hooked(0, 0)  # the first pass reads the weights from disk
    with tempfile.TemporaryDirectory() as os.environ["MHA_COURSE_CACHE"]:
        for run in range(3):
            heads, results = [(b, h) for b in range(12) for h in range(run, 12, 3)], []
            for name, way in ways.items():
                start = time.perf_counter()
                results.append(way(heads))
                times[name].append(1000 * (time.perf_counter() - start))
            torch.testing.assert_close(*results, rtol=1e-4, atol=0)
    del os.environ["MHA_COURSE_CACHE"]
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    report("Zeroing 48 heads of GPT-2 in turn, on 512 tokens", medians)
    print("  run by run:", *(f"{theirs / ours:.2f}x" for ours, theirs in zip(*times.values())))


def tiles() -> None:
    q, k, v = torch.randn(3, 1, 2, 8192, 64)
    ways = {
        "tiled_attention": lambda: tiled_attention(q, k, v),
        "plain attention": lambda: attention(q, k, v)[0],
        "torch's fused kernel": lambda: scaled_dot_product_attention(q, k, v, is_causal=True),
    }
    for way in ways.values():
        torch.testing.assert_close(way(), tiled_attention(q, k, v))
    report("Causal attention: 2 heads of 64, 8,192 tokens", time_each(ways, 5, THREADS))
    for name, way in ways.items():
        print(f"  {name:<24}{_extra_bytes(way) / 1e6:10.1f} MB at most, beyond its inputs")


def _extra_bytes(work: Callable) -> int:
    """The most that torch has allocated at once."""
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = profile.profiler.kineto_results.events()
    changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
    return max(itertools.accumulate(change for _, change in changes))


def reading() -> None:
    """Time `read_text` on Windows-1252, from a long novel up to ten times that."""
    page = ("é" + SAMPLE_FILE.read_text("utf-8")).replace("\n", "\r\n").encode("cp1252")
    with tempfile.TemporaryDirectory() as folder:
        paths = {f"{mb} MB": Path(folder) / f"{mb}.txt" for mb in (3, 30)}
        for path in paths.values():
            path.write_bytes(page * (int(path.stem) * 10**6 // len(page)))
        ways: dict = {name: lambda path=path: read_text(path) for name, path in paths.items()}
        report("read_text", time_each(ways))
        for name, way in ways.items():
            tracemalloc.start()
            way()
            print(f"  {name:<24}{tracemalloc.get_traced_memory()[1] / 1e6:10.1f} MB at most")
            tracemalloc.stop()


def marking() -> None:
    """Every labelled answer in the tests, marked once after the cases have been made."""
    for name in core.__all__:
        grade(name, getattr(core, name))
    answers = _labelled_answers()
    print("\nOne check")
    for kind, is_right in {"right": True, "wrong": False}.items():
        taken = sorted(_milliseconds(a.verdict) for a in answers if a.is_right == is_right)
        print(
            f"  {len(taken)} {kind} answers: median {statistics.median(taken):.0f} ms, "
            f"slowest {taken[-1]:.0f} ms, {sum(t > 1000 for t in taken)} over a second"
        )


def homework() -> None:
    """A class's zip, with four lessons each, and labelled answers drawn at random."""
    answers, dice = _labelled_answers(), random.Random(0)
    usual_imports = "import math\nimport numpy as np\nimport torch.nn.functional as F\n"
    for chosen in ([1, 3, 5, 6], [12, 13, 14, 15]):
        with tempfile.TemporaryDirectory() as folder:
            with zipfile.ZipFile(download := f"{folder}/class.zip", "w") as archive:
                for student, number in itertools.product(range(60), chosen):
                    book = edition(LESSONS[number], worked=False)
                    for cell in tagged(book.cells, "exercise"):
                        exercise = re.findall(r"\w+", cell.source)[1]
                        if tries := [a.code for a in answers if a.exercise == exercise]:
                            cell.source = usual_imports + dice.choice(tries)
                    archive.writestr(f"{student}/{number}.ipynb", nbformat.writes(book))
            outputs = [f"--{kind}={folder}/{kind}" for kind in ("csv", "grades", "feedback")]
            with contextlib.redirect_stdout(io.StringIO()):
                taken = _milliseconds(partial(cli.main, ["mark", download, *outputs]))
            marks = Path(folder, "csv").read_text("utf-8")
        counts = {status: marks.count(f",{status},") for status in ("correct", "wrong")}
        print(f"\nSixty students' lessons {chosen} took {taken / 1000:.0f} s: {counts}")


def _labelled_answers() -> list[Answer]:
    return [a for file in sorted(ROOT.glob("tests/answers/*.txt")) for a in answers_in(file)]


def redraw() -> None:
    """Every explorer of every lesson, timed in its own kernel from a move to a new picture."""
    print("\nEach explorer's median redraw: in place, and with a new figure")
    pairs = []
    for lesson in LESSONS:
        in_place, anew = redraw_times(lesson)
        for name in in_place:
            pairs.append((in_place[name], anew[name]))
            print(f"  {lesson.name[:2]} {name:<21}{pairs[-1][0]:10} ms {pairs[-1][1]:6} ms")
    medians = map(statistics.median, zip(*pairs))
    report("The median explorer", dict(zip(["in place", "a new figure"], medians)))


def busy() -> None:
    """What a short spin gains on a busy machine, and costs on an idle one."""
    ways = {"the course's spinning": {}, "the usual spinning": {"GOMP_SPINCOUNT": "300000"}}
    for state in ("idle", "busy"):
        with one_core_taken() if state == "busy" else contextlib.nullcontext():
            times = [times_in_a_kernel(settings) for settings in ways.values()]
        for job in times[0]:
            report(f"{job}, {state}", {way: each[job] for way, each in zip(ways, times)})


def _milliseconds(work: Callable) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    every = {
        each.__name__: each
        for each in (decode, generation, sweep, tiles, reading, marking, homework, redraw, busy)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(every)}")
    names = parser.parse_args().names or list(every)
    if unknown := set(names) - set(every):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(every)}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    print(
        f"{platform.system()} {platform.machine()}, {THREADS} threads, "
        f"torch {torch.__version__}, transformers {transformers.__version__}"
    )
    for name in names:
        every[name]()


if __name__ == "__main__":
    main()
