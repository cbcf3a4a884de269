"""Recipes that older reports hold still name their cases."""

import json
from pathlib import Path

import pytest

from nnx_verify.engine.recipes import parse, recipe
from nnx_verify.export.evidence import evidence_in
from nnx_verify.models.transforms.calls import Transform, TransformedCall
from nnx_verify.report.migrations import current_recipe

HERE = Path(__file__).parent
STORED = (HERE / "old_recipes.txt").read_text("utf-8").splitlines()  # from a report of format 1


def test_stored_recipes_become_what_their_cases_print_today():
    for old in STORED:
        new = current_recipe(old)
        assert old != new == current_recipe(new)
        assert not {"passage", "trip"} & set(parse(old))
        if '(transform="' in old:  # printed from a case; the others are as the list spelt them
            assert new == recipe(parse(old))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('passage=Passage(transform="jit")', 'transform=Transform(name="jit")'),
        (
            "a='é', passage = Passage(\n style=Style(), transform='jit')",
            "a='é', transform = Transform(\n style=Style(), name='jit')",
        ),
        ('case=Sweep(transform="scan")', 'case=MappedStep(transform="scan")'),
        ('outer=Passage("cond"), calls=1', 'outer=Transform("cond"), calls=1'),
    ],
)
def test_only_names_change(old, new):
    assert current_recipe(old) == new


@pytest.mark.parametrize(
    "text",
    [
        "",
        r"""a="trip=Trip(\"x\")", b='Passage(transform=1)'""",
        'passage="Passage", trip=Other(calls=2, transform="jit")',
        "a=RoundTrip(), b=own.Sweep()",
        "the Trip(",
        "a=Trip('\ud800')",
    ],
    ids=ascii,
)
def test_other_text_is_left_alone(text):
    assert current_recipe(text) == text


def test_an_old_recipe_replays():
    expected = TransformedCall(Transform("jit"), inner=Transform("vmap"), times=2)
    old = 'trip=Trip(outer=Passage(transform="jit"), inner=Passage("vmap"), calls=2)'
    assert parse(old) == {"call": expected}


def test_an_old_finding_is_exported_in_todays_names(tmp_path):
    report = json.loads((HERE / "format_1.json").read_text("utf-8"))
    finding = {"id": "a.b", "status": "failed", "detail": "", "case": 'case=Sweep("scan")'}
    (path := tmp_path / "old.json").write_text(json.dumps(report | {"findings": [finding]}))
    assert evidence_in(path, "a.b").order.case == 'case=MappedStep("scan")'
