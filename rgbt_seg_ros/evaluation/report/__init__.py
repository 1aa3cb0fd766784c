"""One self-contained HTML page about a run."""

from .page import write_replay_report, write_report

__all__ = ["write_replay_report", "write_report"]
