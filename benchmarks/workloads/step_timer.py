"""Time the training steps of a workload. It is placed beside the notebook."""

import time

MIN_SECONDS, MIN_STEP_COUNT = 8, 3


class StepTimer:
    """Starts after the first step, which builds the networks. Later compilation is included."""

    def __init__(self):
        self.is_running = True
        self._step_count, self._next_check = -1, 0

    def record_step(self):
        self._step_count += 1
        if self._step_count < self._next_check:
            return
        # The clock is read rarely, so that reading it is not measured.
        self._next_check += 1 + self._step_count // 50
        if not self._step_count:
            self._start_time = time.perf_counter()
        seconds = time.perf_counter() - self._start_time
        if self.is_running and seconds >= MIN_SECONDS and self._step_count >= MIN_STEP_COUNT:
            self.is_running = False
            print(f"milliseconds per step: {1000 * seconds / self._step_count}")
