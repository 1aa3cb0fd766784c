"""What the node says on `/diagnostics`, and in its log."""

import logging
from collections.abc import Iterable, Mapping

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from ..core.faults import Fault, Level, joined_codes, worst_first
from ..stream.outputs import status_name
from .log import logging_for
from .messages import LIVE_MESSAGES, header

log = logging.getLogger(__name__)


class Diagnostics:
    """Each pair has a status of its own. `standing` faults are in every one."""

    def __init__(self, node: Node, standing: Iterable[Fault]) -> None:
        self._node, self._standing = node, list(standing)
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 100)
        self._logged: dict[str, set[str]] = {}

    def say(
        self,
        pair: str,
        faults: Iterable[Fault],
        values: Mapping[str, object] | None = None,
        quietly: bool = False,
    ) -> None:
        """Logs each fault as it appears, unless `quietly`."""
        faults = worst_first([*faults, *self._standing])
        level = faults[0].level if faults else Level.OK
        text = " ".join(fault.text for fault in faults) or "Both sensors are fused."
        named = {"camera": pair} if pair else {}
        values = {**named, **(values or {}), "faults": joined_codes(faults)}
        node, now = self._node.get_fully_qualified_name(), self._node.get_clock().now()
        names = status_name(node, pair), node
        self._publisher.publish(
            LIVE_MESSAGES.diagnostics(header(now.nanoseconds), *names, level, text, values)
        )
        if quietly:
            return
        logged = self._logged.get(pair, set())
        self._logged[pair] = {fault.code for fault in faults}
        with logging_for(pair):
            for fault in (fault for fault in faults if fault.code not in logged):
                severity = logging.ERROR if fault.level == Level.ERROR else logging.WARNING
                log.log(severity, "%s", fault.text)
            if logged and not faults:
                log.info("%s", text)
