"""What a fork relies on in the workflows. actionlint checks their syntax."""

import pytest
import yaml

from authoring.editions import ROOT

TEST, BOOK = (
    yaml.load((ROOT / ".github/workflows" / name).read_text("utf-8"), yaml.BaseLoader)
    for name in ("test.yml", "book.yml")
)
JOB = TEST["jobs"]["test"]


def test_every_test_is_in_exactly_one_job(request):
    parts = set(JOB["strategy"]["matrix"]["part"])
    for item in request.session.items:
        assert len(parts & {mark.name for mark in item.iter_markers()}) == 1, item.nodeid


def test_a_pull_request_runs_on_linux_alone_and_cancels_its_last_run():
    systems = " ".join(JOB["strategy"]["matrix"]["os"].split())
    condition, chosen = systems.split(" && ")
    assert "== 'pull_request'" in condition
    assert chosen.startswith("""'["ubuntu-latest"]' ||""")
    assert TEST["concurrency"]["cancel-in-progress"] == "true"


@pytest.mark.parametrize("event", TEST["on"])
def test_each_event_runs_the_tests_with_a_browser_and_a_report(event):
    steps = [step for step in JOB["steps"] if f"== '{event}'" in step.get("if", "")]
    assert sum("--junitxml" in step["run"] for step in steps) == 1
    assert JOB["env"]["MHA_COURSE_NEED_BROWSER"] == "1"


def test_the_book_waits_for_the_tests_and_for_its_owner():
    assert list(BOOK["on"]) == ["workflow_call"]
    assert TEST["jobs"]["book"]["needs"] == "test"
    assert TEST["jobs"]["book"]["if"].startswith("vars.PUBLISH_BOOK == 'true' && ")
