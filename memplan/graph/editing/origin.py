"""What a graph still gets from the model that it was read from, after copies and edits."""

from __future__ import annotations

from operator import attrgetter

from memplan.core.options import Options
from memplan.graph.editing.attributes import attributes_key
from memplan.graph.editing.binding import bind_graph
from memplan.graph.editing.graph import Graph, ModelOrigin
from memplan.graph.items import Step

_operation = attrgetter("op", "inputs", "outputs")
_contents = attrgetter("bytes", "shape", "dtype", "strides", "constant")


def sized_graph(graph: Graph, options: Options) -> Graph:
    """The graph to plan, with a size for every tensor, and a model's aliases under `in_place`.

    A model's graph is read again under the options, unless its tensors or steps were edited.
    The result has no link to the model, so neither it nor any copy of it is read a second time.
    """
    origin = graph._origin
    if origin is None:
        return bind_graph(graph, options)
    if graph._store.edited:
        sized = bind_graph(graph, options)
        sized = _with_model_aliases(sized, origin) if options.in_place else sized.copy()
    else:
        sized = bind_graph(origin.model.graph(options)).copy(banks=graph.banks)
    sized.model = None
    sized.state = frozenset()  # a model's reader says itself which steps write
    return sized


def has_model_aliases(graph: Graph) -> bool:
    """Whether `in_place` can add aliases to this graph, as it was read from a model."""
    return graph._origin is not None


def _with_model_aliases(graph: Graph, origin: ModelOrigin) -> Graph:
    """Give each step the aliases that the model has for it, unless an edit made them unsafe."""
    tensors = graph.tensors
    sizes = {name: tensors[name].bytes or 0 if name in tensors else 0 for name in origin.unsized}
    original = origin.model.graph(Options(in_place=True, size=sizes))

    def restored(step: Step) -> Step:
        known = original.steps.get(step.id)
        if (
            known is None
            or step.aliases
            or _operation(step) != _operation(known)
            or attributes_key(step) != attributes_key(known)
            or any(
                _contents(tensors[name]) != _contents(original.tensors[name])
                for name in (*step.inputs, *step.outputs)
            )
        ):
            return step
        return step.with_aliases(known.aliases)

    return graph.copy(steps=map(restored, graph.steps.values()))
