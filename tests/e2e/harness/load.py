"""Steady load, beside whatever a test does."""
import threading

from .host import until


class Load:
    """Clients that each call `attempt` over and over. An exception is a failure."""

    def __init__(self, attempt, clients):
        self.attempt, self.passed, self.failures = attempt, 0, []
        self.stop = threading.Event()
        self.threads = [threading.Thread(target=self.run) for _ in range(clients)]

    def run(self):
        while not self.stop.wait(0.02):
            try:
                self.attempt()
                self.passed += 1
            except Exception as error:
                self.failures.append(repr(error))

    def go_on(self, count=20):
        goal = self.passed + count
        until(lambda: self.passed >= goal, "the load to go on")

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        for thread in self.threads:
            thread.join()
