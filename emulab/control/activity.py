"""Watches what the apps send, so that sim knows when they are done, and what they use."""

import threading
from typing import Any

from os_ken.base.app_manager import OSKenApp
from os_ken.controller.controller import Datapath

from emulab.control.api import Activity

# os-ken's own part of the protocol, which it speaks from each connection's threads.
_HANDSHAKE = frozenset(
    ("OFPHello", "OFPFeaturesRequest", "OFPPortDescStatsRequest", "OFPEchoRequest", "OFPEchoReply")
)


class Watcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._activity = Activity()
        self._event_loops: set[threading.Thread] = set()

    def install(self) -> None:
        send_message, send_event = Datapath.send_msg, OSKenApp._send_event

        def watched_message(datapath: Any, message: Any, *more: Any, **options: Any) -> Any:
            self._note_message(message)
            return send_message(datapath, message, *more, **options)

        def watched_event(app: Any, event: Any, state: Any) -> Any:
            if threading.current_thread() in self._event_loops:
                with self._lock:
                    self._activity.is_busy = True
            return send_event(app, event, state)

        Datapath.send_msg, OSKenApp._send_event = watched_message, watched_event

    def note_event_loop(self) -> None:
        """Call it in the thread that runs an app's handlers."""
        self._event_loops.add(threading.current_thread())

    def note_call(self) -> None:
        if self._is_own_thread():
            with self._lock:
                self._activity.has_own_threads = True

    def _is_own_thread(self) -> bool:
        thread = threading.current_thread()
        return thread not in self._event_loops and thread is not threading.main_thread()

    def _note_message(self, message: Any) -> None:
        kind = type(message).__name__
        with self._lock:
            activity = self._activity
            if self._is_own_thread():
                activity.has_own_threads |= kind not in _HANDSHAKE
            elif kind != "OFPBarrierRequest" or threading.current_thread() in self._event_loops:
                activity.is_busy = True
            if kind == "OFPMeterMod":
                activity.has_meters = True
            elif kind == "OFPPacketOut":
                activity.packet_out_queues |= _queues_of(message.actions)
            else:
                activity.timeouts |= set(timeouts_of(message).values())

    def take(self) -> Activity:
        with self._lock:
            activity, self._activity = self._activity, Activity()
        return activity


def timeouts_of(message: Any) -> dict[str, int]:
    """Return the seconds of each timeout that a message sets, or that its learn actions will."""
    actions = (
        a for each in getattr(message, "instructions", ()) for a in getattr(each, "actions", ())
    )
    return {
        name: seconds
        for holder in (message, *actions)
        for name in ("idle_timeout", "hard_timeout")
        if (seconds := getattr(holder, name, 0))
    }


def _queues_of(actions: Any) -> dict[int, int]:
    queues, queue = {}, None
    for action in actions or ():
        if (kind := type(action).__name__) == "OFPActionSetQueue":
            queue = action.queue_id
        elif queue is not None and kind in ("OFPActionOutput", "OFPActionGroup"):
            queues[getattr(action, "port", 0)] = queue
    return queues
