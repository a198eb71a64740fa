"""What a sweep asks of a Dask cluster. tests/live/test_sweeps.py has a real one."""

import asyncio
import socket
import sys
import threading
from types import SimpleNamespace

import pytest
from sweep_helpers import make_certificates, refusal

from emulab.errors import BadInput, LabError
from emulab.tools.sweep import cluster, digests, worker
from emulab.tools.sweep.axes import Axis
from emulab.tools.sweep.grid import make_grid
from emulab.tools.sweep.point import Order, Outcome


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("sweep") / "tls")


def test_nothing_but_mutual_tls_is_even_connected_to(scenario_file, tls):
    path = scenario_file()
    with socket.create_server(("127.0.0.1", 0)) as server:
        place = f"127.0.0.1:{server.getsockname()[1]}"
        for address in (place, f"tcp://{place}", f"ws://{place}"):
            assert "write tls://" in refusal(path, "--scheduler", address, *tls("client"))
        secure = [path, "--scheduler", f"tls://{place}"]
        assert "needs --tls-cert, --tls-key" in refusal(*secure, *tls("client")[:2])
        assert "and its key" in refusal(*secure, *tls("client")[:4], *tls("worker")[4:])
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_without_dask_the_extra_is_named(scenario_file, tls, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tls://127.0.0.1:{server.getsockname()[1]}"
        assert ".[dask]" in refusal(scenario_file(), "--scheduler", address, *tls("client"))


def test_a_worker_with_an_open_door_other_code_or_other_files_is_unfit(tmp_path):
    doors = [SimpleNamespace(listen_address=f"{kind}://127.0.0.1:1") for kind in ("tls", "tcp")]
    server = SimpleNamespace(listeners=doors, state=SimpleNamespace(nthreads=1))
    (tmp_path / "law.py").write_text("# theirs")
    files = {str(tmp_path / name): "ours" for name in ("trace.json", "law.py")}
    faults, _ = asyncio.run(worker.examine_worker("0.0.1", files, "sim", False, server))
    expected = ("listens on tcp://", "the sweep 0.0.1", "trace.json is missing", "law.py differs")
    assert all(words in fault for words, fault in zip(expected, faults[:4], strict=True))
    (fault,) = worker.examine_scheduler(digests.of_code(), server)
    assert "listens on tcp://" in fault


class Client:
    """Stands in for Dask's. The point `deadly` takes its worker with it, and another joins."""

    status = "running"

    def __init__(self, workers, deadly=None):
        self.workers, self.deadly, self.given = list(workers), deadly, []

    def close(self, **_):
        self.status = "closed"

    def wait_for_workers(self, *_, **__):
        assert self.workers

    def run_on_scheduler(self, *_):
        return []

    def nthreads(self):
        return dict.fromkeys(self.workers, 1)

    def run(self, *_, workers, on_error):
        return {name: ImportError("emulab") if name == "bare" else ([], 1) for name in workers}

    def submit(self, _, order, key, workers):
        self.given.append((order.point.name, *workers))
        if dies := order.point.name == self.deadly:
            self.workers[self.workers.index(*workers)] += "+"
        return SimpleNamespace(
            done=lambda: not dies, result=lambda timeout: Outcome("done"), release=lambda: None
        )


@pytest.fixture
def connect(scenario_file, monkeypatch):
    grid = make_grid(scenario_file(), [Axis("nic.payload", ("512", "1024", "2048"))])
    monkeypatch.setattr(cluster, "_LOOK_WALL_SECONDS", 0)
    monkeypatch.setattr(cluster, "_POLL_WALL_SECONDS", 0.001)

    def outcomes(client, say=print):
        monkeypatch.setattr(cluster, "_connect", lambda _: client)
        orders = [Order(point, {}, grid.code) for point in grid.points]
        return cluster.Cluster(None, grid, None, say).run(orders, threading.Event())

    return outcomes


def test_an_unfit_worker_is_refused_at_the_start_and_left_out_later(connect):
    with pytest.raises(BadInput, match=r"worker bare: .*install the same emulab"):
        connect(Client(["fit", "bare"]))
    client, said = Client(["fit"]), []
    outcomes = connect(client, said.append)
    client.workers.append("bare")
    assert [outcome.worker for _, outcome in outcomes] == ["fit"] * 3
    assert said[0].startswith("Not using worker bare")


def test_a_point_that_kills_its_workers_fails_the_third_time_and_alone(connect):
    client = Client(["a", "b"], deadly="0002")
    outcomes = sorted((order.point.name, outcome.result) for order, outcome in connect(client))
    assert outcomes[::2] == [("0001", "done"), ("0003", "done")]
    assert "lost its worker 3 times" in outcomes[1][1]
    assert sorted(name for name, _ in client.given) == ["0001", *["0002"] * 3, "0003"]


def test_a_lost_scheduler_fails_no_point(connect):
    client = Client(["a"], deadly="0001")
    outcomes = connect(client)
    client.status = "connecting"
    with pytest.raises(LabError, match="scheduler is lost"):
        next(outcomes)
