import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from course_utils.experiments._saved_results import SavedResults


@pytest.mark.parametrize(
    "damage",
    [lambda t: t[:40], lambda t: "[]", lambda t: t.replace("1.5", "2.5"), lambda t: "\xff"],
)
def test_a_damaged_file_holds_nothing_and_is_replaced(cache, damage):
    saved = SavedResults("test", [torch.ones(2)])
    saved.add("a", 1.5)
    (file,) = cache.glob("*.json")
    file.write_text(damage(file.read_text()), encoding="latin-1")
    assert saved.load(pytest.fail) == {}
    saved.add("b", 3.0)
    assert (saved.load(pytest.fail), list(cache.glob("*.json"))) == ({"b": 3.0}, [file])


def test_a_format_1_file_still_opens(cache):
    cache.mkdir()
    (cache / "test-e0a1b44bacac36e0b8da0330354f4bb7.json").write_text(
        '{"format": 1'
        ', "key": "e0a1b44bacac36e0b8da0330354f4bb72f1c862603274cb652c2c2612c0afea9"'
        ', "results": {"0.1": 1.5}'
        ', "check": "54a9824d05ea388024767f9c380b657525b8e1fd6cbee5922bdbc65dd758a866"}'
    )
    assert SavedResults("test", [torch.ones(2)]).load(lambda names: {"0.1": 1.5}) == {
        "0.1": 1.5
    }


def test_two_sweeps_at_once_lose_nothing(cache):
    def sweep(prefix):
        saved = SavedResults("test", [torch.ones(2)])
        for n in range(40):
            saved.add(f"{prefix}{n}", n)

    with ThreadPoolExecutor() as pool:
        list(pool.map(sweep, "ab"))
    assert len(SavedResults("test", [torch.ones(2)]).load(pytest.fail)) == 80


def without_the_mark(cache, results):
    saved = SavedResults("test", [torch.ones(2)])
    for name, value in results.items():
        saved.add(name, value)
    (file,) = cache.glob("*.json")
    unmarked = json.loads(file.read_text())
    del unmarked["exact"]
    file.write_text(json.dumps(unmarked))
    return saved, file


TRUE = dict(zip("abcde", [10.0, 20.0, 30.0, 40.0, 50.0]))


def compute(names):
    return {name: TRUE[name] for name in names}


def test_a_file_that_is_not_marked_as_exact_is_tested_once_and_served_whole(cache):
    saved, _ = without_the_mark(cache, TRUE)
    assert saved.load(compute) == saved.load(pytest.fail) == TRUE


@pytest.mark.parametrize("inexact", ["abcde", "a", "e", "bcd"])
def test_an_inexact_file_is_kept_and_never_served(cache, inexact):
    saved, file = without_the_mark(cache, TRUE | {n: 1.001 * TRUE[n] for n in inexact})
    theirs = file.read_bytes()
    assert saved.load(compute) == {}
    saved.add("a", 10.0)
    assert saved.load(pytest.fail) == {"a": 10.0}
    assert file.with_suffix(".inexact").read_bytes() == theirs


def test_adding_a_result_does_not_vouch_for_the_others(cache):
    saved, _ = without_the_mark(cache, {"a": 11.0})
    saved.add("b", 20.0)
    assert saved.load(compute) == {}
