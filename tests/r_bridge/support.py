"""When the tests that run R may skip."""

import os

import pytest

import r_bridge

NOT_ON_CONDA_FORGE = {"cpfa", "multiway", "CMLS", "SCE"}


def need(*packages):
    """Skip without R or these packages; with PYIMP_REQUIRE_R set, only for those that CI cannot have."""
    for wanted in ([name for name in packages if name not in NOT_ON_CONDA_FORGE], packages):
        try:
            r_bridge.require(*wanted)
        except r_bridge.RUnavailableError as error:
            if os.environ.get("PYIMP_REQUIRE_R") and NOT_ON_CONDA_FORGE.isdisjoint(wanted):
                raise
            pytest.skip(str(error))


def in_r(code, **data):
    return r_bridge.to_python(r_bridge.evaluate(code, **data))


def verdicts(checks):
    """Return the worst verdict of each stage."""
    return (
        r_bridge.Comparison("", checks, {}, {}, None, []).to_frame().set_index("stage")["verdict"].to_dict()
    )
