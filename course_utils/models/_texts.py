"""Text to measure a model on."""

from pathlib import Path

from course_utils._cards import note
from course_utils._files import Unavailable, contents
from course_utils._sources import WIKITEXT

# Both were written for the course. The people, places and events in them are made up.
SAMPLE_FILE = Path(__file__).with_name("passage.txt")
_CALIBRATION_FILE = Path(__file__).with_name("calibration.txt")


def wikitext() -> str:
    """WikiText-2's raw test split, without its headings and blank lines."""
    lines = (line.strip() for line in contents(WIKITEXT).decode("utf-8").split("\n"))
    return "\n".join(line for line in lines if line and not line.startswith("="))


def own_passage() -> str:
    return SAMPLE_FILE.read_text("utf-8")


def standard_passage() -> tuple[str, bool]:
    """Text whose first 512 tokens are the passage to score, and whether it is WikiText.

    The text is long enough for tokens 512 to 1,024 to serve as a second passage.

    If WikiText cannot be had, says so and returns a passage written for the course.
    """
    try:
        text = wikitext()[:8000]
    except Unavailable as reason:
        note(
            "plain",
            "Using the course's own passage.",
            f"Your perplexities will differ from those on WikiText. {reason}",
        )
        return own_passage(), False
    note("plain", "Using WikiText-2,", "from the start of its test split.")
    return text, True


def calibration_text(is_wikitext: bool) -> str:
    """Text on other subjects than the standard passage's, from the same source.

    That is over 4,096 tokens of WikiText, or over 2,048 written for the course.
    """
    if not is_wikitext:
        return _CALIBRATION_FILE.read_text("utf-8")
    text = wikitext()  # eight stretches from far apart, so that no one article dominates
    return "\n".join(text[at : at + 2600] for at in range(100_000, 900_000, 100_000))
