"""What the rest of emulab may ask about a kind of job."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Traits:
    # What each of its times is the time of, as in "median step".
    round_name: str = "round"
    # How the time line shows those times.
    plot: Literal["bars", "dots", "shade"] | None = None
    # Whether a whole round is a result, and not only the transfers in it.
    times_rounds: bool = False
    # It sends as fast as it can, over `nic.queue_pairs` queue pairs.
    is_bulk: bool = True
    # It sends at a stated rate, and is judged by its goodput.
    is_paced: bool = False
    # It only measures, and so is no load on the fabric.
    is_probe: bool = False
    # Its ranks take steps together, and checkpoints and loaders can be attached to it.
    is_stepped: bool = False
    # Its steps keep GPUs busy, and can be scaled.
    computes: bool = False
    # It moves a fixed load with no GPUs. Without a stepped job, `advise` cuts its time.
    is_transfer: bool = False
    is_storage: bool = False
    # Each of its flows is sampled and reported.
    has_flows: bool = False
    # Each of its collectives is plotted.
    plots_collectives: bool = False
    # It runs a real program, and so needs the hosts' kernels.
    runs_program: bool = False
    # For an attached job, the part of `time_went_us` that holds the waits for it.
    wait_part: str = ""
