"""The two bisections: among releases, each in its environment, and among commits, all in one."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from packaging.version import Version

from nnx_verify.cli.checking import (
    check,
    on_one_python,
    prepare,
    request_from,
    say,
    single,
    unavailable,
)
from nnx_verify.cli.output import deliver
from nnx_verify.cli.search import Search
from nnx_verify.releases import index
from nnx_verify.releases.bisection import first_change, first_commit
from nnx_verify.releases.errors import TargetError, UsageError
from nnx_verify.releases.history import Clone, Commit
from nnx_verify.releases.invocation import Request
from nnx_verify.releases.overlay import overlay, release_near
from nnx_verify.releases.suite import run_suite
from nnx_verify.releases.targets import OLDEST, GitUrl, Target, parse_target
from nnx_verify.report.model import Run

OTHER_OPTIONS = "GOOD and BAD must have the same options, which everything between them then gets."


def among_releases(arguments: argparse.Namespace, scratch: Path) -> int:
    releases, yanked = releases_between(arguments.good, arguments.bad)
    ends = releases[0], releases[-1]
    search = Search(
        arguments.id, ends, check, on_one_python(request_from(arguments), ends), scratch
    )
    if not search.differs(search.bad):
        return deliver(search.diff(*ends), arguments)
    return search.conclude(
        first_change(releases, search.differs),
        lambda target: f"{target.source}{' (yanked)' * (target in yanked)}",
        arguments,
    )


def releases_between(good_text: str, bad_text: str) -> tuple[list[Target], set[Target]]:
    """Every release from GOOD to BAD, and those of them that are yanked."""
    good, bad = single(parse_target(good_text)), single(parse_target(bad_text))
    if not (isinstance(good.source, Version) and isinstance(bad.source, Version)):
        raise UsageError("GOOD and BAD are versions or `latest`, or git refs with --repo.")
    if good.source >= bad.source:
        raise UsageError(f"GOOD ({good.source}) must be older than BAD ({bad.source}).")
    if replace(good, source=bad.source) != bad:
        raise UsageError(OTHER_OPTIONS)
    ends = [good.source, bad.source]
    offered = index.offered(f">={good.source},<={bad.source}")
    listed = sorted({*ends, *(version for version in offered if not version.is_prerelease)})
    hidden = [version for pair in pairwise(listed) for version in index.yanked_between(*pair)]
    targets = {version: replace(good, source=version) for version in sorted([*listed, *hidden])}
    return list(targets.values()), {targets[version] for version in targets.keys() - offered}


def among_commits(arguments: argparse.Namespace, scratch: Path) -> int:
    clone, request = Clone(arguments.repo), request_from(arguments)
    (good, options), (bad, other) = (
        end_in(clone, each) for each in (arguments.good, arguments.bad)
    )
    if replace(options, source=other.source) != other:
        raise UsageError(OTHER_OPTIONS)
    if not (fork := clone.fork_point(good, bad)):
        raise UsageError(f"GOOD and BAD share no history in {clone.path}. Is the clone shallow?")
    if fork == bad:
        raise UsageError(f"GOOD ({good}) must be older than BAD ({bad}).")
    for end in dict.fromkeys([other, options]):  # an old Flax may not import with a newer JAX
        run = runner_of(clone, end, request, scratch)
        search = Search(arguments.id, (good, bad), run, request, scratch)
        if not search.runs[good].environment.problem:
            break
    if not search.differs(bad):
        return deliver(search.diff(good, bad), arguments)
    if search.differs(fork) is not False:
        state = "cannot be run" if fork in search.skipped else "already differs from GOOD"
        raise UsageError(
            f"GOOD is not an ancestor of BAD, and the commit where they part {state}: "
            f"{fork.title}. Give a GOOD from BAD's own history."
        )
    found = first_commit(clone, clone.line(fork, bad), search.differs)
    status = search.conclude(found, lambda commit: commit.title, arguments)
    if (before := clone.version(found[0])) != (after := clone.version(found[-1])):
        say(
            f"Flax's version goes from {before} to {after} there. The suite picks its spellings "
            "and known bugs by version, so that alone may be the difference."
        )
    return status


def runner_of(
    clone: Clone, end: Target, request: Request, scratch: Path
) -> Callable[[Commit, Request], Run]:
    """Runs any commit with the packages of one end's release."""
    assert isinstance(end.source, Version)
    release = replace(end, source=release_near(end.source))
    say(f"Each commit runs with the packages of {release}.")
    python, package = overlay(prepare(release, request), scratch / f"environment-{end.source}")

    def run(commit: Commit, request: Request) -> Run:
        target = replace(release, source=GitUrl(commit.short))
        try:
            clone.extract(commit, package)
            return run_suite(target, python, request)[0]
        except TargetError as error:
            return unavailable(target, error)

    return run


def end_in(clone: Clone, text: str) -> tuple[Commit, Target]:
    """The commit of `REF,OPTION=...`, and its version with those options."""
    ref, comma, options = text.strip().partition(",")
    commit = clone.commit(ref)
    if not (version := clone.version(commit)):
        raise UsageError(f"{clone.path} is no Flax clone: {ref} has no flax/version.py to read.")
    if version < OLDEST:
        raise UsageError(f"{ref} is Flax {version}, and the suite runs on {OLDEST} and later.")
    return commit, parse_target(f"{version.public}{comma}{options}")
