"""Every example, and every Python block of the README and the docs, runs."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
# What each example must print or save.
RESULTS = {
    "demo.py": "3[34] of 34 members",
    "hard_phase.py": "hard_phase.png",
    "mixture.py": r"setosa +(0 +0 +50|0 +50 +0|50 +0 +0)",
    "sparse_and_dense.py": "sparse_and_dense.png",
    "variable_selection.py": r"bmi +1\.000",
    "wigner_study.py": "wigner_zeta.png",
    "wigner_transition.py": "wigner_transition.png",
}


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.filterwarnings("error:Trapped")
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, tmp_path, capsys):
    runpy.run_path(str(script), run_name="__main__")
    produced = capsys.readouterr().out + " ".join(path.name for path in tmp_path.iterdir())
    assert re.search(RESULTS[script.name], produced)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)
    assert len(namespace) > 2
