"""What an attempt to prove a layer gives."""

from typing import NamedTuple

from tosa_lower.verifier.compare.tally import Fault


class Proof(NamedTuple):
    is_proved: bool
    #: What was shown, or why not.
    remark: str
    #: An input on which the real layer and its oracle differ.
    fault: Fault | None = None
