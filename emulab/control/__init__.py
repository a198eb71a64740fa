"""What a controller app can ask of the lab, beyond OpenFlow."""

from emulab.control.api import CLASSIFY_TABLE, ROUTE_TABLE, EcnCurve, LabApi, QueueStats, lab

__all__ = ["CLASSIFY_TABLE", "ROUTE_TABLE", "EcnCurve", "LabApi", "QueueStats", "lab"]
