"""Explaining a float output that is wrong although every layer is within tolerance."""

import numpy as np

from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.diagnose.element_trace import worst_element
from tosa_lower.verifier.results import Divergence, LayerResult


def output_drift(pairing: Pairing, fault: Fault, layers: list[LayerResult]) -> Divergence:
    source, tensor = pairing.source, fault.tap.tensor
    index, before = source.producers.get(tensor), source.part([tensor], source.inputs).operators
    findings = [
        "each layer alone is within tolerance, but this output is further off than their rounding"
        " explains"
    ]
    shares = {x.operator: x.alone.relative or 0 for x in layers if x.alone and x.operator in before}
    if any(shares.values()):
        worst = list(shares)[int(np.argmax(list(shares.values())))]
        findings.append(
            f"the layer that is furthest off alone is {source.origin(worst)}, by"
            f" {shares[worst]:.1e} of its magnitude; a lower --tolerance singles it out"
        )
    return Divergence(
        operator=index,
        type="output" if index is None else source.operators[index].type,
        name=source.tensors[tensor].name,
        sample=fault.sample,
        step=fault.step,
        difference=fault.difference,
        covers=[] if index is None else [index],
        tosa=[],
        element=worst_element(fault),
        findings=findings,
    )
