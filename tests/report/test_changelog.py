import ast

from nnx_verify.report.changelog import flax_changes, flax_changes_between


def test_a_change_lies_between_the_release_before_it_and_its_own():
    def ids(old, new):
        return {each.id for each in flax_changes_between(old, new)}

    assert "merge-shares-variables" in ids("0.11.1", "0.11.2") & ids("0.12.0.dev1", "0.10.7")
    assert "merge-shares-variables" not in ids("0.11.2", "0.12.12") | ids("0.10.0", "0.11.1")


def test_every_harmful_change_has_a_remedy_in_code():
    for change in flax_changes().values():
        if change.effect in ("silent", "raises", "deprecated"):
            assert ast.dump(ast.parse(change.before)) != ast.dump(ast.parse(change.after))
