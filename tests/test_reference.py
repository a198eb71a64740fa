"""The generated reference, and the JSON Schemas as an editor would use them."""

import contextlib
import json
import re

import pytest
import yaml
from helpers import CHECKOUT, plan_of
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator
from specimens import SCENARIO

from emulab import shipped, units
from emulab.scenario.reference import generated_files

DOCS = CHECKOUT / "docs"
SCENARIOS, TOPOLOGIES = (
    Draft7Validator(json.loads((DOCS / f"{name}.schema.json").read_text()))
    for name in ("scenario", "topology")
)


def test_the_committed_files_are_up_to_date():
    for name, text in generated_files().items():
        assert (DOCS / name).read_text("utf-8") == text, "run .venv/bin/python scripts/reference.py"


def test_the_reference_gives_a_keys_default_and_docstring_and_its_links_lead_somewhere():
    page = (DOCS / "reference.md").read_text("utf-8")
    assert "| `latency` | time | `0us` | The time to forward a packet. |" in page
    for name, anchor in re.findall(r"\]\(([\w.-]*)#([\w-]+)\)", page):
        headings = re.findall(r"(?m)^#+ (.*)", (DOCS / (name or "reference.md")).read_text("utf-8"))
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_everything_shipped_validates():
    for validator, files in ((SCENARIOS, shipped.scenarios()), (TOPOLOGIES, shipped.topologies())):
        assert files
        for path in files.values():
            assert validator.is_valid(yaml.safe_load(path.read_text())), path


def test_the_schema_takes_what_people_write_and_what_a_result_records(scenario_file):
    text = SCENARIO.replace("kind: flows", "kind: Flows").replace("100Gbps", "100 Gb/s")
    SCENARIOS.validate(yaml.safe_load(text))
    SCENARIOS.validate(plan_of(scenario_file(text)).scenario.settings())
    SCENARIOS.validate({"variants": {"small": {"topology": "one-switch"}}, "switch": None})


@pytest.mark.parametrize(
    "keys",
    [
        "swich: {}",
        "switch: {buffer: 10Gb}",
        "nic: {timeout: 5}",
        "nic: {retries: 1001}",
        "nic: {recovery: never}",
        "nic: {congestion_control: {name: dcqcn, gain: 1}}",
        "classes: {rdma: {pfc: perhaps}}",
        "topology: {leaves: 2, spines: 2}",
        "topology: {kind: fat-tree, leaves: 2, spines: 2, hosts_per_leaf: 2}",
        "jobs: {a: {src: h0, dst: h1}}",
        "jobs: {a: {kind: probe, src: h0}}",
        "jobs: {a: {kind: probe, src: h0, dst: h1, steps: 2}}",
    ],
)
def test_the_schema_refuses_a_mistake(keys):
    assert SCENARIOS.is_valid({"topology": "one-switch"})
    assert not SCENARIOS.is_valid({"topology": "one-switch"} | yaml.safe_load(keys))


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.sampled_from(["1", "1.5", ".5e3", "1_000 ", "+2"]),
    st.sampled_from(["", "k", "M", "g", "Gi", "mi", "u", "µ", "N"]),
    st.sampled_from(["", "B", "b", "bps", "B/s", "bit", "s", "SEC", "%"]),
)
def test_the_schema_takes_every_quantity_that_the_loader_does(number, prefix, unit):
    for kind in ("count", "share", "size", "rate", "time"):
        with contextlib.suppress(ValueError):
            getattr(units, f"parse_{kind}")(text := number + prefix + unit)
            assert Draft7Validator(SCENARIOS.schema["definitions"][kind]).is_valid(text)
