"""Congestion-control plug-ins: what one is made of. The shipped ones are the other files here."""

from emulab.congestion.base import Ack, CongestionControl, Hop
from emulab.quantities import Period, Rate, Share, Size, Time

__all__ = ["Ack", "CongestionControl", "Hop", "Period", "Rate", "Share", "Size", "Time"]
