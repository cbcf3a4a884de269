"""The laws of one subject, as checks that give findings."""

import gc
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from nnx_verify.engine.check import statement_of
from nnx_verify.engine.explain import what_went_wrong
from nnx_verify.engine.runtime import versions
from nnx_verify.options import Options
from nnx_verify.report.finding import Finding, Status
from nnx_verify.subjects.causes import likely_cause
from nnx_verify.subjects.flax_bugs import diagnose
from nnx_verify.subjects.laws.catalogue import NEED_NO_INPUTS, ModuleLaw, laws_of
from nnx_verify.subjects.specimens import Specimens, describe
from nnx_verify.subjects.subject import Subject

# Every other law would only repeat a failure of these.
PREREQUISITES = ("builds", "call_gives_no_nan")
MACHINERY = {"nnx_verify", "flax", "jax", "hypothesis", "contextlib", "copy", "functools"}


@lru_cache(maxsize=1)
def specimens_of(examination: "Examination", options: Options) -> Specimens:
    """Only the current subject's weights stay in memory."""
    return Specimens(examination.subject, options)


def release_models() -> None:
    specimens_of.cache_clear()
    gc.collect()


def from_users_code(error: BaseException) -> BaseException:
    """The error, without the frames that lead from this package to the user's model."""
    frame = error.__traceback__
    while frame and frame.tb_frame.f_globals.get("__name__", "").partition(".")[0] in MACHINERY:
        frame = frame.tb_next
    return error.with_traceback(frame)


class Examination:
    def __init__(self, subject: Subject, command: Callable[[str], list[str]] | None = None) -> None:
        """`command` gives the words that replay an id, if its pytest item's own name does not."""
        self.subject, self.command = subject, command
        self.selected: list[str] = []
        self.laws = {
            name: SubjectLaw(self, name, law, "none" if law in NEED_NO_INPUTS else "all")
            for name, law in laws_of(subject).items()
        }

    def id_of(self, name: str) -> str:
        return f"subjects.{name}[{self.subject.name}]"

    def prerequisites(self, name: str, inputs: str) -> list["SubjectLaw"]:
        needed = PREREQUISITES[: 1 if inputs == "none" else 2]
        needed = needed[: needed.index(name)] if name in needed else needed
        return [self.laws[each] for each in needed if each not in self.subject.exclude]

    def obstacle(self, name: str, inputs: str, options: Options) -> "SubjectLaw | None":
        """The prerequisite that fails, if one does."""
        return next((law for law in self.prerequisites(name, inputs) if law.fails(options)), None)

    def reporter_of(self, obstacle: "SubjectLaw") -> str | None:
        """Who reports a failed prerequisite: itself, or else the first law that was asked for."""
        if obstacle.name in self.selected or obstacle.name in self.subject.expect_failure:
            return obstacle.name
        for name in self.selected:
            needs = self.prerequisites(name, self.laws[name].inputs)
            if obstacle in needs and name not in self.subject.exclude:
                return name
        return None


@dataclass(eq=False)
class SubjectLaw:
    examination: Examination
    name: str
    body: ModuleLaw
    inputs: str  # those that it is checked on: "none", "example" or "all"
    node: str | None = None
    verdicts: dict[Options, tuple[Status, str]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.examination.id_of(self.name)

    @property
    def label(self) -> str:
        return f"{self.examination.subject.name}-{self.name}"

    @property
    def statement(self) -> str:
        return statement_of(self.body)

    def select(self, node: str | None = None) -> None:
        self.node = node
        self.examination.selected.append(self.name)

    def fails(self, options: Options) -> bool:
        return self.verdict(options)[0] != "passed"

    def run(self, options: Options) -> Finding:
        subject, judged = self.examination.subject, self
        if reason := subject.exclude.get(self.name):
            return Finding(self.id, "skipped", f"Excluded: {reason}", self.statement)
        if obstacle := self.examination.obstacle(self.name, self.inputs, options):
            if self.examination.reporter_of(obstacle) not in (self.name, None):
                detail = f"Not checked, because {obstacle.id} fails."
                return Finding(self.id, "skipped", detail, self.statement)
            judged = obstacle
        status, story = judged.verdict(options)
        expected = subject.expect_failure.get(judged.name)
        if status == "passed":
            note = f"\nIt was expected to fail ({expected}), but it holds." if expected else ""
            return Finding(self.id, status, self.statement + note, self.statement)
        if expected and status == "failed":
            status, story = "known", f"Expected failure: {expected}\n{story}"
        detail = f"{story}\n\n{versions()}\nReplay: {self.replay(options)}"
        return Finding(self.id, status, detail, self.statement)

    def verdict(self, options: Options) -> tuple[Status, str]:
        """Kept as text: an exception would keep every model in its traceback alive."""
        if options not in self.verdicts:
            self.verdicts[options] = self.judge(specimens_of(self.examination, options))
        return self.verdicts[options]

    def judge(self, specimens: Specimens) -> tuple[Status, str]:
        failure = specimens.failure(self.body, self.inputs)
        if failure is None:
            return "passed", ""
        bug, failure = diagnose(self.name, failure, specimens, self.inputs)
        lines = [self.statement, ""]
        if isinstance(failure.case, tuple) and failure.case:
            lines.append(f"Smallest inputs: {describe(failure.case)}")
        lines.append(what_went_wrong(from_users_code(failure.error)))
        if bug:
            return "known", "\n".join([f"Known Flax bug: {bug.summary}", *lines, bug.advice])
        return "failed", "\n".join(
            [*lines, f"Likely cause: {likely_cause(self.name, failure.error)}"]
        )

    def replay(self, options: Options) -> str:
        changed = {"profile": options.profile} if options.profile != "default" else {}
        settings = changed | ({} if options.seed is None else {"seed": options.seed})
        if self.node is None:
            given = {"only": self.name} | settings
            return f"check(subject, {', '.join(f'{k}={v!r}' for k, v in given.items())})"
        command = self.examination.command
        words = command(self.id) if command else ["pytest", self.node]
        return shlex.join([*words, *(f"--nnx-{name}={value}" for name, value in settings.items())])
