"""The Python API on real labs."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sweep_helpers import block_of

import emulab
from emulab.engine.base import Watcher


def test_the_manuals_example_runs_off_the_main_thread(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    with ThreadPoolExecutor(1) as thread:  # where installing a signal handler would raise
        thread.submit(exec, block_of("python.md", "python"), names).result()
    assert "dcqcn, seed 1: complete, valid" in capsys.readouterr().out
    assert names["fct_us"].shape == (4,)
    assert names["fct_us"].max() > 4e6 / 12_500  # 4 MB through one port of 100 Gb/s
    assert names["time_us"].shape == names["queue_bytes"].shape
    assert names["queue_bytes"].max() == names["peak_bytes"]
    assert 400e3 < names["peak_bytes"] < 3e6  # above kmin, and below the three flows that must wait


def test_keyboard_interrupt_ends_the_lab(scenario_file, monkeypatch):
    def children():
        return set(Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())

    def interrupt(*_):
        labs.update(children() - before)
        signal.raise_signal(signal.SIGINT)

    before, labs = children(), set()
    monkeypatch.setattr(Watcher, "on_progress", interrupt)
    endless = emulab.load(scenario_file(topology="one-switch", engine="mininet"))
    endless = endless.change({"jobs.one.flows.0.size": "100GB"})
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        with pytest.raises(KeyboardInterrupt):
            endless.run()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert labs
    assert not labs & children()

    (stop := threading.Event()).set()
    with pytest.warns(emulab.UnsoundWarning):
        assert [run.status for run in endless.run(stop=stop)] == ["interrupted"]
