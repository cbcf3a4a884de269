"""`python -m nnx_verify` is the `nnx-verify` command."""

from nnx_verify.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
