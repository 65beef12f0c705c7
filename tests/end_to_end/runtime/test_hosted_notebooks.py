"""Notebooks that were written for Colab, Kaggle, Windows or a desktop."""

from pathlib import PurePosixPath
from textwrap import dedent

import nbformat
import pytest
from helpers.notebooks import build_notebook

from grader.execution.kernel_session import RunConfig
from grader.execution.notebook_runner import run_notebook
from grader.models.notebook import Cell, Notebook

FILES = {
    "data/settings.json": "[7]",
    "data/values.txt": "1 2",
    "source/sample_module.py": "VALUE = 3",
    "script.py": "def count():\n    for n in range(3): pass\n    return n\n"
    "if __name__ == '__main__': x = 5",
    "failing.py": "partial_result = 1\n1 / 0",
    "parts.ipynb": nbformat.writes(
        build_notebook("%matplotlib inline\ny = 6", "def divide(n):\n    while True: return 1 / n")
    ),
}
CELLS = {
    "windows paths": r"""
        import glob, json, os, pathlib, numpy as np
        for path in ("Data\\Settings.json", r"C:\Users\sample\project\data\settings.json"):
            assert json.load(open(path)) == [7] and pathlib.Path(path).is_file()
        assert np.loadtxt("DATA\\values.txt").sum() == 3
        assert len(glob.glob("data\\*.json")) == 1
        os.makedirs("out\\a"); open("OUT\\a\\x", "w").close()
        assert os.listdir("out/a") == ["x"]
        open("q", "w").write("1"); open("Q", "w").write("2")
        assert open("q").read() == "1"
    """,
    "hosted paths": """
        import os, sys, keras, imageio, numpy as np, pandas as pd
        for root in ("/kaggle/input/set", "../input/set", "/content/drive/My Drive/RL",
                     "/home/sample-student/rl", os.path.expanduser("~/Desktop")):
            assert open(root + "/settings.json").read() == "[7]"
            assert not os.path.exists(root + "/missing.json")
        np.save("/kaggle/working/table.npy", [1])
        assert np.load("table.npy") == np.load("/content/table.npy") == 1
        for n in (1, 2): np.save(f"/content/drive/MyDrive/run{n}/q.npy", n)
        assert np.load("drive/My Drive/run1/q.npy") == 1
        pd.DataFrame({"a": [1]}).to_csv("/content/drive/MyDrive/logs/a.csv")
        imageio.imwrite("/content/drive/MyDrive/images/a.png", np.zeros((2, 2), "uint8"))
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        for name in ("a/m.h5", "b/m.keras"):
            model.save("/content/drive/MyDrive/" + name)
            keras.models.load_model("/content/drive/MyDrive/" + name)
        sys.path.append("/content/drive/MyDrive/RL/source")
        from sample_module import VALUE
        %cd /content/drive/MyDrive/Course
        %cd Project
        assert open("data/settings.json").read() == "[7]"
    """,
    "process pools": """
        import concurrent.futures as futures, joblib, multiprocessing
        def append_one(items):
            items.append(1)
            return len(items)
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            assert pool.map(append_one, [[]] * 2) == [1, 1]
            assert pool.starmap_async(pow, [(2, 3)]).get(timeout=1) == [8]
            assert not pool.apply_async(int, ("x",)).successful()
        with futures.ProcessPoolExecutor(2) as pool:
            assert [f.result() for f in futures.as_completed([pool.submit(abs, -1)])] == [1]
        for backend in (None, "loky", "multiprocessing"):
            parallel = joblib.Parallel(n_jobs=-1, backend=backend)
            assert parallel(joblib.delayed(abs)(n) for n in (-1, 2)) == [1, 2]
    """,
    "windows and widgets": """
        import cv2, ipywidgets, matplotlib, matplotlib.pyplot as plt, numpy as np
        from pyvirtualdisplay import Display
        from tqdm.notebook import tqdm
        Display(visible=0, size=(1, 1)).start()
        matplotlib.use("TkAgg"); plt.switch_backend("Qt5Agg")
        plt.plot([1]); plt.pause(3600); plt.show()
        while cv2.waitKey(1) & 0xFF != 27: cv2.imshow("game", np.zeros((2, 2)))
        cv2.destroyAllWindows()
        ipywidgets.interact(lambda n: n, n=3)
        assert sum(tqdm(range(3))) == 3
    """,
    "videos": """
        import glob, gym, imageio, matplotlib.pyplot as plt
        from IPython.display import Video
        from matplotlib import animation
        gym.wrappers.RecordVideo(gym.make("CartPole-v1"), "videos")
        assert open(glob.glob("videos/*.mp4")[0], "r+b").read() == open("other.mp4", "rb").read()
        display(Video("videos/rl-video-episode-9.mp4", embed=True))
        imageio.mimsave("a.mp4", [], fps=1)
        with imageio.get_writer("b.mp4") as writer: writer.append_data(None)
        movie = animation.FuncAnimation(plt.figure(), print, frames=2)
        movie.save("c.mp4", writer=animation.writers["ffmpeg"](fps=1)); movie.to_html5_video()
        assert sorted(glob.glob("*.mp4")) == ["a.mp4", "b.mp4", "c.mp4"]
    """,
    "removed APIs": """
        from IPython.core.display import HTML, clear_output, display
        from IPython.display import set_matplotlib_formats
        get_ipython().magic("matplotlib inline")
        assert list(filter(None.__ne__, [0, None, 1])) == [0, 1]
    """,
    "prompts": """
        for _ in range(500): assert (input("Episodes [5]: ") or 5) == 5
    """,
    "other notebooks and scripts": """
        import ast, runpy
        from grader.runtime.student_code import get_syntax_tree
        %run /content/drive/MyDrive/script.py
        %run parts.ipynb
        import import_ipynb, parts
        from ipynb.fs.defs import parts as definitions
        assert (x, y, parts.y, hasattr(definitions, "y")) == (5, 6, 6, False)
        for function in (count, divide, parts.divide, runpy.run_path("script.py")["count"]):
            assert "__loop_guard__" in function.__code__.co_names
            assert "__loop_guard__" in ast.unparse(get_syntax_tree(function.__code__.co_filename))
    """,
}


