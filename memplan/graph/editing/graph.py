"""The graph that users build and edit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Unpack

from memplan.core.options import Options
from memplan.core.problem import ARENA, Bank, check_banks
from memplan.core.rules import RULE_KEYS, Rule, rules_of
from memplan.graph.editing import edits, inference, rewiring
from memplan.graph.editing.edges import items_of_edges
from memplan.graph.editing.editor import Edit, Editor
from memplan.graph.editing.store import ItemStore, by_id
from memplan.graph.items import Port, Step, StepKeywords, Tensor, TensorKeywords, Unconnected
from memplan.graph.numbering import Numbering
from memplan.graph.runtime import Runtime
from memplan.graph.shapes.arguments import spelling


class Model(Protocol):
    """A model file, which can be read as a graph again under other options."""

    def graph(self, options: Options) -> Graph:
        """The graph under `dim`, `size`, `scratch`, `alignment` and `in_place`."""


class ModelOrigin(NamedTuple):
    """The model that a graph was read from, and what the graph was like then."""

    model: Model
    banks: tuple[Bank, ...]
    unsized: tuple[str, ...]  # the tensors whose size the model does not give


class Graph:
    """Tensors, and steps that run in the order listed. Methods take and return ids.

    An edit that fails raises `MemplanError` and leaves the graph as it was. Between edits, a tensor
    may lack a producer and the steps may be out of order: `validate` and `sort` see to that.
    New inputs drop a step's `parts` and `overlaps`, whose distances may no longer hold.
    """

    def __init__(
        self,
        tensors: Iterable[Tensor] = (),
        steps: Iterable[Step] = (),
        banks: Sequence[Bank] | None = None,
        *,
        model: Model | None = None,
        place: str = "",
    ) -> None:
        """`place` names the file in errors. It and `model` are for memplan's own readers."""
        self._store = ItemStore(by_id(tensors, Tensor, place), by_id(steps, Step, place), place)
        self._banks: tuple[Bank, ...] = (ARENA,) if banks is None else tuple(banks)
        self._origin: ModelOrigin | None = None  # unlike `model`, it outlasts edits
        self.model = model
        self.runtime: Runtime | None = None  # what will run the plan, if the model's format says
        self.notes: tuple[str, ...] = ()  # what the model's reader has to say beside any plan
        # Once this is set, a source that comes to be retained does not count as written.
        self.state: frozenset[str] | None = None

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Sequence[str | int]],
        *,
        after: Iterable[Sequence[str | int]] = (),
        default_bytes: int = 1,
        sizes: Mapping[str, int] | None = None,
        banks: Sequence[Bank] | None = None,
    ) -> Graph:
        """A sorted graph from `(producer, consumer)` edges and `(earlier, later)` constraints.

        An edge carries the tensor that is named as its producer is, or the one that a third entry
        names. A step that feeds no other makes an output of the graph. `sizes` is by tensor, and
        the others have `default_bytes`.
        """
        graph = cls(*items_of_edges(edges, after, default_bytes, sizes or {}), banks)
        graph.sort()
        return graph

    @property
    def tensors(self) -> Mapping[str, Tensor]:
        """The tensors by id, in order. The mapping is read-only."""
        return self._store.tensor_table.view()

    @property
    def steps(self) -> Mapping[str, Step]:
        """The steps by id, in the order in which they run. The mapping is read-only."""
        return self._store.step_table.view()

    @property
    def banks(self) -> tuple[Bank, ...]:
        """The memories, best first. Assign a list of `Bank` to change them."""
        return self._banks

    @banks.setter
    def banks(self, banks: Sequence[Bank]) -> None:
        check_banks(banks, "graph")
        self._banks = tuple(banks)

    @property
    def model(self) -> Model | None:
        """The model that this graph was read from, as long as nothing has been changed.

        :meta private:
        """
        origin = self._origin
        unchanged = origin is not None and not self._store.edited and origin.banks == self._banks
        return origin.model if origin and unchanged else None

    @model.setter
    def model(self, model: Model | None) -> None:
        sizes = zip(self.tensors, self.tensor_column("bytes"), strict=True)
        unsized = (name for name, size in sizes if size is None)
        self._origin = None if model is None else ModelOrigin(model, self._banks, tuple(unsized))
        self._store.edited = False

    @property
    def numbering(self) -> Numbering:
        """The checked graph as arrays, for memplan's own use.

        :meta private:
        """
        self._store.check_structure()
        return self._store.numbering

    def tensor_column(self, field: str) -> list[Any]:
        """Each tensor's value of one field, for memplan's own use.

        :meta private:
        """
        return self._store.tensor_table.column(field)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The sources, state included, that are not constants."""
        return tuple(each.id for each in self.tensors.values() if each.source and not each.constant)

    @property
    def outputs(self) -> tuple[str, ...]:
        """What steps make and the graph retains or, if that is nothing, what no step reads."""
        made = [each for step in self.steps.values() for each in step.outputs]
        retained = tuple(each for each in made if self._store.tensors[each].retain)
        return retained or tuple(each for each in made if not self._editor.is_read(each))

    def producer(self, tensor: str) -> Port | None:
        """The step that makes this tensor, and its output port."""
        owner = self._store.owners.get(Edit(self._store).tensor(tensor).id)
        if owner is None or tensor not in owner.outputs:
            return None
        return Port(owner.id, owner.outputs.index(tensor))

    def consumers(self, tensor: str) -> tuple[Port, ...]:
        """Each step that reads this tensor, with its input port, in the order of the steps."""
        readers = self._editor.readers(Edit(self._store).tensor(tensor).id)
        return tuple(
            Port(step.id, port)
            for step in readers
            for port, each in enumerate(step.inputs)
            if each == tensor
        )

    def find_consumer(self, tensor: str, op: str, port: int | None = None) -> Port | None:
        """The first step with this operator that reads the tensor, at `port` if one is given."""
        at_port = (each for each in self.consumers(tensor) if port in (None, each.port))
        steps, wanted = self.steps, spelling(op)
        return next((at for at in at_port if spelling(steps[at.step].op or "") == wanted), None)

    def add_tensor(
        self, id: str, bytes: int | None = None, **fields: Unpack[TensorKeywords]
    ) -> str:
        """Add a tensor with any of the fields of `Tensor`, and return its id."""
        return edits.add_tensor(self._editor, id, bytes, fields)

    def add_weight(
        self, id: str, bytes: int | None = None, **fields: Unpack[TensorKeywords]
    ) -> str:
        """Add a constant: any step may read it, and it is planned only under `weights`."""
        return edits.add_tensor(self._editor, id, bytes, {**fields, "constant": True})

    def add_state(self, id: str, bytes: int | None = None, **fields: Unpack[TensorKeywords]) -> str:
        """Add a tensor that is live throughout, such as a KV cache."""
        return edits.add_tensor(self._editor, id, bytes, {**fields, "source": True, "retain": True})

    def add_step(
        self,
        id: str,
        inputs: Sequence[str] = (),
        outputs: Sequence[str | Tensor] | None = None,
        *,
        scratch: Sequence[str | Tensor] = (),
        **fields: Unpack[StepKeywords],
    ) -> tuple[str, ...]:
        """Add a step at the end, and return the ids of its outputs.

        A `Tensor` among `outputs` or `scratch` is added too. Outputs that are left out, new or
        without a size are made by the shape rule of `op`. Those left out are named after the step:
        `conv`, or `split:0` and `split:1`. Sizes that are given are trusted.
        """
        return edits.add_step(self._editor, id, inputs, outputs, scratch, fields)

    def update_tensor(self, tensor: str, /, **fields: Any) -> None:
        """Change fields of a tensor. A new shape drops the old `bytes` and `strides`."""
        edits.update_tensor(self._editor, tensor, fields)

    def update_step(self, step: str, /, **fields: Any) -> None:
        """Change fields of a step."""
        edits.update_step(self._editor, step, fields)

    def connect(self, step: str, tensor: str, port: int | None = None) -> int:
        """Insert an input at `port`, or after the last. Return its port."""
        return rewiring.connect(self._editor, step, tensor, port)

    def disconnect(self, step: str, port: int) -> str:
        """Take out an input, so that later ones move down a port. Return the tensor."""
        return rewiring.disconnect(self._editor, step, port)

    def replace_input(self, step: str, port: int, tensor: str) -> str:
        """Read another tensor at `port`, which takes over the aliases. Return the old one."""
        return rewiring.replace_input(self._editor, step, port, tensor)

    def replace_step(
        self,
        step: str,
        new: Step,
        *,
        inputs: Mapping[int, int] | None = None,
        outputs: Mapping[int, int] | None = None,
    ) -> Unconnected:
        """Put `new` in the place of a step, with that step's id and ordering constraints.

        `inputs` and `outputs` map old ports to new ones, and the tensors that `new` lists fill the
        other ports in turn. With no map, it has just those or, if it lists none, the old ones.
        Return the inputs and outputs that are left unconnected.
        """
        return rewiring.replace_step(self._editor, step, new, inputs, outputs)

    def clone_tensor(self, tensor: str, id: str | None = None) -> str:
        """Add a copy that is joined to no step and has no fixed offset. Return its id."""
        return edits.clone_tensor(self._editor, tensor, id)

    def clone_step(self, step: str, id: str | None = None) -> str:
        """Add a copy at the end, with the same inputs and outputs of its own. Return its id."""
        return edits.clone_step(self._editor, step, id)

    def remove_tensor(self, tensor: str) -> None:
        """Remove a tensor that no step reads."""
        edits.remove_tensor(self._editor, tensor)

    def remove_step(self, step: str) -> tuple[str, ...]:
        """Remove a step and what only it used. Return the outputs that now need a producer.

        The steps that followed it through `after` then follow those that it followed.
        """
        return edits.remove_step(self._editor, step)

    def prune(self, *, keep: Iterable[str] = ()) -> tuple[str, ...]:
        """Remove the steps that no output, state or tensor in `keep` needs. Return their ids.

        The graph's inputs stay. So do the steps that a kept one names in `after`, and those that
        may write state: they read it, and update it, make nothing or share its bytes.
        """
        kept = [keep] if isinstance(keep, str) else keep
        return edits.prune(self._editor, (*self.outputs, *kept))

    def infer_shapes(
        self, shapes: Mapping[str, Sequence[int | str]] | None = None
    ) -> tuple[str, ...]:
        """Give tensors new `shapes` and infer what follows, or with none infer for every step.

        An output's type follows too, unless it was given another than its rule's. Sizes from a
        file or a constructor count as given. Return the tensors that changed.

        Raises:
            MemplanError: If shapes do not fit, or a step with no rule has a changed input and its
                outputs are not stated.
        """
        return tuple(inference.infer_shapes(self._editor, shapes))

    def sort(self) -> None:
        """Put the steps in a legal order. Of those that are ready, the first listed goes first."""
        if self._store.sort():
            vars(self).pop("_editor", None)  # its indexes have the old order

    def validate(self) -> None:
        """Raise `MemplanError` unless the steps can run in the order listed."""
        check_graph(self)
        graph_rules(self)

    def copy(
        self,
        *,
        tensors: Iterable[Tensor] | None = None,
        steps: Iterable[Step] | None = None,
        banks: Sequence[Bank] | None = None,
        order: Iterable[str] | None = None,
    ) -> Graph:
        """An independent graph, with other tensors, steps, banks or order of steps if given."""
        graph = Graph(banks=self.banks if banks is None else banks)
        graph._store = self._store.copy(tensors, steps, order)
        graph._origin, graph.runtime, graph.notes = self._origin, self.runtime, self.notes
        graph.state = self.state
        return graph

    @cached_property
    def _editor(self) -> Editor:
        """The editor is made on first use, as a graph that is only planned needs no indexes."""
        return Editor(self._store)

    def __copy__(self) -> Graph:
        return self.copy()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Graph):
            return NotImplemented
        return self.banks == other.banks and self._store.same_items(other._store)

    def __repr__(self) -> str:
        return f"<Graph: {len(self.tensors)} tensors, {len(self.steps)} steps>"


def check_structure(graph: Graph) -> None:
    """Check everything but the order, the sizes and the names of banks, which options may mend."""
    check_banks(graph.banks, graph._store.place or "graph")
    graph._store.check_structure()


def graph_rules(graph: Graph) -> tuple[Rule, ...]:
    """The rules that the tensors state, constants included. One that names no tensor is refused."""
    if not any(any(graph.tensor_column(key)) for key in RULE_KEYS):
        return ()
    stated: Any = (
        (each.id, {key: getattr(each, key) for key in RULE_KEYS})
        for each in graph.tensors.values()
        if each.states_rules
    )
    sizes = [size or 0 for size in graph.tensor_column("bytes")]
    return rules_of(stated, list(graph.tensors), sizes, graph._store.place or "graph", "tensor")


def check_graph(graph: Graph, *, ordered: bool = True) -> None:
    """Check a whole graph. Without `ordered`, some legal order need only exist."""
    check_structure(graph)
    if ordered:
        graph._store.check_order()
    else:
        graph._store.sorted_ids()
    graph._store.check_bank_names([bank.id for bank in graph.banks])


def topological_order(graph: Graph) -> list[str]:
    return graph._store.sorted_ids()
