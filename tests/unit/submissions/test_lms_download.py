import unicodedata

import nbformat
import pytest
from helpers.downloads import (
    CRASHING_NOTEBOOK,
    DOWNLOADS,
    PASSING_NOTEBOOK,
    ROSTERS,
    build_7z,
    build_zip,
)
from helpers.notebooks import PASSING_CELLS, build_notebook
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from grader.grading import pipeline
from grader.grading.class_loader import load_class, preview_submission
from grader.models.errors import GraderError
from grader.submissions.inventory import build_inventory

LATE_POLICY = """
[late]
due = 2024-12-05T23:59:00
zone = "America/New_York"
grace_minutes = 15
percent_per_day = 10
most_percent = 25
"""
REVISED_NOTEBOOK = nbformat.writes(build_notebook(*PASSING_CELLS[:2], "import plots")).encode()


@pytest.fixture
def load_download(make_config, tmp_path):
    """Return the config, and the submitted files by student."""

    def run(files, toml="", roster=None):
        config = make_config(toml)
        submissions = load_class(config, build_zip(files, tmp_path / "download.zip"), None, roster)
        return config, {
            submitted_files.student: submitted_files for submitted_files in submissions.submissions
        }

    return run


def compute_lateness(config, submitted_files):
    submission = pipeline.load_submission(config, submitted_files)
    return pipeline.assess_lateness(
        config, submitted_files, submission, build_inventory(submitted_files, submission)
    )


def format_brightspace_name(time, file, sender="1-7 - A Sample"):
    return f"{sender} - {time} - {file}"


@pytest.mark.parametrize(
    ("name", "student", "prefix"),
    [
        ("1-7 - A Sample - Sep 7, 2025 516 PM/a/w.ipynb", "A Sample (1)", "1-7 - A Sample/"),
        (
            "1-7 - s9 - A Sample - 13 September 2025 310 PM/w.ipynb",
            "A Sample (1)",
            "1-7 - s9 - A Sample/",
        ),
        (
            unicodedata.normalize("NFD", "1-7 - É Sample - 2 mai 2025 1510 - w.ipynb"),
            "É Sample (1)",
            None,
        ),
        ("samplea_LATE_1_22_3_w.ipynb", "samplea (1)", "samplea_LATE_1_22_"),
        ("LATE_anon_x1Y_22_w.ipynb", "anonymous (x1Y)", "LATE_anon_x1Y_22_"),
        (
            "A_B Sample_1_assignsubmission_file_/w.ipynb",
            "A_B Sample (1)",
            "A_B Sample_1_assignsubmission_file_/",
        ),
        (
            "Participant_1_assignsubmission_file_w.ipynb",
            "Participant (1)",
            "Participant_1_assignsubmission_file_",
        ),
        (
            "wrapped/P 2_sa_attempt_2024-12-05-11-49-00_w.ipynb",
            "sa",
            "P 2_sa_attempt_2024-12-05-11-49-00_",
        ),
        ("course/submitted/sa/ps1/w.ipynb", "sa", ""),
    ],
)
def test_each_lms_file_name_format_is_parsed(load_download, name, student, prefix):
    config, submissions = load_download(
        {name: PASSING_NOTEBOOK, "__MACOSX/._x": b"", ".DS_Store": b""}
    )
    assert list(submissions) == [student]
    assert prefix in (None, submissions[student].sender.feedback_prefix)
    assert pipeline.load_submission(config, submissions[student]).path.name.endswith("w.ipynb")


