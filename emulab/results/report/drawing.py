"""A drawing of the fabric, with its links coloured by load."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

import matplotlib
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from emulab.results.format import Link
from emulab.results.report.figures import rendered
from emulab.results.report.panels import ALARM
from emulab.scenario.fields import MAIN_NETWORK, NVLINK

MAX_PANELS = 12
_IDLE = "#d9d9d9"
_LOADS = LinearSegmentedColormap.from_list(
    "loads", matplotlib.colormaps["viridis_r"](np.linspace(0.08, 1, 8))
)
_MAX_LABELS = 18  # in a tier
Place = tuple[float, float]


def _is_host(node: str) -> bool:
    return bool(re.fullmatch(r"h\d+", node))


def _in_order(node: str) -> tuple[str, int]:
    stem = node.rstrip("0123456789")
    return stem, int(node[len(stem) :] or 0)


def _tiers(links: Sequence[Link]) -> dict[str, int]:
    """Count the links up from the hosts. NVSwitches go below them."""
    graph = nx.Graph([link.between for link in links if link.network != NVLINK])
    graph.add_nodes_from(end for link in links for end in link.between if _is_host(end))
    layers = nx.bfs_layers(graph, list(filter(_is_host, graph)))
    tiers = {node: tier for tier, nodes in enumerate(layers) for node in nodes}
    return {end: -1 for link in links for end in link.between} | tiers


def _rows(tiers: Mapping[str, int]) -> dict[str, Place]:
    places: dict[str, Place] = {}
    for tier in set(tiers.values()):
        nodes = sorted((node for node in tiers if tiers[node] == tier), key=_in_order)
        places |= {n: ((i + 0.5) / len(nodes), max(tier, -0.6)) for i, n in enumerate(nodes)}
    return places


def _circle(tiers: Mapping[str, int], links: Sequence[Link]) -> dict[str, Place]:
    """For switches that are linked as equals: they form a ring, with their hosts around it."""
    switches = sorted((node for node in tiers if not _is_host(node)), key=_in_order)
    step = 2 * math.pi / len(switches)
    polar = {switch: (1.0, place * step) for place, switch in enumerate(switches)}
    homes = {link.between[0]: link.between[1] for link in links[::-1] if _is_host(link.between[0])}
    for switch in switches:
        hosts = sorted((host for host in homes if homes[host] == switch), key=_in_order)
        for place, host in enumerate(hosts):
            polar[host] = 1.5, polar[switch][1] + ((place + 0.5) / len(hosts) - 0.5) * step * 0.6
    return {node: (r * math.sin(angle), r * math.cos(angle)) for node, (r, angle) in polar.items()}


def _draw_fabric(panel: Axes, links: Sequence[Link], colours: ScalarMappable) -> None:
    tiers = _tiers(links)
    is_flat = any(tiers[link.between[0]] == tiers[link.between[1]] > 0 for link in links)
    places = _circle(tiers, links) if is_flat else _rows(tiers)
    width = 2.2 if len(links) < 60 else 1.0 if len(links) < 400 else 0.4
    sizes, parallel = Counter(tiers.values()), Counter(tuple(link.between) for link in links)
    drawn: Counter[tuple[str, ...]] = Counter()
    halves = []
    for link in links:
        ends, key = np.array([places[end] for end in link.between]), tuple(link.between)
        along = ends[1] - ends[0]
        aside = np.array([-along[1], along[0]]) * 0.08 if is_flat else np.array([0.012, 0])
        middle = ends.mean(axis=0) + aside * (drawn[key] - (parallel[key] - 1) / 2) * 2
        drawn[key] += 1
        for end, load, paused_us in zip(ends, link.load, link.paused_us, strict=True):
            halves.append((load, [end, middle]))
            if paused_us:
                spot = end + (middle - end) * 0.55
                panel.plot(
                    *spot, "D", color=ALARM, mec="white", mew=0.5, ms=2 + 2 * width, zorder=4
                )
        if link.failed:
            panel.plot(*middle, "X", color="black", mec="white", ms=11, zorder=5)
    halves.sort(key=lambda half: half[0])
    tints = [colours.to_rgba(np.array([load]))[0] if load else _IDLE for load, _ in halves]
    lines = [np.array(line) for _, line in halves]
    panel.add_collection(LineCollection(lines, colors=tints, linewidths=width))
    for node, (x, y) in places.items():
        if sizes[tiers[node]] <= _MAX_LABELS:
            box = {
                "boxstyle": "round" if _is_host(node) else "square",
                "fc": "white",
                "ec": "#777777",
            }
            name = node.rpartition("-")[2]
            panel.text(x, y, name, ha="center", va="center", fontsize=7, bbox=box, zorder=6)
    crowded = [places[node] for node in places if sizes[tiers[node]] > _MAX_LABELS]
    if crowded:
        panel.plot(*np.transpose(crowded), "s", color="#444444", ms=1 + width, zorder=3)
    panel.margins(0.03, 0.08)
    panel.autoscale_view()


def _draw(variants: Mapping[str, Sequence[Link]], caption: str) -> Figure:
    panels: dict[str, list[Link]] = {}
    for variant, links in variants.items():
        for link in links:
            network = MAIN_NETWORK if link.network == NVLINK else link.network
            title = variant if network == MAIN_NETWORK else f"{variant}: {network}"
            panels.setdefault(title, []).append(link)
    shown = list(panels.items())[:MAX_PANELS]
    every = [link for _, links in shown for link in links]
    columns = 2 if len(shown) > 1 and len(every) / len(shown) < 60 else 1
    rows = -(-len(shown) // columns)
    figure = Figure(figsize=(12, rows * (2.9 if columns > 1 else 3.8) + 0.5), layout="constrained")
    colours = ScalarMappable(Normalize(0, max(max(link.load) for link in every) or 1), _LOADS)
    grid = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in grid:
        panel.set_axis_off()
    for panel, (title, links) in zip(grid, shown, strict=False):
        panel.set_title(title, fontweight="bold")
        _draw_fabric(panel, links, colours)
    bar = figure.colorbar(
        colours, ax=grid, label=caption, pad=0.01, shrink=1 / rows**0.5, aspect=30
    )
    bar.formatter = PercentFormatter(1)
    marks = {
        ("D", ALARM, "this port was paused, or ran out of credit"): any(
            any(e.paused_us) for e in every
        ),
        ("X", "black", "this link went down"): any(link.failed for link in every),
    }
    handles = [
        Line2D([], [], marker=marker, color=colour, label=label, linestyle="")
        for (marker, colour, label), is_used in marks.items()
        if is_used
    ]
    if handles:
        figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
    return figure


def fabric_drawing(variants: Mapping[str, Sequence[Link]], caption: str, file_format: str) -> bytes:
    """Each half of a link shows what the nearer end sends."""
    return rendered(lambda: _draw(variants, caption), file_format)
