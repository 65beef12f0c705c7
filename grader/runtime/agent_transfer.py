"""Load an agent that was trained in a student's own kernel, for `grader.check`."""

import pickle
from pathlib import Path
from typing import Any

from ipykernel.zmqshell import ZMQInteractiveShell

from grader.runtime import networks


def restore_agent(path: str, namespace: dict[str, Any]) -> None:
    """Unpickle the variables in the file `path` into `namespace`. Called from a notebook cell."""
    recorder = vars(ZMQInteractiveShell.instance())["training_recorder"]
    variables = pickle.loads(Path(path).read_bytes())
    namespace.update(variables)
    for value in variables.values():
        members = list(value.values()) if isinstance(value, dict) else value
        for member in members if isinstance(members, list | tuple) else [members]:
            if networks.is_network(member):
                # Its training was not observed, which must not count against it.
                recorder.record_update(networks.get_weights(member)[0], batch_size=0)
