import pytest

import pyimp


@pytest.fixture(scope="session")
def data():
    """Two components, of which only the first carries the classes."""
    return pyimp.simcpfa(
        (6, 5, 80),
        corresp=[0.75, 0],
        corrpred=0,
        smethod="eigende",
        technical={"distE": {"sd": 0.3}},
        random_state=0,
    )


@pytest.fixture(scope="session")
def run(data):
    def run(X=data.X, y=data.y, z=None, **options):
        return pyimp.cpfa(X, y, z, **{"nfac": 2, "nfolds": 4, "method": "RDA", "nstart": 3} | options)

    return run


@pytest.fixture(scope="session")
def result(run):
    return run(method=["PLR", "RDA"], parameters={"alpha": [0.5]})
