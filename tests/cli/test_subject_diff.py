"""A diff of subjects, on the real Flax."""

import json

from nnx_verify.cli import main

SUBJECTS = """
import numpy as np
from flax import nnx
from nnx_verify import Subject

def broken(rngs):
    raise ValueError("no such width")

good = Subject("good", lambda rngs: nnx.Linear(2, 2, rngs=rngs), inputs=(np.ones((2, 2), "f"),))
bad = Subject("bad", broken, inputs=(np.ones((2, 2), "f"),))
"""


def test_a_subject_that_builds_on_neither_side_is_not_green(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "mine.py").write_text(SUBJECTS)
    laws = ["--nnx-law=*[bad]", "--nnx-law=subjects.state_paths[good]", "-n0"]
    main(["run", "--subjects", "mine.py", "--json", "run.json", "--", *laws])
    capsys.readouterr()
    assert main(["diff", "run.json", "run.json", "--json", "diff.json"]) == 3
    text = capsys.readouterr().out
    assert "Nothing of this subject could be compared" in text and "no such width" in text
    assert json.loads((tmp_path / "diff.json").read_text())["compared"] == 1
