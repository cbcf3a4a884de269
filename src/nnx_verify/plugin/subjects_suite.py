"""The laws and observations of the Subjects in a file, for any pytest that can import them:

pytest --pyargs nnx_verify.plugin.subjects_suite --nnx-subjects FILE.py
"""

from pathlib import Path

import pytest

from nnx_verify.plugin.items import as_test
from nnx_verify.subjects.checks import SubjectChecks, SubjectLaw
from nnx_verify.subjects.files import SubjectsFileError, subjects_in
from nnx_verify.subjects.observations import SubjectObservation, observations_of
from nnx_verify.subjects.saved_state import SavedStateLaw

test_subject = as_test({})
vars(test_subject)["pytestmark"] = []  # its checks are known only once the options are


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    try:
        checks = checks_asked_for(metafunc.config)
    except SubjectsFileError as error:
        raise pytest.Collector.CollectError(str(error)) from None
    metafunc.parametrize("nnx_check", checks, ids=[check.label for check in checks])


def checks_asked_for(config: pytest.Config) -> list[SubjectLaw | SubjectObservation]:
    def path_of(option: str) -> Path | None:
        text = config.getoption(option)
        return config.invocation_params.dir / Path(text).expanduser() if text else None

    file, save_in, load_from = map(path_of, ["nnx_subjects", "nnx_save_state", "nnx_load_state"])
    if file is None:
        raise SubjectsFileError("Name the file that holds your Subjects with --nnx-subjects.")
    if load_from and not load_from.is_dir():
        raise SubjectsFileError(f"--nnx-load-state: {load_from} is not a folder.")
    if load_from and not any(load_from.glob("*/outputs/index.json")):
        raise SubjectsFileError(
            f"--nnx-load-state: {load_from} holds no saved state. Fill it with --nnx-save-state."
        )
    flags = [f"--nnx-flax-config={flag}" for flag in config.getoption("nnx_flax_config")]

    def command(id: str) -> list[str]:
        suite = ["pytest", "--pyargs", "nnx_verify.plugin.subjects_suite", f"--nnx-subjects={file}"]
        return [*suite, *flags, "--nnx-law", id]

    checks: list[SubjectLaw | SubjectObservation] = []
    for subject in subjects_in(file.resolve()):
        own = SubjectChecks(subject, command)
        laws = list(own.laws.values())
        saved_state = SavedStateLaw(own, save_in, load_from)
        own.laws[saved_state.name] = saved_state
        checks += [*observations_of(own), saved_state, *laws]
    return checks
