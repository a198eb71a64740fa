"""Files as people save and type them give the clean form's result, or a message with the cause."""

import gzip
import io
import json
import tarfile

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from specimens import ODD_VALUES, SCENARIO, SPECIMENS, TEXTS, keys_in, read_as

from emulab.errors import BadInput
from emulab.model.plan import make_plans

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "no last line end": lambda text: text.rstrip().encode(),
    "blanks": lambda text: f"\n{text}\n".replace("\n", " \t\n").encode(),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my files")


@pytest.fixture(scope="module")
def clean(folder):
    return {name: read_as(name, raw, folder) for name, (raw, _) in SPECIMENS.items()}


def edited(old, new):
    assert old in SCENARIO
    return SCENARIO.replace(old, new).encode()


@pytest.mark.parametrize("name", TEXTS)
def test_a_text_reads_alike_however_it_was_saved(name, folder, clean):
    for way, save in SAVED.items():
        assert read_as(name, save(TEXTS[name][0]), folder) == clean[name], way


@pytest.mark.parametrize("name", sorted(SPECIMENS.keys() - {"scenario", "topology", "result"}))
def test_another_tools_file_may_be_gzipped(name, folder, clean):
    assert read_as(name, gzip.compress(SPECIMENS[name][0]), folder) == clean[name]


@pytest.mark.parametrize("name", ["hpcc-topology", "flows", "sizes", "aicb"])
def test_a_table_may_have_tabs_and_comments(name, folder, clean):
    text = "# mine\n" + TEXTS[name][0].replace(" ", "\t").replace("\n", "  # 1 2 3\n")
    assert read_as(name, text.encode(), folder) == clean[name]


@pytest.mark.parametrize("name", ["scenario", "topology"])
@pytest.mark.parametrize("layout", [{"indent": "\t"}, {"separators": (",", ":")}])
def test_json_may_stand_for_yaml(name, layout, folder, clean):
    keys = {"$schema": "scenario.schema.json", **yaml.safe_load(TEXTS[name][0])}
    assert read_as(name, json.dumps(keys, **layout).encode(), folder) == clean[name]


def test_an_emoji_in_json_is_one_character(folder):
    keys = yaml.safe_load(SCENARIO) | {"description": "\U0001f680"}
    assert "\U0001f680" in read_as("scenario", json.dumps(keys).encode(), folder).decode()


@pytest.mark.parametrize(
    ("old", "spellings"),
    [
        ("100Gbps", ["100G", "100 Gb/s", "100gbit", "1e11bps", "100\xa0Gbps"]),
        ("start: 1us", ["start: 1µs", "start: 1 US", "start:\xa01000ns"]),
        ("size_per_rank: 1MB", ["size_per_rank: 1e6", "size_per_rank: '1_000_000'"]),
        ("pfc: false", ["pfc: off", "pfc: no", "pfc: FALSE", "pfc: 0"]),
        ("watchdog: off", ["watchdog: No", "watchdog: null"]),
        ("kind: flows", ["kind: FLOWS", "kind: ' flows '"]),
        ("class: rdma", ["class: RDMA"]),
        ("routing, qos", ["Routing,QoS"]),
        ("name: dcqcn", ["name: DCQCN"]),
        ("[leaf0, spine1]", ["[Leaf0, SPINE1]"]),
        ("src: h0", ["src: H0"]),
        ("[3, 5]", ["[3,5]"]),
        ("networks:", ["tcp:\ncapture:\nnetworks:"]),
    ],
)
def test_ordinary_spellings_give_the_same_scenario(old, spellings, folder, clean):
    for new in spellings:
        assert read_as("scenario", edited(old, new), folder) == clean["scenario"], new


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("32MiB", "10Gb", ":11: switch.buffer: 10Gb reads as bits"),
        ("start: 1us", "start: 1,5 ms", ":22: the comma in 1,5 ms is ambiguous"),
        ("per_rank: 1MB", "per_rank: 1,5MB", "the comma in 1,5MB is ambiguous"),
        ("per_rank: 1MB", "per_rank: 1,000,000", "the comma in 1,000 is ambiguous"),
        ("g: 0.5", "g: 0,5", "the comma in 0,5 is ambiguous"),
        ("[1kB, 2kB]", "[1,5kB]", "the comma in 1,5kB is ambiguous"),
        ("[1kB, 2kB]", "[1,500, 2,500]", "the comma in 1,500 is ambiguous"),
        ("per_rank: 1MB", "per_rank: 1, 5MB", "jobs.save.5MB: unknown key"),
        ("rate: 100Gbps", "rate:400Gbps", ":6: put a space after the colon in rate:400Gbps"),
        ("rate: 100Gbps", "rate 400Gbps", "topology.link.rate 400Gbps: unknown key"),
        ("networks:", "swich:\nnetworks:", "swich: unknown key; did you mean switch?"),
        ("buffer: 32MiB", "buffer: ", ":11: switch.buffer: has no value"),
        ("ping: null", "ping: ", "jobs.ping: has no value; give one, or write null"),
        ("via: spine0", "via: ''", "via: is empty"),
        ("  rdma: {", "  RDMA: {", "write RDMA as rdma"),
        ("  spines: 2", "  spines: 2\n  spines: 4", "given twice, first on line 4"),
        ("  spines: 2", "\tspines: 2", ":4: not valid YAML: a tab"),
        ("  spines: 2", "   spines: 2", ":4: not valid YAML: a colon .* indent the line"),
        ("name: café", "```yaml", "remove the code fence"),
        ("café", r'"C:\Users\me"', "a backslash in double quotes"),
        ("café", "\x1b[1m", ":1: not valid YAML: the unprintable character U.001B"),
        ("café", r'"\UFFFFFFFF"', "out of range"),
        ("routing", r'"a\0.py"', "cannot hold the character"),
        pytest.param("routing", "a" * 300 + ".py", "there is no file", id="long name"),
    ],
)
def test_a_slip_is_refused_with_its_cause(old, new, cause, folder):
    with pytest.raises(BadInput, match=cause):
        read_as("scenario", edited(old, new), folder)


