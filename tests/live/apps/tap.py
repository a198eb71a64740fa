"""Writes what passes leaf0's first port to the capture that TAP_FILE names."""

import os
import socket
import struct
import threading
from pathlib import Path

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, set_ev_cls

EVERY_PROTOCOL = 3
SO_RCVBUFFORCE = 33


class Tap(OSKenApp):
    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def on_switch(self, _event):
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 2**26)
        tap.bind(("leaf0-eth1", EVERY_PROTOCOL))
        threading.Thread(target=self.record, args=[tap], daemon=True).start()

    def record(self, tap):
        with Path(os.environ["TAP_FILE"]).open("wb", buffering=0) as capture:
            capture.write(struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
            for _ in range(10_000):
                frame = tap.recv(65535)
                capture.write(struct.pack("IIII", 0, 0, len(frame), len(frame)) + frame)
