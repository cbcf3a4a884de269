"""The laws of one subject, as checks that give findings."""

import gc
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from nnx_verify.engine.check import statement_of
from nnx_verify.engine.known_failures import Symptom, symptoms_of
from nnx_verify.engine.recipes import Arguments
from nnx_verify.engine.runner import Judge, verdict_on
from nnx_verify.engine.runtime import versions
from nnx_verify.engine.search import FAILURES, Failure
from nnx_verify.options import Options
from nnx_verify.report.finding import Finding, Status
from nnx_verify.subjects.causes import OF_OUTPUTS, likely_cause
from nnx_verify.subjects.contents import is_under
from nnx_verify.subjects.laws.catalogue import ModuleLaw, inputs_of, laws_of
from nnx_verify.subjects.places import Line
from nnx_verify.subjects.review import review
from nnx_verify.subjects.specimens import Specimens, conditions, describe
from nnx_verify.subjects.subject import Subject

# Every other law would only repeat a failure of these.
PREREQUISITES = ("builds", "call_gives_no_nan")


@lru_cache(maxsize=1)
def specimens_of(checks: "SubjectChecks", options: Options) -> Specimens:
    """Only the current subject's weights stay in memory."""
    return Specimens(checks.subject, options)


def release_models() -> None:
    specimens_of.cache_clear()
    gc.collect()


@dataclass(frozen=True)
class Outcome:
    """A verdict as text: an exception would keep every model in its traceback alive."""

    status: Status
    story: str = ""
    line: Line | None = None  # where the fault lies, if more is known than that the call is wrong
    path: str = ""  # in the state

    def is_at(self, other: "Outcome") -> bool:
        paths = sorted([self.path, other.path])
        return bool(
            (self.line and self.line == other.line) or (paths[0] and is_under(paths[1], paths[0]))
        )


