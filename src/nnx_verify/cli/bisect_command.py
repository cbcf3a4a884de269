"""Find the first release from GOOD to BAD where one law or observation changed."""

import argparse

from nnx_verify.cli.options import add_report_options, add_suite_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id from `list` or `diff`")
    parser.add_argument("good", metavar="GOOD", help="a version from before the change")
    parser.add_argument("bad", metavar="BAD", help="a version from after it, or `latest`")
    add_report_options(parser)
    add_suite_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    import tempfile

    from nnx_verify.cli import exit_status
    from nnx_verify.cli.checking import on_one_python, request_from
    from nnx_verify.cli.output import check_destinations, deliver
    from nnx_verify.cli.search import Search, releases_between
    from nnx_verify.releases.bisection import first_change

    check_destinations(arguments)
    releases, yanked = releases_between(arguments.good, arguments.bad)
    good, bad = releases[0], releases[-1]
    request = on_one_python(request_from(arguments), [good, bad])
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as state:
        search = Search(arguments.id, good, request, state)
        if not search.differs(bad):
            return deliver(search.diff(good, bad), arguments)
        last_alike, *untried, first = first_change(releases, search.differs)
    deliver(search.diff(last_alike, first), arguments)
    if search.diff(first, bad).differences:
        print(f"It changes again between {first.source} and {bad.source}.")
    if untried:
        names = ", ".join(str(target.source) for target in untried)
        print(f"{arguments.id} first changed in {first.source}, or in {names} (could not be run).")
        return exit_status.UNAVAILABLE
    print(f"{arguments.id} first changed in {first.source}{' (yanked)' * (first in yanked)}.")
    return exit_status.FOUND
