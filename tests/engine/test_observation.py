from nnx_verify.engine.observation import Observation, outcome
from nnx_verify.options import Options


def fail(message):
    raise ValueError(message)


def recorded(body):
    return Observation("topic.fact", body, [{}], "silent", ()).run(Options())


def test_an_error_is_recorded_by_its_kind_with_the_message_beside_it():
    finding = recorded(lambda: {"a": outcome(lambda: fail("No mesh.\nMore.")), "b": 1})
    assert finding.observed == {"": {"a": "raises ValueError", "b": 1}}
    assert type(finding.observed[""]["a"]) is str
    assert finding.messages == {"": {"a": "No mesh."}}


def test_an_error_of_the_whole_case_keeps_its_message():
    finding = recorded(lambda: fail("No mesh."))
    assert finding.observed == {"": {"raises": "ValueError"}}
    assert finding.messages == {"": {"raises": "No mesh."}}


def test_a_message_holds_no_address_or_path():
    finding = recorded(lambda: fail("<A at 0x7f3a> id=1403928 in '/home/me/a.py' at a/b/c"))
    assert finding.messages[""]["raises"] == "<A at ...> id=... in '...' at a/b/c"
