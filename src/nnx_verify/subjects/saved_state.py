"""Whether state that one release saved restores under another."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zlib import crc32

from nnx_verify.options import Options
from nnx_verify.report.finding import Finding
from nnx_verify.snapshots import on_host
from nnx_verify.subjects.calls import EagerCalls
from nnx_verify.subjects.checkpoints import (
    load_arrays,
    restored,
    revived,
    save_arrays,
    stored_state,
)
from nnx_verify.subjects.checks import SubjectChecks, SubjectLaw
from nnx_verify.subjects.contents import as_contents
from nnx_verify.subjects.specimen import Specimen
from nnx_verify.subjects.validation import SAVED_STATE


def save(specimen: Specimen, folder: Path) -> None:
    model = specimen.used()
    save_arrays(folder / "state", stored_state(model))
    # Inputs drawn with jax.random may differ on the other release.
    save_arrays(folder / "inputs", {str(n): x for n, x in enumerate(specimen.arrays)})
    save_arrays(folder / "outputs", specimen.run_in_eval(specimen.in_eval(model), specimen.arrays))


def assert_restores(specimen: Specimen, folder: Path) -> None:
    def make() -> Any:
        return specimen.in_eval(
            restored(load_arrays(folder / "state"), specimen.builds.unrelated())
        )

    inputs = zip(load_arrays(folder / "inputs").values(), specimen.arrays, strict=True)
    arrays = [revived(saved, like) for saved, like in inputs]
    calls = EagerCalls(specimen.subject, make, specimen.run_in_eval, [arrays])
    got = as_contents({path: on_host(x) for path, x in calls.results[0].outputs.items()})
    expected = as_contents(load_arrays(folder / "outputs"))
    calls.assert_matches(0, got, expected, "once restored", reordered=True)


class SavedStateLaw(SubjectLaw):
    """With nothing to load, it restores what it saved, so that both sides of a diff have it."""

    def __init__(self, checks: SubjectChecks, save_in: Path | None, load_from: Path | None):
        super().__init__(checks, SAVED_STATE, self.restores, "example")
        folder = f"{crc32(checks.subject.name.encode()):08x}"  # a name may be any text
        self.save_in, self.load_from = (path and path / folder for path in (save_in, load_from))

    def restores(self, specimen: Specimen) -> None:
        """Saved state restores into a new build, which gives the same outputs in eval mode."""
        if self.load_from:
            is_saved = (self.load_from / "outputs/index.json").exists()
            assert is_saved, f"{self.load_from.parent} holds no saved state of this subject"
            assert_restores(specimen, self.load_from)
        if self.save_in or not self.load_from:
            with TemporaryDirectory() as scratch:
                folder = self.save_in or Path(scratch)
                save(specimen, folder)
                assert_restores(specimen, folder)

    def run(self, options: Options) -> Finding:
        finding = super().run(options)
        if finding.status != "passed":
            return finding
        source = "another run" if self.load_from else "this run, so no two releases were compared"
        return replace(finding, detail=f"{finding.detail}\nThe state was saved by {source}.")
