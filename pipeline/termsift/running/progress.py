"""What a run tells the user while it works."""

from collections.abc import Iterator
from contextlib import contextmanager

from termsift.compiling import compile_notice


class Progress:
    """Is told how a run gets on, and says nothing. `_Bar` shows it."""

    def start(self, total: int, done: int) -> None:
        """Both count replications, summed over cells."""

    def advance(self, replications: int) -> None:
        pass

    def note(self, text: str) -> None:
        pass


@contextmanager
def shown_progress(name: str, is_wanted: bool = True) -> Iterator[Progress]:
    """Show a bar on a terminal, and a line now and then in a log."""
    if not is_wanted:
        yield Progress()
        return
    bar = _Bar(name)
    with compile_notice(bar.note):
        try:
            yield bar
        finally:
            if bar.display.console.is_terminal:
                bar.display.stop()


class _Bar(Progress):
    LOG_SECONDS = 30

    def __init__(self, name: str) -> None:
        from rich import progress
        from rich.console import Console

        self.name, self.logged_at = name, 0.0
        self.display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,} of {task.total:,}"),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=Console(
                stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
            ),
            transient=True,
            refresh_per_second=4,
        )

    def start(self, total: int, done: int) -> None:
        self.task = self.display.add_task(self.name, total=total, completed=done)
        if done:
            self.display.console.print(f"{done:,} of {total:,} replications are already stored.")
        if self.display.console.is_terminal:
            self.display.start()

    def advance(self, replications: int) -> None:
        self.display.advance(self.task, replications)
        task, console = self.display.tasks[0], self.display.console
        elapsed = task.elapsed or 0
        if not console.is_terminal and elapsed > self.logged_at + self.LOG_SECONDS:
            self.logged_at = elapsed
            left = f", about {task.time_remaining:,.0f} s left" if task.time_remaining else ""
            console.print(f"{task.completed:,} of {task.total:,} replications{left}")

    def note(self, text: str) -> None:
        self.display.console.print(text)
