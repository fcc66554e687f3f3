"""The `mha-course` command. Each part is imported when used, so that doctor can always run."""

import argparse
import io
import re
import sys
from pathlib import Path

from course_tools.workshop.wheels import PLATFORMS

_TAKES_A_VALUE = r"--(port|port-retries|ip|browser|config|log-level|sock|\w+(-dir|file|\.\w+))"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mha-course", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about, allow_abbrev=False)

    start = command("start", "lay out the lessons, keeping your edits, and open JupyterLab")
    start.add_argument(
        "folder", nargs="?", type=Path, help="default: mha-course, or in a checkout my-course"
    )
    start.add_argument("--no-launch", action="store_true", help="only lay out the lessons")
    start.add_argument(
        "--route", choices=["90m", "3h", "all"], help="only a workshop's sections"
    )
    start.add_argument(
        "--solutions",
        action=argparse.BooleanOptionalAction,
        help="without them, it is a handout with hints only",
    )
    start.epilog = "Other options, such as --port 8899, go to JupyterLab."
    command("doctor", "check this installation, and say how to fix what is wrong")
    kit = command("kit", "gather models, texts and packages, for use with no network")
    kit.add_argument("folder", type=Path)
    kit.add_argument("--platform", nargs="+", choices=PLATFORMS, help="default: this one")
    kit.add_argument("--python", nargs="+", metavar="3.X", help="default: this version")
    export = command("export", "write the course as a web book with slides, to read offline")
    export.add_argument("folder", type=Path)
    export.add_argument(
        "--live", action="store_true", help="run the lessons, so explorers move"
    )
    mark = command("mark", "mark a folder of notebooks, which runs the code in them")
    mark.add_argument("folder", type=Path)
    mark.add_argument("--csv", type=Path, required=True, metavar="FILE", help="for the marks")
    mark.add_argument(
        "--seconds", type=float, default=60, help="for each notebook; default: 60"
    )
    return parser


def _with_values_attached(argv: list[str]) -> list[str]:
    """Turn `--port 8899` into `--port=8899`, so that 8899 is not taken for the folder."""
    joined: list[str] = []
    for word in argv:
        if joined and re.fullmatch(_TAKES_A_VALUE, joined[-1]) and not word.startswith("-"):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _run(args: argparse.Namespace, for_jupyterlab: list[str]) -> int:
    if args.command == "doctor":
        from course_tools.workshop.doctor import doctor

        return doctor()
    folder = args.folder and args.folder.expanduser().resolve()
    if args.command == "start":
        return _start(folder, args, for_jupyterlab)
    if args.command == "kit":
        from course_tools.workshop.kit import make_kit

        make_kit(folder, args.platform or [None], args.python or [None])
    elif args.command == "mark":
        from course_tools.workshop.mark import mark_folder

        mark_folder(folder, args.csv.expanduser().resolve(), args.seconds)
    else:
        from course_tools.workshop.export import export

        export(folder, live=args.live)
    return 0


def _start(folder: Path | None, args: argparse.Namespace, for_jupyterlab: list[str]) -> int:
    from course_tools.workshop.start import default_folder, launch, lay_out

    choices: dict[str, object] = {"route": args.route} if args.route else {}
    if args.solutions is not None:
        choices["solutions"] = args.solutions
    arrivals = lay_out(folder := folder or default_folder(), **choices)
    return 0 if args.no_launch else launch(folder, for_jupyterlab, with_news=bool(arrivals))


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may not fit the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    parser = _parser()
    args, others = parser.parse_known_args(
        _with_values_attached(sys.argv[1:] if argv is None else argv)
    )
    if others and (args.command != "start" or args.no_launch):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        return _run(args, others)
    except ValueError as error:
        problem = str(error)
    except OSError as error:
        fix = " Choose a folder that you can write to, with room to spare."
        problem = f"{error}.{fix}" if error.errno else str(error)
    except ImportError as error:
        problem = f"{error}. Run `mha-course doctor` to see how to mend the installation."
    except KeyboardInterrupt:
        problem = "Stopped. Run the same command to carry on."
    print(problem, file=sys.stderr)
    return 1
