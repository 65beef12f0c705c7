import pytest

from grader.grading.config import load_config
from grader.grading.scoring import score_criteria
from grader.models.errors import GraderError


def test_built_in_points():
    criteria = load_config("treasure-maze").rubric.criteria
    assert {name: criterion.points for name, criterion in criteria.items()} == {
        "completion": 30,
        "treasure": 10,
        "deep-q-learning": 15,
        "runs-without-error": 10,
        "comments": 5,
        "design-defense": 30,
    }


def test_a_rubric_changes_only_what_it_names(make_config):
    config = make_config(
        "[training]\nbudget_steps = 500\n[criteria.comments]\npoints = 0\n"
        "[criteria.demo]\npoints = 7.5\nmanual = true\n[settings]\nrewards = 'handout'"
    )
    assert (config.rubric.training.budget_steps, config.rubric.training.attempts) == (500, 3)
    scored_ids = [score.id for score in score_criteria(config.rubric, {})]
    assert scored_ids[-2:] == ["design-defense", "demo"]
    assert "comments" not in scored_ids
    assert config.assignment.settings.rewards.edge == -0.8


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[training]\nbudget = 5", "training.budget: unknown key. Did you mean 'budget_steps'?"),
        ("[training]\nattempts = 0", "training.attempts: it should be greater than or equal to 1"),
        ("[training]\nattempts = true", "training.attempts: it should be a valid integer"),
        (
            "[criteria.treasure]\npoint = 1",
            "criteria.treasure.point: unknown key. Did you mean 'points'",
        ),
        ("[criteria.treasure]\npoints = nan", "criteria.treasure.points: it should be a finite"),
        ("[criteria.completion]\npoints = 10", "criteria.completion: partial_points (20) must not"),
        ("[criteria.comment]\npoints = 1", "Did you mean 'comments'? Add `manual = true`"),
        ("[criteria.essay]\nmanual = true", "criteria.essay.points: missing"),
        ("[settings]\nmaze = ['11', '1']", "settings.maze: row 2 has 1 cells; give it 2"),
        ("[settings]\nmaze = ['101', '001']", "settings.maze: no path leads from (0, 0)"),
        ("[settings]\nrewards = 'harsh'", 'use "shipped", "handout" or a table'),
        ("[settings.rewards]\nwal = -1", "settings.rewards.wal: unknown key. Did you mean 'wall'?"),
        ("[settings]\nmaze_module = 'gone.py'", "settings.maze_module: "),
        ("title = “Maze”", "not valid TOML"),
    ],
)
def test_validation_error_names_the_key_and_the_remedy(make_config, toml, message):
    with pytest.raises(GraderError) as error_info:
        make_config(toml)
    assert message in str(error_info.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('assignment = "treasure-maze"', "format: missing"),
        ('format = 2\nassignment = "treasure-maze"', "needs a newer rl-grader"),
        ('format = 1\nassignment = "treasure_maze"', "Did you mean 'treasure-maze'?"),
    ],
)
def test_invalid_header(tmp_path, text, message):
    (tmp_path / "rubric.toml").write_text(text)
    with pytest.raises(GraderError, match=message):
        load_config(str(tmp_path / "rubric.toml"))


def test_rubric_saved_on_windows(tmp_path):
    text = 'format = 1\r\nassignment = "treasure-maze"\r\ntitle = "Trésor"\r\n'
    (tmp_path / "rubric.toml").write_bytes(text.encode("utf-8-sig"))
    assert load_config(str(tmp_path / "rubric.toml")).rubric.title == "Trésor"