def test_the_latest_notebook_is_graded_although_an_essay_came_after_it(load_download):
    config, submissions = load_download(
        {
            format_brightspace_name("Dec 5, 2024 900 AM", "w.ipynb"): PASSING_NOTEBOOK,
            format_brightspace_name("Dec 5, 2024 900 AM", "plots (1).py"): b"x = 1",
            format_brightspace_name("Dec 5, 2024 1000 AM", "w.ipynb"): REVISED_NOTEBOOK,
            format_brightspace_name("Dec 5, 2024 100 PM", "essay.pdf"): b"%PDF",
            format_brightspace_name(
                "Dec 5, 2024 100 PM", "w.ipynb", sender="2-7 - A Sample"
            ): CRASHING_NOTEBOOK,
        }
    )
    assert list(submissions) == ["A Sample (1)", "A Sample (2)"]
    submission = pipeline.load_submission(config, submissions["A Sample (1)"])
    assert (submission.download_path.name, submission.alternatives) == (
        format_brightspace_name("Dec 5, 2024 1000 AM", "w.ipynb"),
        [],
    )
    assert sorted(preview_submission(config, submissions["A Sample (1)"])) == [
        "essay.pdf is attached for manual marking.",
        "plots.py is copied into the sandbox.",
        "upload 2/w.ipynb was replaced by a later upload.",
        "w.ipynb is graded.",
    ]


@pytest.mark.parametrize("later", ["w.rar", "w.7z", "w.ipynb"])
def test_unreadable_later_upload_is_reported(load_download, later):
    files = {
        format_brightspace_name("Dec 5, 2024 900 AM", "w.ipynb"): PASSING_NOTEBOOK,
        format_brightspace_name("Dec 6, 2024 900 AM", later): b"junk",
    }
    config, submissions = load_download(files)
    assert pipeline.load_submission(config, submissions["A Sample (1)"]).unreadable_files


def test_canvas_duplicate_suffixes_are_removed(load_download):
    uuid = "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"
    files = {
        "s_1_2_w-1.ipynb": REVISED_NOTEBOOK,
        f"s_1_3_plots-{uuid}.py": b"",
        "s_1_4_w-3.h5": b"",
        "s_1_text.html": b"Hi",
    }
    config, submissions = load_download(files)
    names = {path.name for path in pipeline.load_submission(config, submissions["s (1)"]).files}
    assert {"plots.py", "w.h5", "w-3.h5"} <= names


@pytest.mark.parametrize(
    "stems",
    [
        ("Project_7_3_One", "Project_7_3_Two"),
        ("Project_7_1_One", "Project_7_2_Two"),
        ("project_7_3_one", "project_7_3_two"),
        ("one_7_3_project", "two_7_3_project"),
        ("lab_07_01_one", "lab_07_02_two"),
    ],
)
def test_numbered_loose_files_are_not_a_canvas_download(load_download, stems):
    _, submissions = load_download({f"{stem}.ipynb": PASSING_NOTEBOOK for stem in stems})
    assert {
        student: submitted_files.sender for student, submitted_files in submissions.items()
    } == dict.fromkeys(stems)


def test_file_outside_the_download_is_graded_or_listed(make_config, tmp_path):
    build_zip(DOWNLOADS["brightspace"], tmp_path / "part 1.zip")
    (tmp_path / "by email.ipynb").write_bytes(PASSING_NOTEBOOK)
    submissions = load_class(make_config(), tmp_path, None, None)
    assert [submitted_files.student for submitted_files in submissions.submissions][:2] == [
        "by email",
        "One Sample (102)",
    ]
    assert sorted(submissions.skipped_files) == ["index.html", "rubric.toml"]


def test_a_7z_with_a_password_is_named_with_the_remedy(load_download):
    config, submissions = load_download(
        {"s_1_2_w.7z": build_7z({"w.ipynb": PASSING_NOTEBOOK}, password="sample")}
    )
    assert (
        "has a password; pack it again as a plain .zip"
        in preview_submission(config, submissions["s (1)"])[0]
    )


@pytest.mark.parametrize(
    ("time", "extension", "penalty"),
    [
        ("Dec 6, 2024 1214 AM", "", 0),
        ("Dec 6, 2024 1215 AM", "", 10),
        ("Dec 7, 2024 1200 AM", "", 20),
        ("Dec 25, 2024 100 PM", "", 25),
        ("Dec 7, 2024 1200 AM", '"a sample" = 2024-12-06T12:00:00', 10),
        ("Dec 7, 2024 1200 AM", "1 = 2024-12-07T05:00:00Z", 0),
    ],
)
def test_late_penalty_follows_the_policy(load_download, time, extension, penalty):
    config, submissions = load_download(
        {format_brightspace_name(time, "w.ipynb"): PASSING_NOTEBOOK},
        f"{LATE_POLICY}[late.extensions]\n{extension}",
    )
    lateness = compute_lateness(config, submissions["A Sample (1)"])
    assert (lateness.penalty, lateness.review_reason) == (penalty, "")


