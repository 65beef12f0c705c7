"""The rubric as it is handed out, with the files that it needs."""

import nbformat
import tomli_w

from grader.config.reference_curve import REFERENCE_CURVE_FILE, ReferenceCurve
from grader.config.rubric import RUBRIC_FILE
from grader.grading.config import GradingConfig
from grader.submissions import solution_regions
from grader.submissions.protected_cells import PROTECTED_CELLS_FILE, dump_protected_cells
from grader.submissions.reference import REFERENCE_DIRECTORY


def build_rubric_files(config: GradingConfig, *, is_private: bool = False) -> dict[str, bytes]:
    """Return the rubric, without its per-student [late] table, and the files that it needs.

    Unless `is_private`, criteria with hidden tests become manual, so a self-check leaves them open.
    """
    suite = config.unit_tests
    rubric = config.rubric.model_dump(exclude={"late"}, exclude_unset=True)
    for name, criterion in config.rubric.criteria.items():
        if criterion.hidden and not is_private:
            manual = criterion.model_dump(include={"title", "points"}) | {"manual": True}
            rubric["criteria"][name] = manual
    settings = config.rubric.settings | config.assignment.get_release_settings()
    rubric["settings"] = {key: value for key, value in settings.items() if value is not None}
    texts = {f"{name}.py": source for name, source in config.assignment.provided.items()}
    if solution_regions.STARTER_COPY in settings.values():
        texts[solution_regions.STARTER_COPY] = config.assignment.get_starter_code()
    texts[RUBRIC_FILE] = tomli_w.dumps(rubric)
    if config.reference_curve:
        texts[REFERENCE_CURVE_FILE] = ReferenceCurve(
            points=config.reference_curve
        ).model_dump_json()
    contents = config.data_files | (suite.files if is_private else suite.visible_files)
    if is_private and (reference := suite.reference):
        notebook = nbformat.writes(reference.notebook.to_nbformat()).encode()
        solution = reference.files | {reference.path: notebook}
        contents |= {REFERENCE_DIRECTORY / path: data for path, data in solution.items()}
    files = {str(path): content for path, content in contents.items()}
    if config.protected_cells:
        files[PROTECTED_CELLS_FILE] = dump_protected_cells(config.protected_cells)
    return files | {name: text.encode() for name, text in texts.items()}
