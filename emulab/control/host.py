"""The controller's process: runs os-ken with the scenario's apps, and says when they are done."""

import functools
import importlib.util
import inspect
import logging
import os
import queue
import socket
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection as Channel
from pathlib import Path
from typing import Any

from os_ken import cfg
from os_ken.base.app_manager import AppManager, OSKenApp
from os_ken.controller import controller, ofp_event
from os_ken.controller.controller import Datapath
from os_ken.controller.event import EventBase
from os_ken.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.lib import hub
from os_ken.ofproto import ofproto_v1_3

from emulab.control import api, ryu_alias
from emulab.control.activity import Watcher, timeouts_of
from emulab.scenario.controller import COUNTER_USES

_MAX_BACKLOG = 2**16


class _Task(EventBase):
    """Runs a function in an app's own thread, behind the events that it already has."""

    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__()
        self.work = work


class Supervisor(OSKenApp):
    OFP_VERSIONS = (ofproto_v1_3.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.connected: queue.Queue[Any] = queue.Queue()
        self.barriers: queue.Queue[tuple[int, int]] = queue.Queue()

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def on_connected(self, event: Any) -> None:
        self.connected.put(event.datapath)

    @set_ev_cls(ofp_event.EventOFPBarrierReply, MAIN_DISPATCHER)
    def on_barrier(self, event: Any) -> None:
        self.barriers.put((event.msg.datapath.id, event.msg.xid))

    @set_ev_cls(ofp_event.EventOFPErrorMsg, [CONFIG_DISPATCHER, MAIN_DISPATCHER])
    def on_error(self, event: Any) -> None:
        message = event.msg
        _quit(
            f"{api.lab().fabric.switch_with(message.datapath.id)} refused an app's message: "
            f"{ofproto_v1_3.ofp_error_code_to_str(message.type, message.code)}"
        )

    def drain(self, apps: list[Any], work: Callable[[], object] = lambda: None) -> None:
        """Return when the apps have handled the events that they have, and then done the work."""
        done: queue.Queue[object] = queue.Queue()
        for app in apps:
            self.send_event(app.name, _Task(lambda: done.put(work())))
        for _ in apps:
            done.get()

    def barrier(self, datapaths: list[Any]) -> None:
        """Return when the switches have handled all their messages, and we all of theirs."""
        awaited = set()
        for datapath in datapaths:
            barrier = datapath.ofproto_parser.OFPBarrierRequest(datapath)
            awaited.add((datapath.id, datapath.set_xid(barrier)))
            datapath.send_msg(barrier)
        while awaited:
            awaited.discard(self.barriers.get())


def _set_port(datapath: Any, number: int, is_down: bool) -> None:
    """Take a port out of service or back. Return when the switch has told the apps."""
    bit, address = ofproto_v1_3.OFPPC_PORT_DOWN, datapath.ports[number].hw_addr
    config = bit if is_down else 0
    datapath.send_msg(datapath.ofproto_parser.OFPPortMod(datapath, number, address, config, bit))
    for _ in range(10_000):
        port = datapath.ports[number]
        if bool(port.config & bit) == bool(port.state & ofproto_v1_3.OFPPS_LINK_DOWN) == is_down:
            return
        time.sleep(0.001)
    _quit(f"Open vSwitch did not report its port {number}")


def _refuse_counters(is_sim: bool) -> None:
    """The cache's packets reach no OpenFlow counter, so an app would be told wrong numbers."""
    send = Datapath.send_msg

    def checked(datapath: Any, message: Any, **options: Any) -> Any:
        use = "idle_timeout" if getattr(message, "idle_timeout", 0) else type(message).__name__
        if COUNTER_USES.match(f"{use}=1".encode()):
            _quit(f"an app uses {use}, which needs OpenFlow's counters; set datapath: ovs")
        if is_sim and (timeouts := timeouts_of(message)):  # only packets and ticks move its clock
            _quit(f"an app uses {min(timeouts)}, which sim's flow cache cannot; set datapath: ovs")
        return send(datapath, message, **options)

    Datapath.send_msg = checked


def _name_datapaths_early() -> None:
    """os-ken sets a datapath's id after it has told the apps, whose threads may be quicker."""
    to_event = ofp_event.ofp_msg_to_ev

    def named(message: Any) -> Any:
        if type(message).__name__ == "OFPSwitchFeatures":
            message.datapath.id = message.datapath_id
        return to_event(message)

    ofp_event.ofp_msg_to_ev = named


def _quit(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


class _QuitOnException(logging.Handler):
    """os-ken only logs what a handler raises. Going on would measure half of a policy."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("os_ken.") and (record.exc_info or "uncaught" in str(record.msg)):
            _quit(self.format(record))


def _import_app(index: int, path: Path) -> str:
    name = f"emulab_app_{index}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    classes = [c for _, c in inspect.getmembers(module, inspect.isclass) if c.__module__ == name]
    if (count := sum(issubclass(c, OSKenApp) for c in classes)) != 1:
        _quit(f"{path} must define one subclass of RyuApp or OSKenApp, not {count}")
    return name


def _listen_at(address: int | str) -> int | str:
    """Return the address in a form that is short enough for a socket."""
    if isinstance(address, int):
        options = ["--ofp-listen-host=127.0.0.1", f"--ofp-tcp-listen-port={address}"]
    else:
        path = Path(address)
        address = f"/proc/self/fd/{os.open(path.parent, os.O_PATH)}/{path.name}"
        options = [f"--ofp-listen-host={address}", f"--ofp-tcp-listen-port={api.OPENFLOW_PORT}"]
        # os-ken sets TCP_NODELAY on every connection, which a Unix socket refuses.
        controller.IPPROTO_TCP, controller.TCP_NODELAY = socket.SOL_SOCKET, socket.SO_KEEPALIVE
        hub.listen = functools.partial(hub.listen, backlog=_MAX_BACKLOG)  # all connect at once
    cfg.CONF(args=options, default_config_files=[])
    return address


def _wait_until_listening(address: int | str) -> None:
    """A switch that finds no controller waits a second before it tries again."""
    is_port = isinstance(address, int)
    for _ in range(500):
        with socket.socket(socket.AF_INET if is_port else socket.AF_UNIX) as probe:
            if probe.connect_ex(("127.0.0.1", address) if is_port else str(address)) == 0:
                return
        time.sleep(0.01)
    _quit("os-ken does not listen")


def main() -> None:
    calls, ticks = (Channel(int(descriptor)) for descriptor in sys.argv[1:3])
    briefing: api.Briefing = ticks.recv()
    watcher = Watcher()
    api.connect(calls, briefing, watcher.note_call)
    logging.basicConfig(level=logging.INFO, handlers=[_QuitOnException(), logging.StreamHandler()])
    logging.getLogger("os_ken").setLevel(logging.ERROR)
    address = _listen_at(briefing.address)

    ryu_alias.install()
    _name_datapaths_early()
    if briefing.scenario.datapath == "cache":
        _refuse_counters(briefing.is_sim)
    if briefing.is_sim:
        watcher.install()
    files = briefing.scenario.controller.app_files()
    sys.path += [str(path.parent) for path in files]  # an app may import its neighbours
    manager = AppManager.get_instance()
    names = [_import_app(index, path) for index, path in enumerate(files)]
    manager.load_apps([*names, __name__, "os_ken.controller.ofp_handler"])
    manager.instantiate_apps(**manager.create_contexts())
    supervisor = manager.applications[Supervisor.__name__]
    apps = [app for app in manager.applications.values() if type(app).__module__ in names]
    # On sim, those of os-ken that the apps have brought in must be done as well.
    awaited = list(manager.applications.values()) if briefing.is_sim else apps
    for app in awaited:
        app.register_handler(_Task, lambda task: task.work())
    supervisor.drain(awaited, watcher.note_event_loop)
    tickers = [app for app in apps if hasattr(app, "on_tick")]
    for app in tickers:
        if not getattr(app, "tick_seconds", 0) > 0:
            _quit(f"{app.name} has on_tick, so it needs a tick_seconds above 0")

    _wait_until_listening(address)
    ticks.send([app.tick_seconds for app in tickers])
    datapaths = [supervisor.connected.get() for _ in briefing.fabric.switches]
    by_id = {datapath.id: datapath for datapath in datapaths}
    while True:  # until the lab ends, which ends this process
        supervisor.drain(awaited)
        supervisor.barrier(datapaths)
        if briefing.is_sim:
            supervisor.drain(awaited)
        ticks.send(watcher.take())
        now, due, news = ticks.recv()
        for each in news:
            _set_port(by_id[briefing.fabric.datapath_id(each.switch)], each.port, each.is_down)
        for app in (tickers[index] for index in due):
            supervisor.send_event(app.name, _Task(functools.partial(app.on_tick, now)))


if __name__ == "__main__":
    try:
        main()
    except Exception:
        _quit(traceback.format_exc())  # os-ken's threads would keep the process alive
