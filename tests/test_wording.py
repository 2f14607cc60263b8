"""Messages in the caller's vocabulary."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import pyimp
from pyimp._runtime.wording import speaking_r


def refusal():
    X = pd.DataFrame({"X NaN in row 0": [1, 2, np.nan, 4]})
    with pytest.raises(ValueError, match="holds") as caught:
        pyimp.SCA(r_compatible=True).fit(X, np.arange(4))
    return str(caught.value)


def test_r_hears_its_own_words_from_any_thread_and_the_users_text_stays():
    with speaking_r({"X": "data"}), ThreadPoolExecutor(1) as pool:
        in_r = pool.submit(refusal).result()

    assert in_r.startswith("data column 'X NaN in row 0' holds NA in row 3.")
    assert refusal().startswith("X column 'X NaN in row 0' holds NaN (a missing value) in row 2,")
