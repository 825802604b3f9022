"""JSON and CSV are not written under the suffix of another format."""

from pathlib import Path

import pytest
from examples import WTI


@pytest.mark.parametrize(
    ("command", "path", "expected"),
    [
        ("gmm", "fit.PNG", "--plot"),
        ("forecast", "risk.html", "--report"),
        ("sample", "paths.parquet", "plain CSV"),
        ("score", "scores.csv.gz", "plain CSV"),
    ],
)
def test_output_with_suffix_of_other_format_is_refused(run, command, path, expected):
    assert expected in run(command, WTI, "-o", path, code=2).stderr
    assert not Path(path).exists()