class SubjectChecks:
    def __init__(self, subject: Subject, command: Callable[[str], list[str]] | None = None) -> None:
        """`command` gives the words that replay an id, if its pytest item's own name does not."""
        self.subject, self.command = subject, command
        self.selected: list[str] = []
        self.laws = {
            name: SubjectLaw(self, name, law, inputs_of(law))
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
        needed = self.prerequisites(name, inputs)
        return next((law for law in needed if law.outcome(options).status == "failed"), None)

    def reporter_of(self, obstacle: "SubjectLaw") -> str | None:
        """Who reports a failed prerequisite: itself, or else the first law that was asked for."""
        if obstacle.name in self.selected or obstacle.name in self.subject.expect_failure:
            return obstacle.name
        for name in self.selected:
            needs = self.prerequisites(name, self.laws[name].inputs)
            if obstacle in needs and name not in self.subject.exclude:
                return name
        return None

    def first_to_report(self, failed: "SubjectLaw", options: Options) -> "SubjectLaw":
        """The earliest law of this run that fails for the same cause."""
        subject, outcome = self.subject, failed.outcome(options)
        reporting = set(self.selected) - {*subject.exclude, *subject.expect_failure}
        for name, law in self.laws.items():
            if law is failed or failed.name.startswith("same_as"):
                break
            is_alike = {name, failed.name} <= OF_OUTPUTS
            if name in reporting and (outcome.line or is_alike):
                other = law.outcome(options)
                is_vague = is_alike and not (outcome.line and other.line)
                if other.status == "failed" and (is_vague or outcome.is_at(other)):
                    return self.first_to_report(law, options)
        return failed


@dataclass(eq=False)
class SubjectLaw:
    checks: SubjectChecks
    name: str
    body: ModuleLaw
    inputs: str  # those that it is checked on: "none", "example" or "all"
    node: str | None = None
    outcomes: dict[Options, Outcome] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.checks.id_of(self.name)

    @property
    def label(self) -> str:
        return f"{self.checks.subject.name}-{self.name}"

    @property
    def statement(self) -> str:
        return statement_of(self.body)

    @cached_property
    def symptoms(self) -> list[Symptom]:
        return symptoms_of(self.id)

    def still_shows(self, symptom: Symptom) -> bool:
        return True  # its `rest` checks the whole law with the bug out of the way

    def error_of(self, action: Callable[[], object]) -> BaseException | None:
        try:
            with conditions(self.checks.subject):
                action()
        except FAILURES as error:
            return error
        return None

    def search(self, judge: Judge, options: Options) -> Failure[Arguments] | None:
        specimens = specimens_of(self.checks, options)
        failure = specimens.failure(lambda specimen: judge({"specimen": specimen}), self.inputs)
        return Failure({"inputs": failure.case}, failure.error) if failure else None

    def select(self, node: str | None = None) -> None:
        self.node = node
        self.checks.selected.append(self.name)

    def run(self, options: Options) -> Finding:
        subject, judged = self.checks.subject, self
        if reason := subject.exclude.get(self.name):
            return Finding(self.id, "skipped", f"Excluded: {reason}", self.statement)
        if obstacle := self.checks.obstacle(self.name, self.inputs, options):
            if self.checks.reporter_of(obstacle) not in (self.name, None):
                detail = f"Not checked, because {obstacle.id} fails."
                return Finding(self.id, "skipped", detail, self.statement)
            judged = obstacle
        outcome, expected = judged.outcome(options), subject.expect_failure.get(judged.name)
        status, story = outcome.status, outcome.story
        if status == "passed":
            note = f"\nIt was expected to fail ({expected}), but it holds." if expected else ""
            return Finding(self.id, status, self.statement + note, self.statement)
        if status == "skipped":
            return Finding(self.id, status, story, self.statement)
        if status == "failed" and expected:
            status, story = "known", f"Expected failure: {expected}\n{story}"
        elif (
            status == "failed"
            and not obstacle
            and (first := self.checks.first_to_report(self, options)) is not self
        ):
            detail = f"It fails too, most likely for the cause that {first.id} reports."
            return Finding(self.id, "skipped", detail, self.statement)
        detail = f"{story}\n\n{versions()}\nReplay: {self.replay(options)}"
        return Finding(self.id, status, detail, self.statement)

    def outcome(self, options: Options) -> Outcome:
        if options not in self.outcomes:
            self.outcomes[options] = self.told(options)
            specimens_of(self.checks, options).without_inputs.builds.free_memory()
        return self.outcomes[options]

    def told(self, options: Options) -> Outcome:
        verdict, specimens = verdict_on(self, options), specimens_of(self.checks, options)
        if failure := verdict.failure:
            inputs = failure.case["inputs"] if isinstance(failure.case["inputs"], tuple) else ()
            text, line = review(failure.error, specimens, inputs, self.inputs != "none")
            smallest = [f"Smallest inputs: {describe(inputs)}"] if inputs else []
            cause = f"Likely cause: {likely_cause(self.name, failure.error)}"
            path = next(iter(getattr(failure.error, "problems", [""])))
            story = "\n".join([self.statement, "", *smallest, text, cause])
            return Outcome("failed", story, line, "" if path.startswith("output") else path)
        if verdict.status == "skipped":
            return Outcome("skipped", verdict.reason_to_skip)
        for bug, shown in verdict.excused.values():
            text, _ = review(shown.error, specimens, (), False)
            lines = [f"Known Flax bug: {bug.summary}", self.statement, "", text, bug.advice or ""]
            return Outcome("known", "\n".join(lines))
        return Outcome("passed")

    def replay(self, options: Options) -> str:
        changed = {"profile": options.profile} if options.profile != "default" else {}
        settings = changed | ({} if options.seed is None else {"seed": options.seed})
        if self.node is None:
            given = {"only": self.name} | settings
            return f"check(subject, {', '.join(f'{k}={v!r}' for k, v in given.items())})"
        command = self.checks.command
        words = command(self.id) if command else ["pytest", self.node]
        return shlex.join([*words, *(f"--nnx-{name}={value}" for name, value in settings.items())])
