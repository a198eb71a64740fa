"""The controller and Open vSwitch decide; the cache only repeats them."""

from pathlib import Path

from helpers import flows

APPS = Path(__file__).parent / "apps"
BEFORE_AND_AFTER = {"one": flows((0, 4), (0, 4, {"start": "1s"}), size="1MB")}


def sent(run):
    return {(q["node"], q["toward"], q["queue"]): q["sent_bytes"] for q in run["queues"]}


def spines(run, job="one"):
    return [connection["path"][1] for connection in run["jobs"][job]["connections"]]


def test_nothing_is_forwarded_without_rules_and_the_run_names_what_is_stuck(run_lab):
    run = run_lab(controller={"apps": []}, status=1)
    assert run["status"] == "stalled"
    assert run["totals"]["delivered_packets"] == 0
    assert run["totals"]["data_packets"] == run["totals"]["drops_by_cause"]["rule"] == 8 * 245
    assert run["jobs"]["one"]["flows"][0]["fct_us"] is None
    assert "h0>h4 of one, 1 MB short" in run["printed"]
    assert "leaf0 has no rule" in run["printed"]


def test_a_changed_rule_moves_traffic_to_another_queue(run_lab, tmp_path):
    apps = ["routing", "qos", str(APPS / "reclassify.py")]
    carried = sent(run_lab(controller={"apps": apps}, jobs=BEFORE_AND_AFTER))
    one_flow = 1_000_000 + 245 * 58 + 16
    assert carried["h0", "leaf0", 3] == 2 * one_flow
    assert carried["leaf1", "h4", 3] == carried["leaf1", "h4", 4] == one_flow
    assert f"tick at 0.6 s, now 0.6 s, {one_flow} bytes" in (tmp_path / "out0/lab.log").read_text()


def test_the_cache_and_open_vswitch_forward_alike(run_lab):
    pairs = [(n, (n + 4) % 8) for n in range(8)]
    runs = run_lab(
        jobs={
            "a": flows(*pairs[:6], size="100kB"),
            "b": flows(*pairs[6:], size="50kB", **{"class": "storage"}),
        },
        variants={"cache": {}, "ovs": {"datapath": "ovs"}},
    )
    assert sent(runs["cache"]) == sent(runs["ovs"])
    assert runs["cache"]["totals"]["slow_path_packets"] == 0
    assert runs["ovs"]["totals"]["slow_path_packets"] == 3 * runs["ovs"]["totals"]["sent_packets"]


def test_an_exception_in_an_app_fails_the_run_and_is_shown(run_lab, tmp_path):
    app = (APPS / "reclassify.py").read_text().replace('"leaf1"', '"leaf9"')
    (tmp_path / "broken.py").write_text(app)
    run = run_lab(controller={"apps": ["routing", "broken.py"]}, jobs=BEFORE_AND_AFTER, status=1)
    assert run["status"] == "failed"
    assert "ValueError: there is no switch 'leaf9'" in run["printed"]


def test_both_engines_give_each_flow_the_same_path(run_lab):
    keys = {
        "topology": "fat-tree-16",
        "seed": 5,
        "jobs": {
            "one": flows(*[(n % 8, 15 - n % 5) for n in range(32)], size="1kB"),
            "pinned": flows(*[(1, 9, {"via": "core1"})] * 4, size="1kB"),
        },
    }
    mininet, sim = (run_lab(f"--engine={engine}", **keys) for engine in ("mininet", "sim"))
    assert (mininet["engine"], sim["engine"]) == ("mininet", "sim")
    assert sent(mininet) == sent(sim)
    assert len(set(spines(sim))) == 4
    for job in keys["jobs"]:
        paths = [[c["path"] for c in run["jobs"][job]["connections"]] for run in (mininet, sim)]
        assert paths[0] == paths[1]
