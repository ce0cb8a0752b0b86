"""The names of commands, which is all that a pipeline file has to know of them."""

BUILT_IN_NAMES = (
    "ok-to-test",
    "rerun-failed-ci",
    "rerun",
    "rerun-test",
    "rerun-group",
    "rerun-all-ci",
    "cancel-ci",
    "bisect",
    "cancel-bisect",
    "override-ci",
    "ci-help",
)


def gate_command_name(label: str) -> str:
    return "-".join(label.casefold().split())
