"""Write the worked edition as a web book with slides, which opens from a folder."""

import tempfile
from pathlib import Path

import nbformat

from course_tools.workshop.book import saved_recordings
from course_tools.workshop.book.recording import record_explorers
from course_tools.workshop.book.site import MARK, build_site
from course_tools.workshop.delivery import Delivery, delivering
from course_tools.workshop.errors import UsageError
from course_tools.workshop.material import MATERIAL, material


def export(folder: Path, live: bool = False) -> None:
    index = folder / "index.html"
    if index.exists() and MARK.encode() not in index.read_bytes():
        raise UsageError(f"{folder} has its own index.html. Choose a new or empty folder.")
    lessons = {
        Path(name).stem: nbformat.read(MATERIAL / name, as_version=4).cells
        for name in material("notebooks/solutions/[0-9][0-9]_*.ipynb")
    }
    with delivering(folder) as delivery, tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch)
        problems = record_explorers(lessons, site) if live else []
        for stem, cells in lessons.items():
            saved_recordings.restore(stem, cells, folder)
            saved_recordings.save(stem, cells, site)
        build_site(lessons, site)
        in_use = {*_deliver(site, delivery), *saved_recordings.pictures_in_use(lessons)}
        recorded = {
            n for n in delivery.delivered if n.startswith(f"{saved_recordings.FOLDER}/")
        }
        if live and not problems:
            for name in recorded - in_use:
                delivery.withdraw(name)
        elif recorded - in_use:
            print(
                "Some recordings here are from another version of their lesson, so its "
                "explorers are stills. They are kept until --live has recorded every lesson."
            )
    print(f"Open {index}")
    if problems:
        raise UsageError("\n".join(["These lessons' explorers were not recorded:", *problems]))


def _deliver(site: Path, delivery: Delivery) -> list[str]:
    """Copy the site into the folder, and list its files."""
    names = sorted(path.relative_to(site).as_posix() for path in site.rglob("*.*"))
    for name in names:
        if (
            place := delivery.offer(name, (site / name).read_bytes())
        ) != delivery.folder / name:
            newer = f" The newer one is {place.name}." if place else ""
            print(f"Kept {name}, which this command did not write as it is.{newer}")
    return names