def tar_archive():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("trace"))
    return packed.getvalue()


@pytest.mark.parametrize("name", ["scenario", "aicb"])
def test_what_is_not_the_file_itself_is_named(name, folder):
    for raw, cause in (
        (b"PK\x03\x04", "zip archive"),
        (tar_archive(), "tar archive"),
        (rb"{\rtf1\ansi}", "rich text"),
        (b"\n<!DOCTYPE html>", "web page"),
    ):
        with pytest.raises(BadInput, match=cause):
            read_as(name, raw, folder)


def test_a_legacy_encoding_is_not_guessed(folder):
    with pytest.raises(BadInput, match=":1: this is not UTF-8 text"):
        read_as("scenario", SCENARIO.encode("cp1252"), folder)


def test_a_path_may_have_backslashes_and_a_shipped_name_capitals(folder):
    (folder / "my racks").mkdir()
    (folder / "my racks/a.yaml").write_text("{leaves: 1, spines: 0, hosts_per_leaf: 7}")
    for topology, hosts in ((r"my racks\a.yaml", 7), ("Mesh-4", 8)):
        text = f"topology: {topology}\njobs: {{a: {{kind: probe, src: h0, dst: h1}}}}"
        assert json.loads(read_as("scenario", text.encode(), folder))[0][0]["hosts"] == hosts


PIECES = [
    b"",
    b"0",
    b"-1",
    b"1e99",
    b"nan",
    b"null",
    b"[",
    b"{}",
    b",",
    b":",
    b"\n",
    b"\0",
    b"\xff",
]
EDITS = st.tuples(st.integers(0, 999), st.integers(0, 8), st.sampled_from(PIECES))


@pytest.mark.parametrize("name", SPECIMENS)
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(edits=st.lists(EDITS, min_size=1, max_size=2), is_cut=st.booleans())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(name, folder, edits, is_cut):
    raw = SPECIMENS[name][0]
    for place, length, piece in edits:
        at = len(raw) * place // 1000
        raw = raw[:at] + piece + raw[at + length :] * (not is_cut)
    try:
        outcome = [read_as(name, raw, folder).decode()]
    except BadInput as error:
        outcome = [problem for problem in error.problems if str(folder) in problem]
    assert outcome, "a refusal names the file"


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(data=st.data())
def test_any_key_with_an_odd_value_is_planned_or_refused_by_name(folder, clean, data):
    ((_, effective),) = json.loads(clean["scenario"])
    key = data.draw(st.sampled_from(list(keys_in(effective))))
    (path := folder / "rack.yaml").write_text(SCENARIO, "utf-8")
    try:
        outcome = make_plans(str(path), [f"{key}={data.draw(st.sampled_from(ODD_VALUES))}"])
    except BadInput as error:
        outcome = [
            problem for problem in error.problems if problem.startswith(("--set", str(path)))
        ]
    assert outcome, "a refusal names its place"
