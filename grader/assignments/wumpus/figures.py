"""The report's table of scores, and its replays of public worlds."""

from itertools import accumulate, groupby

from grader.assignments.wumpus.episodes import ENDINGS, Episode, Scorecard
from grader.assignments.wumpus.provided.cave import START, Action
from grader.models.assessment import Figure, Table
from grader.reports.figures import GridCell, render_grid_svg

_MAX_REPLAYS = 3
_CELL_PIXELS, _SECONDS_PER_ACTION = 40, 0.5
_TURN_DEGREES = {Action.LEFT: -90, Action.RIGHT: 90}


def build_score_table(cards: dict[str, Scorecard]) -> Table:
    columns = list(cards.values())
    return Table(
        title="Scores",
        caption=f"Every agent played the same {columns[0].episode_count:,} hidden worlds. "
        "The ± is a "
        "95% interval. An episode loops when the agent is back in a state that it has been in.",
        header=["Measure", *cards],
        rows=[
            ["Mean", *(str(scorecard.estimate) for scorecard in columns)],
            ["Total", *(f"{scorecard.total:,}" for scorecard in columns)],
            ["Total with loop penalty", *(f"{c.total_with_loop_penalty:,}" for c in columns)],
            *(
                [ENDINGS[ending], *(f"{c.endings[ending] / c.episode_count:.1%}" for c in columns)]
                for ending in ENDINGS
            ),
        ],
    )


def draw_replays(episodes: list[Episode]) -> list[Figure]:
    """Draw the longest episode of each ending, then the longest others, up to `_MAX_REPLAYS`."""
    longest = sorted(episodes, key=lambda episode: -len(episode.actions))
    by_ending = {ending: [e for e in longest if e.ending == ending] for ending in ENDINGS}
    examples = [matches[0] for matches in by_ending.values() if matches]
    ranked = [*examples, *(episode for episode in longest if episode not in examples)]
    figures = [_draw_replay(e, episodes.index(e) + 1) for e in ranked[:_MAX_REPLAYS]]
    return [_animate_replay(figures[0], ranked[0]), *figures[1:]]


def _animate_replay(figure: Figure, episode: Episode) -> Figure:
    """Add an arrow that takes the agent's position and orientation after each action."""
    centres = ((x + 0.5, episode.world.size - y - 0.5) for x, y in episode.path)
    keyframes: dict[str, list[object]] = {
        "translate": [f"{x * _CELL_PIXELS:g} {y * _CELL_PIXELS:g}" for x, y in centres],
        "rotate": list(accumulate((_TURN_DEGREES.get(a, 0) for a in episode.actions), initial=0)),
    }
    animations = "".join(
        f'<animateTransform attributeName="transform" type="{kind}" additive="sum" '
        f'values="{";".join(map(str, values))}" calcMode="discrete" '
        f'dur="{len(episode.path) * _SECONDS_PER_ACTION:g}s" repeatCount="indefinite"/>'
        for kind, values in keyframes.items()
    )
    arrow = f'<path class="arrow" d="M-14 0H14M6-8L14 0L6 8">{animations}</path>'
    return figure.model_copy(update={"svg": figure.svg.replace("</svg>", f"{arrow}</svg>")})


def _draw_replay(episode: Episode, number: int) -> Figure:
    world = episode.world
    top = world.size - 1

    def build_square(x: int, y: int) -> GridCell:
        cell = (x, y)
        marks = {"S": cell == START, "P": cell in world.pits, "W": cell == world.wumpus}
        marks["G"] = cell == world.gold
        kind = "lost" if marks["P"] or marks["W"] else "goal" if marks["G"] else "free"
        return GridCell(kind, label=" ".join(mark for mark, shown in marks.items() if shown))  # type: ignore[arg-type]

    runs = [(action.name.lower(), len(list(group))) for action, group in groupby(episode.actions)]
    moves = ", ".join(name if count == 1 else f"{name} {count} times" for name, count in runs)
    return Figure(
        title=f"Public world {number}: {ENDINGS[episode.ending].lower()}",
        caption="S start, P pit, W wumpus, G gold; the line is the agent's path. It scored "
        f"{episode.score:,}. Its actions: {moves or 'none'}.",
        svg=render_grid_svg(
            [[build_square(x, top - row) for x in range(world.size)] for row in range(world.size)],
            description=f"Public world {number}, with the agent's path",
            path=[(top - y, x) for x, y in episode.path],
            rows_upward=True,
        ),
    )