@pytest.fixture
def run_cells(launcher):
    def run(*cells):
        notebook = Notebook(tuple(Cell(dedent(cell).strip()) for cell in cells))
        files = {PurePosixPath(name): text.encode() for name, text in FILES.items()}
        return run_notebook(launcher, notebook, RunConfig(files=files), lambda _: None)

    return run


@pytest.mark.parametrize("name", CELLS)
def test_cell_runs_without_error(run_cells, name):
    assert [error.traceback for error in run_cells(CELLS[name]).errors] == []


def test_errors_keep_their_cell_numbers(run_cells):
    run = run_cells(
        "%run parts.ipynb",
        "%run failing.py",
        "%%capture\ndef fail(): raise ValueError",
        "assert partial_result\ndivide(0)",
        "input('Press Enter')\nfail()",
    )
    assert [(error.cell, error.raised_at[0], error.cause) for error in run.errors] == [
        (2, 2, "student"),
        (4, 4, "student"),
        (5, 3, "student"),
    ]


def test_path_translation_grants_no_access(run_cells, tmp_path):
    private = tmp_path / "settings.json"
    private.write_text("private")
    paths = [f"/content/..{private}", f"C:/../../..{private}x", str(private).replace("/", "\\")]
    run = run_cells(*(f"open({path!r})" for path in [str(private), *paths[1:], "/content/no.npy"]))
    assert [error.name for error in run.errors] == ["PermissionError", *["FileNotFoundError"] * 3]
    assert "/content/no.npy" in run.errors[-1].message
    assert len(run_cells(f"open({paths[0]!r}, 'w')").errors) == 1
    assert private.read_text() == "private"


def test_repeated_flushes_are_skipped_and_lose_no_output(run_cells):
    run = run_cells(
        """
        import sys
        sent, schedule = [], sys.stdout.pub_thread.schedule
        sys.stdout.pub_thread.schedule = lambda call: (sent.append(call), schedule(call))
        for n in range(3000):
            print(n, flush=True)
        assert len(sent) < 3000, len(sent)
        """
    )
    assert not run.errors
    text = "".join(output.text for output in run.executed.cells[0].outputs)
    assert text.split() == list(map(str, range(3000)))


def test_animation_sends_only_its_last_frame(run_cells):
    run = run_cells(
        """
        import matplotlib.pyplot as plt
        from IPython.display import clear_output
        draw_events = []
        figure = plt.figure()
        plt.plot([1]); plt.close()
        figure.suptitle("title").draw = draw_events.append
        for n in range(10_000):
            print("frame", n, flush=True)
            display(figure)
            clear_output(wait=True)
        """,
        "assert 0 < len(draw_events) < 50, len(draw_events)",
        "for n in range(50): clear_output(); print(n)\n1 / 0",
    )
    assert [error.cell for error in run.errors] == [3], run.errors
    text, figure = run.executed.cells[0].outputs
    assert (text.text, "image/png" in figure.data) == ("frame 9999\n", True)
    assert [output.get("text") for output in run.executed.cells[2].outputs] == ["49\n", None]
