"""Measure the audit on tiny models from transformers. Run: python -m authoring.audit_score"""

import argparse
from collections import Counter

import torch

from authoring.planted_bugs import BUGS, LAYERS, Bug, caller, tiny_model
from course_tools.audit.report import Audit, audit

DIFFERS = "differs from the reference"
MEANT = {"deepseek_v3": ["wrong scale"]}  # YaRN raises its scale


def audited(family: str, kernel: str, bug: Bug | None, seed: int) -> Audit:
    """Audit a model, with the bug if there is one, against a healthy eager twin."""
    call = caller(tiny_model(family, kernel, seed), bug)
    return audit(
        call,
        torch.randn(2, 8, 64),
        padded=lambda x, real: call(x, None, real),
        cached=call,
        reference=caller(tiny_model(family, "eager", seed)),
        expect=MEANT.get(family, ()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    counts: Counter[str] = Counter()
    for seed in parser.parse_args().seeds:
        for family, kernel in LAYERS:
            healthy = audited(family, kernel, None, seed)
            counts.update({"healthy layers": 1, "healthy layers passed": bool(healthy)})
            if not healthy:
                print(f"ALARM {family} {kernel} seed {seed}: {healthy}")
            for name, bug in BUGS.items():
                if not bug.fits(family, kernel):
                    continue
                report = audited(family, kernel, bug, seed)
                faults = set(report.faults) - {"raises an error"}
                is_placed = f"differ at the {bug.stage}" in report.findings.get(DIFFERS, "")
                counts["bugs planted"] += 1
                counts["found"] += bool(faults)
                counts["found without the reference"] += bool(faults - {DIFFERS})
                counts["not found, and not passed"] += not faults and not report
                counts["passed"] += bool(report)
                counts["bugs with a stage"] += bool(bug.stage)
                counts["placed at that stage"] += is_placed
                if not faults or (bug.stage and not is_placed):
                    what = "MISPLACED" if faults else "MISSED"
                    seen = report.findings.get(DIFFERS) or repr(report).partition("\n")[0]
                    print(f"{what} {name}, in {family} {kernel} seed {seed}: {seen}")
    for name, count in counts.items():
        print(f"{count:5} {name}")


if __name__ == "__main__":
    main()
