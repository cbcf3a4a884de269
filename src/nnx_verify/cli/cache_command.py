"""Show the cache's folder and environments, or empty it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")


def execute(arguments: argparse.Namespace) -> int:
    from rich.filesize import decimal

    from nnx_verify.releases.cache import cache_folder, remove
    from nnx_verify.releases.errors import UsageError

    root = cache_folder()
    if arguments.action == "clear":
        try:
            for folder in filter(lambda each: each.is_dir(), list(root.glob("*"))):
                remove(folder)
        except OSError as error:
            raise UsageError(f"Cannot clear {root}: {error}") from error
        print(f"Cleared {root}")
        return 0
    print(root)
    for folder in sorted([*root.glob("*"), *root.glob("environments/*")]):
        if folder.is_dir() and folder != root / "environments":
            size = sum(file.lstat().st_size for file in folder.rglob("*"))
            print(f"{decimal(size):>10}  {folder.relative_to(root)}")
    return 0
