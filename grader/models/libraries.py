"""The libraries that a kernel must import before it is confined, and only if its notebook does.

They are slow to import, and need caches that the sandbox cannot access. A kernel that imports one
that was not preloaded exits, and its attempt is restarted.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Library(NamedTuple):
    """A group of packages that are preloaded together.

    Attributes:
        packages: The top-level packages.
        dependents: Other packages that import them.
        exit_code: The exit code of a kernel that imports one of `packages` without preloading.
    """

    packages: tuple[str, ...]
    dependents: tuple[str, ...]
    exit_code: int


LIBRARIES = {
    "matplotlib": Library(("matplotlib",), ("pylab", "seaborn", "mpl_toolkits"), 91),
    "keras": Library(("keras", "tensorflow"), (), 92),
    "torch": Library(("torch",), ("torchvision", "stable_baselines3"), 93),
}
# The modules of an import statement, or the name of a magic.
_IMPORT_PATTERN = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+)|%(\w+))",
    re.MULTILINE,
)
_PLOTTING_PATTERN = re.compile(r"\.(plot|hist|boxplot)[(.]|set_matplotlib_")


def detect_libraries(sources: Sequence[str]) -> frozenset[str]:
    """Return the keys of `LIBRARIES` that the code in `sources` appears to import."""
    statements = (" ".join(match) for code in sources for match in _IMPORT_PATTERN.findall(code))
    names = set(re.findall(r"(?<![.\w])\w+", " ".join(statements)))
    # pandas and IPython import it on the first call.
    if any(map(_PLOTTING_PATTERN.search, sources)):
        names.add("matplotlib")
    return frozenset(
        key
        for key, library in LIBRARIES.items()
        if not names.isdisjoint(library.packages + library.dependents)
    )


def complete_libraries(libraries: frozenset[str]) -> frozenset[str]:
    """Add Matplotlib to any framework, so that fewer fork servers run."""
    return libraries | {"matplotlib"} if libraries else libraries
