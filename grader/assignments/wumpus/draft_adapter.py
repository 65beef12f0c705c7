"""Fill in the adapter template with what was discovered about a notebook."""

import json
from collections.abc import Iterator
from importlib.resources import files

from grader.assignments.wumpus.evaluator import Evaluation
from grader.submissions.submission import Submission

# The most common order in public submissions.
_DEFAULT_ORDER = ["forward", "left", "right", "shoot", "grab", "climb"]


def render_draft_adapter(evaluation: Evaluation, submission: Submission, agent_name: str) -> str:
    names = evaluation.discovered.network_names
    names = [name for name in names if name.replace(".", "").isidentifier()]
    network = "model" if "model" in names or not names else names[0]
    if "torch" in submission.all_code:
        call = f"{network}(torch.from_numpy(features))"
    else:
        call = f"np.asarray({network}(features))"
    lines = "\n".join(_describe_discoveries(evaluation)).splitlines()
    template = (files(__name__) / "adapter_template.txt").read_text("utf-8")
    return template.format(
        discoveries="".join(f"# {line}\n" for line in lines),
        order=json.dumps(evaluation.environment.action_order or _DEFAULT_ORDER),
        call=call,
        agent=agent_name,
    )


def _describe_discoveries(evaluation: Evaluation) -> Iterator[str]:
    environment, selection = evaluation.environment, evaluation.selection
    if names := evaluation.discovered.network_names:
        yield f"Networks: {', '.join(names)}."
    if environment.step_method:
        yield f"Your environment's step method: {environment.step_method}."
    if environment.start_cells:
        start, east = environment.start_cells
        yield f"Its world is in: {', '.join(environment.world_attributes)}."
        yield f"It calls the start {start}, and the cell ahead of the start {east}."
    if environment.action_order:
        yield "ORDER follows the numbers of its actions."
    if selection and selection.selected and (location := selection.selected.location):
        yield f"Your policy, from {location.format_position()}:\n{location.source}"
