"""Compare pyimp with the R packages on a standard suite, or record the tests' references again."""

import argparse
import os
import sys
from pathlib import Path

from r_bridge._references import rerecord
from r_bridge._report import Comparison
from r_bridge._session import RError, RUnavailableError
from r_bridge._suite import Cases, real_cases, simulated_cases


def _moves(report: Comparison) -> str:
    """Say how far each default moves the answer."""
    table = report.each_default().drop(columns="kind")
    moved = table[table["change"].round(3) != 0]
    lines = ["Each default set back to R's, and what that moves most:"]
    if len(moved):
        lines.append(moved.to_string(index=False, float_format="{:.3f}".format))
    if still := [name for name in table["setting"].unique() if name not in set(moved["setting"])]:
        lines.append(f"No change from: {'; '.join(still)}.")
    return "\n".join(lines)


def _compare(cases: Cases) -> list[str]:
    """Print each comparison, and return the names of those that failed."""
    failed = []
    for name, run in cases.items():
        print(f"== {name}", flush=True)
        try:
            report = run()
        except RError as error:
            print(error, end="\n\n")
            failed.append(name)
            continue
        print(report, _moves(report), sep="\n\n", end="\n\n")
        if not report.agrees:
            print(report.details.query("verdict == 'different'").to_string(index=False), end="\n\n")
            failed.append(name)
    return failed


def _record(source: Path, target: Path) -> list[str]:
    """Print what each file's new record changes, and return the names of those that changed."""
    failed = []
    for name, changes in rerecord(source, target):
        print(
            f"{name}: {f'{len(changes)} change(s), such as {changes[0]}' if changes else 'reproduced'}",
            flush=True,
        )
        failed += [name] if changes else []
    return failed


def main(arguments: list[str] | None = None) -> int:
    """Return 0 if all agrees, 1 on a disagreement, and 2 if R, rpy2 or an R package is missing."""
    data = os.environ.get("PYIMP_DATA")
    cases = simulated_cases() | (real_cases(Path(data) / "data") if data else {})
    parser = argparse.ArgumentParser(prog="python -m r_bridge", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; by default all")
    parser.add_argument(
        "--record", type=Path, metavar="FOLDER", help="write the references, run again, there"
    )
    parser.add_argument(
        "--references", type=Path, default=Path("tests/reference"), help="default: %(default)s"
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.cases if name not in cases]:
        parser.error(f"no case {unknown}; there are {list(cases)}. The real data sets need PYIMP_DATA.")
    if options.record and not any(options.references.glob("*/*.json")):
        parser.error(f"{options.references} holds no references. Name their folder with --references.")
    try:
        if options.record:
            failed = _record(options.references, options.record)
        else:
            failed = _compare({name: cases[name] for name in options.cases or cases})
    except RUnavailableError as error:
        print(error, file=sys.stderr)
        return 2
    print(f"Disagreement in: {', '.join(failed)}" if failed else "All agree.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
