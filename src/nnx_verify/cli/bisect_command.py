"""Find the first release from GOOD to BAD where one law or observation changed.

With --repo, GOOD and BAD are git refs of a Flax clone, and the answer is a commit.
"""

import argparse
import tempfile
from pathlib import Path

from nnx_verify.cli.options import add_report_options, add_rerun_option, add_suite_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id from `list` or `diff`")
    parser.add_argument("good", metavar="GOOD", help="a version or ref from before the change")
    parser.add_argument("bad", metavar="BAD", help="a version or ref from after it, or `latest`")
    parser.add_argument(
        "--repo",
        metavar="PATH",
        type=lambda text: Path(text).expanduser(),
        help="search the commits of this Flax clone, which is only read",
    )
    add_report_options(parser)
    add_suite_options(parser)
    add_rerun_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    from nnx_verify.cli.bisections import among_commits, among_releases
    from nnx_verify.cli.output import check_destinations

    check_destinations(arguments)
    with tempfile.TemporaryDirectory(prefix="nnx-verify-") as scratch:
        return (among_commits if arguments.repo else among_releases)(arguments, Path(scratch))
