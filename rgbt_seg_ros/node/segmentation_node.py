"""The lifecycle node: configuring loads the model, and activating starts the streams."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from ..core.errors import BackendError, UserError
from ..core.faults import Code, Fault, Level, joined_codes, worst_first
from ..inference.segmenter import Segmenter
from ..stream.pipeline import open_segmenter
from ..stream.settings import NAMES, Settings
from .environment import release_freed_memory
from .messages import header, status_message
from .parameters import declare_settings, read_settings
from .publishers import Publishers
from .session import Session

_REPORT_S = 1.0


class SegmentationNode(LifecycleNode):
    """`stopping` cuts short the wait for a model to load."""

    def __init__(self, stopping: Event) -> None:
        super().__init__("segmentation_node")
        self.failure: Exception | None = None
        """Why the last transition failed. rclpy would swallow it."""
        self._stopping = stopping
        self._segmenter: Segmenter | None = None
        self._outputs: Publishers | None = None
        self._session: Session | None = None
        self._logged: set[str] = set()
        try:
            self._typos = [
                Fault(Code.UNKNOWN_PARAMETER, Level.WARN, text) for text in declare_settings(self)
            ]
        except UserError:
            # Each failed start would leave a shared-memory segment behind.
            self.destroy_node()
            raise
        self.settings = read_settings(self)
        self.add_on_set_parameters_callback(self._validate)
        self._survive_impossible_transitions()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        # Sim time may stand still, and that is when diagnostics are needed most.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_REPORT_S, self._report, clock=steady)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._configure, undo=self.unload)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._start, undo=self._stop)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._stop)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self.unload)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self.unload)

    def destroy_node(self) -> None:
        # rclpy forgets its state machine, which would keep the node and its shared memory alive.
        self._state_machine.destroy_when_not_in_use()
        super().destroy_node()

    def say(
        self, faults: list[Fault], values: dict[str, object] | None = None, log: bool = True
    ) -> None:
        """Publishes diagnostics, and logs each fault as it appears."""
        faults = worst_first(faults + self._typos)
        level = faults[0].level if faults else Level.OK
        text = " ".join(fault.text for fault in faults) or "Both sensors are fused."
        values = (values or {}) | {"faults": joined_codes(faults)}
        status = status_message(self.get_fully_qualified_name(), level, text, values)
        now = header(self.get_clock().now().nanoseconds)
        self._diagnostics.publish(DiagnosticArray(header=now, status=[status]))
        if not log:
            return

        current = {fault.code for fault in faults}
        for fault in (fault for fault in faults if fault.code not in self._logged):
            if fault.level == Level.ERROR:
                self.get_logger().error(fault.text)
            else:
                self.get_logger().warning(fault.text)
        if self._logged and not current:
            self.get_logger().info(text)
        self._logged = current

    def _attempt(
        self, step: Callable[[], None], undo: Callable[[], None] | None = None
    ) -> TransitionCallbackReturn:
        self.failure = None
        try:
            step()
        except Exception as error:
            self.failure = error
            if undo:
                undo()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _configure(self) -> None:
        self.settings = read_settings(self)
        self._segmenter = self._load()
        self._outputs = Publishers(self, self.settings, self._segmenter.card)

    def _start(self) -> None:
        assert self._outputs
        self._segmenter = self._segmenter or self._load()
        if self._segmenter.card != self._outputs.card:
            raise UserError(f"{self.settings.model} has changed. Clean up and configure again.")
        self._session = Session(self, self.settings, self._segmenter, self._outputs)
        topics = " and ".join(camera.source.topic for camera in self._session.inputs.values())
        self.get_logger().info(f"Segmenting {topics} with '{self._segmenter.card.name}'.")

    def _stop(self) -> None:
        """Frees the model too, so that an inactive node holds no GPU memory."""
        for part in (self._session, self._segmenter):
            if part:
                part.close()
        self._session = self._segmenter = None
        release_freed_memory()

    def unload(self) -> None:
        self._stop()
        if self._outputs:
            self._outputs.close()
        self._outputs = None

    def _load(self) -> Segmenter:
        """On another thread, so that diagnostics go on while an engine is built."""
        loader = ThreadPoolExecutor(1)
        loading = loader.submit(_warmed_up, self.settings)
        loader.shutdown(wait=False)
        while wait([loading], _REPORT_S).not_done:
            if self._stopping.is_set():
                raise UserError("Stopped while the model was loading.")
            waiting = "No masks yet: loading or building the engine."
            self.get_logger().info(waiting, throttle_duration_sec=30)
            self.say([Fault(Code.LOADING, Level.ERROR, waiting)], log=False)
        release_freed_memory()
        return loading.result()

    def _report(self) -> None:
        if isinstance(self.failure, BackendError):
            raise self.failure
        if self._stopping.is_set():
            return  # The cameras may have been stopped with it, and that is no fault.
        if self._session:
            self._session.check()
            self.say(*self._session.report(), log=not self._session.is_starting())
        elif self.failure:
            self.say([Fault(Code.TRANSITION_FAILED, Level.ERROR, str(self.failure))])
        else:
            self.say([Fault(Code.INACTIVE, Level.WARN, "The node is not active.")], log=False)

    def _validate(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            read_settings(self, changes)
            if self._outputs and any(change.name in NAMES for change in changes):
                raise UserError(
                    "Parameters are read on configuring: deactivate and clean up first."
                )
        except UserError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _survive_impossible_transitions(self) -> None:
        """rclpy lets a request such as activating an active node end the process."""
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def answer(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError:
                return ChangeState.Response(success=False)

        service.callback = answer


def _warmed_up(settings: Settings) -> Segmenter:
    """A back end's first run is slow enough to cost frames."""
    segmenter = open_segmenter(settings)
    width, height = segmenter.card.input_size
    segmenter.backend.run(
        np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
    )
    return segmenter
