"""Let code written for older releases of its libraries run unchanged."""

import sys

from grader.runtime.compat import (
    command_line,
    displays,
    gym_calls,
    gym_library,
    ipython_library,
    other_libraries,
    process_pools,
    videos,
)


def install() -> None:
    """Apply all compatibility patches to this process. Keras is patched only if it is imported."""
    if "keras" in sys.modules:
        from grader.runtime.compat import (
            keras_arguments,
            keras_files,
            keras_imports,
            keras_wrappers,
            tensorboard,
        )

        keras_imports.install()
        keras_arguments.install()
        keras_files.install()
        keras_wrappers.install()
        tensorboard.install()
    gym_library.install()
    gym_calls.install()
    other_libraries.install()
    ipython_library.install()
    command_line.install()
    displays.install()
    process_pools.install()
    # After `gym_library`, whose video wrapper it extends.
    videos.install()
