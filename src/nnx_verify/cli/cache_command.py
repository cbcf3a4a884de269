"""Show the cache's folder, environments and stored runs, or empty it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--runs", action="store_true", help="show or clear only the stored runs")


def execute(arguments: argparse.Namespace) -> int:
    from rich.filesize import decimal

    from nnx_verify.releases.cache import cache_folder, remove
    from nnx_verify.releases.errors import UsageError
    from nnx_verify.releases.stored_runs import runs_folder
    from nnx_verify.report.sentences import count

    root, runs = cache_folder(), runs_folder()
    folders = [each for each in ([runs] if arguments.runs else root.glob("*")) if each.is_dir()]
    if arguments.action == "clear":
        try:
            for folder in folders:
                remove(folder)
        except OSError as error:
            raise UsageError(f"Cannot clear {root}: {error}") from error
        print(f"Cleared {runs if arguments.runs else root}")
        return 0
    print(root)
    if (environments := root / "environments") in folders:
        folders.remove(environments)
        folders += [each for each in environments.iterdir() if each.is_dir()]
    for folder in sorted(folders):
        size = sum(file.lstat().st_size for file in folder.rglob("*"))
        held = f" ({count(len([*runs.glob('*.json')]), 'stored run')})" if folder == runs else ""
        print(f"{decimal(size):>10}  {folder.relative_to(root)}{held}")
    return 0