def test_late_essay_with_unchanged_code_needs_review(load_download):
    files = {
        format_brightspace_name("Dec 5, 2024 900 AM", "w.ipynb"): PASSING_NOTEBOOK,
        format_brightspace_name("Dec 7, 2024 900 AM", "w.ipynb"): PASSING_NOTEBOOK,
    }
    config, submissions = load_download(
        files | {format_brightspace_name("Dec 7, 2024 900 AM", "e.pdf"): b"%PDF"}, LATE_POLICY
    )
    lateness = compute_lateness(config, submissions["A Sample (1)"])
    assert (lateness.penalty, "2 days late" in lateness.review_reason) == (0, True)


def test_lateness_uses_each_lms_time_source(load_download, tmp_path):
    config, submissions = load_download(
        {"a_LATE_1_2_w.ipynb": PASSING_NOTEBOOK, "b_3_4_w.ipynb": PASSING_NOTEBOOK}, LATE_POLICY
    )
    assert [
        bool(compute_lateness(config, submitted_files).review_reason)
        for submitted_files in submissions.values()
    ] == [True, False]

    timestamp = b"2024-12-06 04:00:00.123456 UTC"
    config, submissions = load_download(
        {"a/ps1/w.ipynb": PASSING_NOTEBOOK, "a/ps1/timestamp.txt": timestamp, "b/ps1/w.py": b""},
        LATE_POLICY,
    )
    assert compute_lateness(config, submissions["a"]).penalty == 0

    config, submissions = load_download(DOWNLOADS["moodle"], LATE_POLICY)
    assert "--roster" in compute_lateness(config, submissions["One Sample (102)"]).review_reason
    (tmp_path / "roster.csv").write_text(ROSTERS["moodle"])
    config, submissions = load_download(DOWNLOADS["moodle"], LATE_POLICY, tmp_path / "roster.csv")
    assert compute_lateness(config, submissions["One Sample (102)"]).penalty == 10


def test_extension_for_a_duplicate_name_is_refused(load_download):
    files = {
        format_brightspace_name(
            "Dec 5, 2024 900 AM", "w.ipynb", f"{n}-7 - A Sample"
        ): PASSING_NOTEBOOK
        for n in (1, 2)
    }
    with pytest.raises(GraderError, match=r"fits A Sample \(1\) and A Sample \(2\)"):
        load_download(files, f'{LATE_POLICY}[late.extensions]\n"A Sample" = 2024-12-09T12:00:00')


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("T23:59:00", "", "a time of day"), ("America/New_York", "Eastern", "'Eastern' is unknown")],
)
def test_ambiguous_due_date_is_refused(make_config, old, new, message):
    with pytest.raises(GraderError, match=message):
        make_config(LATE_POLICY.replace(old, new))


NAMES = [name for files in DOWNLOADS.values() for name in files]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.sampled_from(NAMES), st.integers(0, 70), st.text("_- /.9é", max_size=3)),
        min_size=1,
        max_size=5,
    )
)
def test_no_file_is_dropped_whatever_its_name(make_config, tmp_path, mutations):
    names = {name[:index] + text + name[index + 1 :] for name, index, text in mutations}
    names = {n for n in names if all(p and not p.startswith(".") for p in n.split("/"))}
    path = build_zip(
        {"a.ipynb": b"", "b.ipynb": b"", **dict.fromkeys(names, b"")}, tmp_path / "d.zip"
    )
    discovered = pipeline.discover_class(make_config(), path)
    kept = {
        e.download_path or e.path
        for submitted_files in discovered.submissions
        for e in submitted_files.entries
    }
    receipts = sum(len(submitted_files.receipts) for submitted_files in discovered.submissions)
    assert len(kept) + receipts + len(discovered.skipped_files) == len(names) + 2
