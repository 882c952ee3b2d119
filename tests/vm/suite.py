"""The tests that run inside the virtual machine. Arguments replace the end-to-end selection."""
import sys

import run

BUILD = run.TESTS.parent / "build"
END_TO_END = ["tests/e2e/test_main_job.py::test_apply_answer_sleep_wake_restart",
              "tests/e2e/test_isolation.py",
              "tests/e2e/test_devices.py::test_pods_get_their_own_cards_and_no_others",
              "tests/e2e/test_napping.py::test_pod_that_was_killed_while_frozen_is_replaced",
              "tests/e2e/test_napping.py::test_frozen_memory_goes_to_swap",
              "tests/e2e/test_lifecycle.py::test_next_start_sweeps_after_a_killed_keeper"]


def main():
    run.UNIT_TIMEOUT_S *= 5  # every instruction is emulated
    counts = [run.run_unit_program(BUILD / "tests/unit/node_keeper_test")]
    counts += run.run_e2e(BUILD, ["-v", "--durations=5", *(sys.argv[1:] or END_TO_END)])
    return run.summarise(counts)


if __name__ == "__main__":
    sys.exit(main())
