"""Takes a model through the rules, node by node, and records what happened to each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import onnx
import onnx.inliner
import onnx_ir as ir

from pipeline.graph.edit import Draft
from pipeline.graph.ports import opset_of
from pipeline.stages.lower import (
    batch_norm,
    convs,
    down,
    entry,
    expand,
    formulas,
    fusable,
    khadas,
    lookalikes,
    pads,
    pools,
    resize,
    safe,
    sequences,
    up,
)
from pipeline.stages.lower.rule import Evidence, NoForm, NotFixed, Rule, Site, infer
from pipeline.stages.lower.support import require_supported, require_valid
from pipeline.targets.acuity import OPSET
from pipeline.verify.samples import why_it_fails

VERSION_RULES = (*up.RULES, *down.RULES, *expand.RULES, *formulas.NEWER_RULES)
SAFE_RULES = (
    *convs.RULES,
    *batch_norm.RULES,
    *pools.RULES,
    *pads.RULES,
    *resize.RULES,
    *khadas.RULES,
    *safe.RULES,
    *formulas.RULES,
    *sequences.RULES,
    *fusable.RULES,
    *lookalikes.RULES,
    *entry.RULES,
)

Action = Literal["rewrite", "refuse", "undecided"]


@dataclass(frozen=True)
class Finding:
    """One thing that lowering does to a set of nodes, or one reason why it cannot."""

    action: Action  # "undecided": it depends on sizes or constants that this model has not fixed yet
    op: str  # empty where it is about no one operator
    predicate: str  # completes a sentence whose subject is the operator
    why: str  # the reason for a rewrite; otherwise the way out
    evidence: Evidence = "observed"
    rule: str = ""  # the rule's name, if the action is "rewrite"
    nodes: tuple[str, ...] = ()  # as the given model names them

    @property
    def what(self) -> str:
        return f"{self.op} {self.predicate}".lstrip()


class Walk:
    """`visit` a model's nodes in order. `draft` is then in opset 11, but for the nodes that were refused."""

    def __init__(self, model: onnx.ModelProto, *, for_toolkit: bool) -> None:
        self._given, self.opset = model, opset_of(model) or OPSET
        self.draft = Draft(onnx.inliner.inline_local_functions(model) if model.functions else model)
        self._for_toolkit = for_toolkit
        self._found: dict[Finding, dict[str, None]] = defaultdict(dict)  # with the names of their nodes
        self._shapes_moved = False

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(replace(finding, nodes=tuple(nodes)) for finding, nodes in self._found.items())

    def visit(self, node: ir.Node) -> None:
        name = node.name or node.outputs[0].name or ""
        op, site = node.op_type, Site(self.draft, node, self.opset, node.outputs[0].name or name)
        if self._shapes_moved:
            infer(node, self.opset)
        try:
            if self._for_toolkit and op == "Constant" and expand.constants_to_weights(site):
                return
            if self.opset > OPSET and not node.domain:
                down.drop_idle_attributes(site)
            if not self._rewrite(site, VERSION_RULES, name):
                self._settle(node, site.stem, name)
        except NoForm as error:
            action: Action = "undecided" if isinstance(error, NotFixed) else "refuse"
            self._found[Finding(action, op, str(error), error.way_out, error.evidence)][name] = None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if not why_it_fails(self._given):
                raise  # the model is sound, so the fault is in a rule
            damage = f"has attributes or shapes that do not fit together ({error})"
            self._found[Finding("refuse", op, damage, "export the model again")][name] = None

    def _settle(self, node: ir.Node, stem: str, origin: str) -> None:
        """Brings a node that should now be of opset 11 into a safe form, or refuses it."""
        if self._for_toolkit:
            require_valid(node)
            site = Site(self.draft, node, OPSET, stem)
            if not self._rewrite(site, SAFE_RULES, origin):
                require_supported(site)

    def _rewrite(self, site: Site, rules: Sequence[Rule], origin: str) -> bool:
        node = site.node
        for rule in () if node.domain else rules:
            applies = node.op_type in rule.ops.split() and site.opset in rule.opsets
            if applies and (result := rule.rewrite(site)) is not None:
                self._put(site, [result] if isinstance(result, ir.Value) else list(result))
                for made in site.made:
                    self._settle(made, site.stem, origin)
                finding = Finding("rewrite", node.op_type, rule.does, rule.why, rule.evidence, rule.name)
                self._found[finding][origin] = None
                return True
        return False

    def _put(self, site: Site, values: list[ir.Value]) -> None:
        node = site.node
        if any(extra.uses() or extra.is_graph_output() for extra in node.outputs[len(values) :]):
            raise NoForm("has a second output in use, which its equal form lacks")
        for old, new in zip(node.outputs, values, strict=False):
            if new.shape is None or not new.shape.is_static():
                new.shape = old.shape
            elif old.shape != new.shape:
                # ONNX's inference gives some ceil_mode pools one window more than they have.
                self._shapes_moved, old.shape = True, new.shape
            if old.name:
                self.draft.replace(old, new)
        site.made[-1].name = node.name
        assert node.graph is not None
        node.graph.remove(node, safe=True)
