"""Verdicts, the rules that give them, and the report."""

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pyimp._runtime.display import Report
from r_bridge._defaults import largest

VERDICTS = EQUAL, IN_DISTRIBUTION, KNOWN, DIFFERENT = (
    "equal",
    "equal in distribution",
    "known difference",
    "different",
)
LEVEL = 1e-4
_MOST_REASONS = 6


@dataclass(frozen=True)
class Check:
    """The verdict on one part of one stage."""

    stage: str
    part: str
    verdict: str
    gap: float
    tolerance: float
    reason: str = ""

    def unless(self, established: Any, reason: str) -> "Check":
        """Return a difference as a known one, if its cause is established."""
        is_known = self.verdict == DIFFERENT and established
        return replace(self, verdict=KNOWN, reason=reason) if is_known else self


def largest_gap(ours: Any, theirs: Any) -> float:
    """Return the largest absolute difference; infinity if the shapes or the places of NaN differ."""
    ours, theirs = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
    if ours.shape != theirs.shape or (np.isnan(ours) != np.isnan(theirs)).any():
        return np.inf
    with np.errstate(invalid="ignore"):
        return float(np.fmax.reduce(np.abs(ours - theirs), axis=None, initial=0))


def within(stage: str, part: str, gap: float, tolerance: float) -> Check:
    """Return "equal" or "different"."""
    return Check(stage, part, EQUAL if gap <= tolerance else DIFFERENT, float(gap), tolerance)


def among(stage: str, part: str, draws: Any, theirs: Any, step: float) -> Check:
    """Ask whether R's numbers could be one more of pyimp's `draws`, which has a row for each refit.

    Each must lie in Student's prediction interval, at the level `LEVEL` shared among them. The interval is
    widened by `step`, since a count can be the same in all refits and yet move by one in the next.
    """
    draws = np.reshape(draws, (len(draws), -1))
    count, size = draws.shape
    spread = draws.std(axis=0, ddof=1) * np.sqrt(1 + 1 / count)
    tolerances = stdtrit(count - 1, 1 - LEVEL / 2 / size) * spread + step
    gaps = np.nan_to_num(np.abs(np.ravel(theirs) - draws.mean(axis=0)), nan=np.inf, posinf=np.inf)
    worst = np.argmax(gaps / tolerances)
    verdict = IN_DISTRIBUTION if gaps[worst] <= tolerances[worst] else DIFFERENT
    return Check(stage, part, verdict, float(gaps[worst]), float(tolerances[worst]))


def worst(checks: Iterable[Check]) -> Check:
    """Return the check with the worst verdict, and among those the largest gap for its tolerance."""
    return max(checks, key=lambda each: (VERDICTS.index(each.verdict), each.gap / (each.tolerance or 1e-30)))


def with_pyimp(versions: dict[str, str]) -> dict[str, str]:
    """Put pyimp's version before R's."""
    return {"pyimp": version("pyimp-stats")} | versions


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """One analysis, run by pyimp with ``r_compatible=True`` and by R, compared stage by stage.

    A verdict is one of

    - "equal": the largest gap is within the tolerance.
    - "equal in distribution": the method draws at random, and R's result lies in the 99.99% prediction
      interval of pyimp's refits, widened by one step of the quantity.
    - "known difference": there is a gap, and its cause was established in this run.
    - "different": anything else.

    Attributes
    ----------
    checks : list of Check
        Every comparison that was made; `details` sums them up.
    seconds : dict
        The time that "pyimp" and "R" took for the analysis, without the checks.
    versions : dict
    defaults : DataFrame
        `quantity`, its value with ``r_compatible``, with pyimp's `default` rules, and the `change`.
    notes : list of str
    """

    title: str
    checks: list[Check]
    seconds: dict[str, float]
    versions: dict[str, str]
    defaults: pd.DataFrame
    notes: list[str]
    _each_default: Callable[[], pd.DataFrame] = pd.DataFrame

    @property
    def agrees(self) -> bool:
        """Whether no stage is "different"."""
        return all(each.verdict != DIFFERENT for each in self.checks)

    @property
    def details(self) -> pd.DataFrame:
        """The worst check of each part of each stage, with the columns of `to_frame`."""
        return self._worst_by("stage", "part")

    def to_frame(self) -> pd.DataFrame:
        """Return each `stage` and its worst `part`, with `verdict`, `gap`, `tolerance` and `reason`."""
        return self._worst_by("stage")

    def each_default(self) -> pd.DataFrame:
        """Run pyimp again with one default at a time set back to R's, and return what that moves most.

        There is a row for each `setting` that plays a part and each `kind` of quantity: the `quantity` that
        moves most, its value with the setting `undone` and by `default`, and the `change`. The last setting
        only changes the seeds; a change no larger than that one may be chance.
        """
        return self._each_default()

    def _worst_by(self, *fields: str) -> pd.DataFrame:
        groups: dict[tuple[str, ...], list[Check]] = {}
        stages = list(dict.fromkeys(each.stage for each in self.checks))
        for check in sorted(self.checks, key=lambda each: stages.index(each.stage)):
            groups.setdefault(tuple(getattr(check, name) for name in fields), []).append(check)
        return pd.DataFrame(asdict(worst(group)) for group in groups.values())

    def _report(self) -> tuple[str, pd.DataFrame]:
        stages: dict[str, dict[str, None]] = {}
        for each in self.checks:
            if each.verdict == KNOWN:
                stages.setdefault(each.reason, {})[each.stage] = None
        reasons = [f"Known ({', '.join(where)}): {reason}." for reason, where in stages.items()]
        lines = [
            f"{self.title}: pyimp {'agrees' if self.agrees else 'DISAGREES'} with R",
            ", ".join(f"{name} {number}" for name, number in self.versions.items()),
            "Time: " + ", ".join(f"{name} {time:.3g} s" for name, time in self.seconds.items()),
            "pyimp's defaults move most: "
            + "; ".join(
                f"{row.quantity}, {row.r_compatible:.3f} to {row.default:.3f}"
                for row in largest(self.defaults).itertuples()
            ),
            *self.notes,
            *reasons[:_MOST_REASONS],
            *(["More reasons are in .details."] if len(reasons) > _MOST_REASONS else []),
        ]
        text = "\n".join(textwrap.fill(line, 110, subsequent_indent="  ") for line in lines)
        return text, self.to_frame().drop(columns="reason")
