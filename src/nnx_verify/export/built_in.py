"""The scripts of built-in laws and observations."""

from nnx_verify.engine.law import Law, PinnedBug
from nnx_verify.engine.observation import Observation, observe
from nnx_verify.engine.recipes import recipe
from nnx_verify.engine.runtime import law_conditions, versions
from nnx_verify.export import ExportError
from nnx_verify.export.carried import assert_as_before
from nnx_verify.export.literals import laid_out, literal
from nnx_verify.export.order import Order
from nnx_verify.export.script import Script
from nnx_verify.options import Options


def law_script(check: Law | PinnedBug, order: Order, options: Options) -> Script:
    law, symptom = (check.law, check.symptom) if isinstance(check, PinnedBug) else (check, None)
    case, origin = options.case if order.case is None else order.case, order.origin
    if case is None and symptom:
        case = recipe(symptom.smallest_case(law.subject))  # ours, and so free to use any expression
    elif case is None:
        finding, origin = law.run(options), f"It fails on {versions()}. {order.origin}"
        if finding.status == "skipped":
            raise ExportError(f"It does not run here: {finding.detail}.")
        if finding.case is None:
            bugs = (PinnedBug(law, each) for each in law.symptoms)
            known = [bug for bug in bugs if bug.run(options).status == "known"]
            if finding.status == "known" and known:
                return law_script(known[0], order, options)
            others = "".join(f"\nIts known failure exports as {bug.id}" for bug in known)
            raise ExportError(f"It holds on {versions()}, so it has no failing case.{others}")
        case = finding.case
    heading = [law.statement, f"From the law {check.id} of nnx-verify. {origin}"]
    if symptom:
        heading.append(f"Known failure in Flax {symptom.releases}: {symptom.summary}")
        heading.append(symptom.link or "")

    def original() -> None:
        with law_conditions():
            law.body(**arguments)

    script = Script(law.body, heading, [*law.needs, *(symptom.needs if symptom else ())], original)
    call, arguments = script.call_with(script.callee, case)
    script.lines += ["with law_conditions():", f"    {laid_out(call, 8)}"]
    return script


def observation_script(check: Observation, order: Order, options: Options) -> Script:
    before, origin, complete = order.before, order.origin, bool(order.complete)
    if not before:
        finding = check.run(options)
        if not finding.observed:
            raise ExportError(f"It does not run here: {finding.detail}.")
        before, origin = finding.observed, f"The values are those of {versions()}. {origin}"

    def original() -> None:
        for arguments, facts in zip(cases, before.values(), strict=True):
            assert_as_before(observe(check.body, arguments), facts, complete)

    heading = [check.statement, f"From the observation {check.id} of nnx-verify. {origin}"]
    script, cases = Script(check.body, heading, check.needs, original), []
    for case, facts in before.items():
        call, arguments = script.call_with("dict", case)
        cases.append(arguments)
        script.lines += [
            laid_out(call, 4, "case = ") if arguments else "case = {}",
            f"before = {literal(facts, 4)}",
            f"assert_as_before(observe({script.callee}, case), before, complete={complete})",
        ]
    return script
