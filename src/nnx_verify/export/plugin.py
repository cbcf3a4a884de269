"""Answers an order inside a target, once pytest has collected the checks."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest

from nnx_verify.export import ExportError
from nnx_verify.export.order import Order
from nnx_verify.plugin.items import check_of, options_of


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--nnx-export", metavar="FOLDER", type=Path, help="holds order.json")


@pytest.hookimpl(trylast=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    folder = session.config.getoption("nnx_export")
    order = Order(**json.loads((folder / "order.json").read_text("utf-8")))
    for check in map(check_of, session.items):
        if check and check.id == order.id:
            from nnx_verify.export.programs import program_for, tried  # Flax is known to import

            file = session.config.getoption("nnx_subjects", None)
            subjects, options = Path(file).resolve() if file else None, options_of(session.config)
            try:
                answer = asdict(tried(program_for(check, order, options, subjects)))
            except ExportError as error:
                answer = {"refusal": str(error)}
            (folder / "answer.json").write_text(json.dumps(answer), "utf-8")
