"""python -m r_bridge."""

import json
import shutil

import pytest

from r_bridge import __main__ as command
from r_bridge import _compare_sce
from r_bridge._references import record_again
from tests.r_bridge.support import need
from tests.support import REFERENCE, reference

# One file of each kind; `python -m r_bridge --record` does them all.
FILES = {
    "cpfa/glmnet": "glmnet",
    "cpfa/svm": "e1071",
    "cpfa/rda": "rda",
    "sce/rng": "stats",
    "cpfa/cmls": "CMLS",
    "cpfa/corcondia": "multiway",
    "cpfa/parafac_3way": "multiway",
    "cpfa/cpm": "cpfa",
    "cpfa/pca": "cpfa",
    "cpfa/workflow_parafac": "cpfa",
    "sce/sca_tied": "SCE",
    "sce/sce_stumps": "SCE",
    "sce/rfe": "SCE",
}


@pytest.mark.parametrize("name", FILES)
def test_r_reproduces_the_reference(name):
    need(FILES[name])

    assert record_again(reference(name), name.partition("/")[2])[1] == []


def test_recording_repairs_and_reports_a_changed_file(r, tmp_path, capsys):
    (tmp_path / "old/sce").mkdir(parents=True)
    path = shutil.copy(REFERENCE / "sce/rng.json", tmp_path / "old/sce/rng.json")
    arguments = ["--references", str(tmp_path / "old"), "--record", str(tmp_path / "new")]
    assert command.main(arguments) == 0

    changed = json.loads(path.read_text())
    changed["outputs"]["streams"][0]["draws"][0]["values"][0] += 1e-9
    path.write_text(json.dumps(changed))

    assert command.main(arguments) == 1
    assert "streams[0].draws[0].values[0]" in capsys.readouterr().out
    new = json.loads((tmp_path / "new/sce/rng.json").read_text())
    assert (
        new["outputs"]["streams"][0]["draws"][0] == reference("sce/rng")["outputs"]["streams"][0]["draws"][0]
    )


def test_the_exit_status_tells_a_disagreement(monkeypatch, capsys):
    need("SCE")
    assert command.main(["sca"]) == 0
    assert "the rules for cuts and their credit" in capsys.readouterr().out

    predictions = _compare_sce._predictions
    monkeypatch.setattr(
        _compare_sce,
        "_predictions",
        lambda *given: {key: each + 1e-6 for key, each in predictions(*given).items()},
    )
    assert command.main(["sca"]) == 1
    assert "DISAGREES" in capsys.readouterr().out
