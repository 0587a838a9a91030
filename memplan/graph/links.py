"""The optional aliases of a graph that some plan, in some order, might take."""

from __future__ import annotations

from memplan.graph.aliases import Aliases, same_extent
from memplan.graph.demands import Disagreement
from memplan.graph.flow import Flow, Link


def open_links(views: Aliases) -> tuple[list[Link], list[str]]:
    """The links, and why pins or banks rule out others. `views` has joined only the views."""
    flow, links, refusals = views.flow, [], []
    built_from_parts = {part.output for part in flow.parts}
    for link in (*flow.parts, *flow.in_place):
        if not (flow.size[link.output] and flow.size[link.input]):
            continue
        if link.kind == "in_place" and (
            flow.kept[link.input]
            or flow.size[link.output] > flow.size[link.input]
            or (link.output not in built_from_parts and _read_through_another_window(flow, link))
        ):
            continue
        try:
            views.joint_demands(link.input, link.output, link.shift)
        except Disagreement as fault:
            if fault.certain:
                if fault.code != "Alignment":
                    refusals.append(views.explain(link, fault))
                continue
        links.append(link)
    return links, refusals


def _read_through_another_window(flow: Flow, link: Link) -> bool:
    start = flow.within_root[link.input]
    end = start + flow.size[link.output]
    for other in flow.reads[link.step]:
        begins = flow.within_root[other]
        if (
            flow.root[other] == flow.root[link.input]
            and max(start, begins) < min(end, begins + flow.size[other])
            and not (begins == start and same_extent(flow, other, link.input))
        ):
            return True
    return False
