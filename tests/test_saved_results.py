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
    assert saved.load() == {}
    saved.add("b", 3.0)
    assert (saved.load(), list(cache.glob("*.json"))) == ({"b": 3.0}, [file])


def test_a_format_1_file_still_opens(cache):
    cache.mkdir()
    (cache / "test-e0a1b44bacac36e0b8da0330354f4bb7.json").write_text(
        '{"format": 1'
        ', "key": "e0a1b44bacac36e0b8da0330354f4bb72f1c862603274cb652c2c2612c0afea9"'
        ', "results": {"0.1": 1.5}'
        ', "check": "54a9824d05ea388024767f9c380b657525b8e1fd6cbee5922bdbc65dd758a866"}'
    )
    assert SavedResults("test", [torch.ones(2)]).load() == {"0.1": 1.5}


def test_two_sweeps_at_once_lose_nothing(cache):
    def sweep(prefix):
        saved = SavedResults("test", [torch.ones(2)])
        for n in range(40):
            saved.add(f"{prefix}{n}", n)

    with ThreadPoolExecutor() as pool:
        list(pool.map(sweep, "ab"))
    assert len(SavedResults("test", [torch.ones(2)]).load()) == 80
