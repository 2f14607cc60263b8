"""The caller's vocabulary. A message asks for it where it is raised, so no user's text is ever rewritten."""

import contextlib
from collections.abc import Iterator, Mapping

# One entry for each call from R that is under way. It is global so that worker threads see it too.
_r_terms: list[Mapping[str, str]] = []


@contextlib.contextmanager
def speaking_r(terms: Mapping[str, str]) -> Iterator[None]:
    """Word messages for a caller in R, whose name for each argument, function or constant is in `terms`."""
    _r_terms.append(terms)
    try:
        yield
    finally:
        _r_terms.pop()


def term(name: str) -> str:
    """Return what the caller calls an argument, a function or a constant."""
    return _r_terms[-1].get(name, name) if _r_terms else name


def either(python: str, r: str) -> str:
    """Return the text for the caller's language."""
    return r if _r_terms else python


def position(index: int) -> int:
    """Return a position as the caller counts: from 0 in Python and from 1 in R."""
    return int(index) + bool(_r_terms)


def element(name: str, index: int) -> str:
    """Return how the caller would write one element of a list."""
    return either(f"{name}[{index}]", f"{term(name)}[[{index + 1}]]")
