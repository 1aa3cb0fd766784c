"""The lifecycle node: configuring loads the model, and activating starts the streams."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from ..core.errors import BackendError, UserError
from ..core.faults import Code, Fault, Level
from ..inference.segmenter import Segmenter
from ..stream.settings import Settings
from .diagnostics import Diagnostics
from .pairs import Pairs
from .parameters import Parameters

_REPORT_S = 1.0


class SegmentationNode(LifecycleNode):
    """`stopping` cuts short the wait for a model to load."""

    def __init__(self, stopping: Event) -> None:
        super().__init__("segmentation_node")
        self.failure: Exception | None = None
        """Why the last transition failed. rclpy would swallow it."""
        self._stopping = stopping
        self._pairs = Pairs(self, self._patiently)
        try:
            self.parameters = Parameters(self, self._change)
        except UserError:
            # Each failed start would leave a shared-memory segment behind.
            self.destroy_node()
            raise
        typos = (Fault(Code.UNKNOWN_PARAMETER, Level.WARN, t) for t in self.parameters.typos)
        self._diagnostics = Diagnostics(self, typos)
        self._survive_impossible_transitions()
        # Sim time may stand still, and that is when diagnostics are needed most.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._report_timer = self.create_timer(_REPORT_S, self._report, clock=steady)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(lambda: self._pairs.configure(self.parameters.pairs), self.unload)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(lambda: self._pairs.start(self.parameters.pairs), self._pairs.stop)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._pairs.stop)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self.unload)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self.unload)

    def destroy_node(self) -> None:
        # rclpy forgets its state machine, which would keep the node and its shared memory alive.
        self._state_machine.destroy_when_not_in_use()
        super().destroy_node()

    def say(self, fault: Fault, quietly: bool = False) -> None:
        """What holds for the whole node is the status of every pair."""
        for pair in self.parameters.pairs:
            self._diagnostics.say(pair, [fault], quietly=quietly)

    def unload(self) -> None:
        self._pairs.close()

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

    def _change(self, pairs: Mapping[str, Settings], names: Collection[str]) -> None:
        if not self._pairs.is_configured:
            return
        if list(pairs) != list(self.parameters.pairs):
            raise UserError("cameras is read on configuring: deactivate and clean up first.")
        was_loaded = self._pairs.is_loaded
        try:
            self._pairs.configure(pairs, names)
        finally:
            if not was_loaded:
                self._pairs.stop()

    def _patiently(self, load: Callable[[], Segmenter]) -> Segmenter:
        """On another thread, so that diagnostics go on while an engine is built."""
        loader = ThreadPoolExecutor(1)
        loading = loader.submit(load)
        loader.shutdown(wait=False)
        while wait([loading], _REPORT_S).not_done:
            if self._stopping.is_set():
                raise UserError("Stopped while the model was loading.")
            waiting = "loading or building the engine."
            if self._pairs.sessions:
                self._report()
                self._report_timer.reset()  # Rates over a sliver of a second would be no measure.
                waiting = f"The old model runs on, while {waiting}"
            else:
                waiting = f"No masks yet: {waiting}"
                self.say(Fault(Code.LOADING, Level.ERROR, waiting), quietly=True)
            self.get_logger().info(waiting, throttle_duration_sec=30)
        return loading.result()

    def _report(self) -> None:
        if isinstance(self.failure, BackendError):
            raise self.failure
        if self._stopping.is_set():
            return  # The cameras may have been stopped with it, and that is no fault.
        if self._pairs.sessions:
            self._pairs.check()
            for pair, session in self._pairs.sessions.items():
                self._diagnostics.say(pair, *session.report(), quietly=session.is_starting())
        elif self.failure:
            self.say(Fault(Code.TRANSITION_FAILED, Level.ERROR, str(self.failure)))
        else:
            self.say(Fault(Code.INACTIVE, Level.WARN, "The node is not active."), quietly=True)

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
