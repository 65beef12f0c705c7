import pytest
from helpers.notebooks import write_notebook

from grader.diagnostics.submitted_files import diagnose_submitted_files
from grader.grading.config import load_config
from grader.grading.pipeline import discover_class, load_submission

RUBRIC = """format = 1
assignment = "gym-task"
title = "Sample"
training.budget_steps = 1000
settings = { environment = "Taxi-v4", bands = [{ at_least = 0, share = 1 }] }
criteria.performance = { title = "Performance", points = 100 }
"""
SETUP = "import gym\nimport numpy as np\nenv = gym.make('Taxi-v4')\n"
TRAIN_FUNCTION = """
def train(env):
    scores = np.zeros((500, 6))
    state, _ = env.reset()
    scores[state, 0] += 0.1 * env.step(0)[1]
    np.save('out/scores', scores)
    return scores
"""
TRAIN = f"{SETUP}{TRAIN_FUNCTION}\nif __name__ == '__main__':\n    scores = train(env)\n"
EPISODE = "state, _ = env.reset()\nenv.step(scores[state].argmax())\n" + "print(state)\n" * 30
TEST = f"{SETUP}PATH = 'out/scores.npy'\nscores = np.load(PATH)\n{EPISODE}"


@pytest.fixture
def load_project(tmp_path):
    def load_files(sources):
        rubric_path = tmp_path / "rubric.toml"
        rubric_path.write_text(RUBRIC)
        directory = tmp_path / "class/sample"
        directory.mkdir(parents=True)
        for name, source in sources.items():
            if name.endswith(".ipynb"):
                write_notebook(directory / name, source)
            else:
                (directory / name).write_text(source)
        config = load_config(str(rubric_path))
        (submitted_files,) = discover_class(config, directory.parent).submissions
        return load_submission(config, submitted_files)

    return load_files


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("play.py", TEST),
        ("play.ipynb", TEST),
        ("play.py", f"from learner import train\n{TEST}"),
        ("test.py", EPISODE),
    ],
    ids=["script", "notebook", "imports-trainer", "shares-variables"],
)
def test_test_file_runs_after_training_file(load_project, name, source):
    submission = load_project({"learner.py": TRAIN, name: source})
    assert [cell.source.strip() for cell in submission.notebook.code_cells] == [
        TRAIN.strip(),
        source.strip(),
    ]
    (finding,) = diagnose_submitted_files(submission)
    assert finding.message == f"learner.py ran first, and then {name}, which starts at cell 2."
    assert not finding.needs_review


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("test.py", TEST.replace("scores.npy", "pretrained.npy")),
        ("viewer.py", f"import streamlit\n{TEST}"),
        ("plot_sweep.py", TRAIN + "train(env)\n" * 30),
        ("definitions.py", SETUP + TRAIN_FUNCTION * 3),
        ("export.ipynb", f"{SETUP}env.step(0)"),
    ],
    ids=["loads-other-file", "dashboard", "plotting", "definitions", "random-baseline"],
)
def test_secondary_file_is_skipped(load_project, name, source):
    main = f"from learner import train\n{SETUP}train(env)"
    submission = load_project(
        {"main.py": main, "learner.py": f"import numpy as np{TRAIN_FUNCTION}", name: source}
    )
    assert submission.notebook.code == main
    assert not submission.alternatives


@pytest.mark.parametrize("source", [TRAIN.replace("0.1", "0.2"), f"{TRAIN}if"])
def test_second_training_file_is_an_alternative(load_project, source):
    assert len(load_project({"first.py": TRAIN, "second.py": source}).alternatives) == 1


def test_syntax_error_does_not_displace_entry_point(load_project):
    submission = load_project({"main.py": f"{SETUP}print(env.step(0))", "draft.py": f"{TRAIN}if"})
    assert submission.path.name == "main.py"


@pytest.mark.parametrize("name", ["gym.py", "numpy.py"])
@pytest.mark.parametrize("others", [{}, {"work.ipynb": TRAIN}], ids=["alone", "with-notebook"])
def test_script_does_not_shadow_library(load_project, name, others):
    submission = load_project({name: TRAIN, **others})
    assert not submission.modules
    assert not submission.alternatives
    assert name not in [path.name for path in submission.files]


def test_imported_module_with_library_name_is_kept(load_project):
    submission = load_project({"main.py": f"import code\n{TRAIN}", "code.py": "SIZE = 1"})
    assert "code.py" in [path.name for path in submission.files]
