"""Handing work in, and grading it without root."""

import csv
import io
import os
import shutil
import zipfile

import pytest
from course_helpers import edit, pretend_check, started
from helpers import emulab

from emulab import shipped
from emulab.cli.lab_submit import submit_work
from emulab.errors import BadInput
from emulab.tools.course.catalogue import known_folders
from emulab.tools.course.gradebook import as_csv, remarks
from emulab.tools.course.grading import Grade, Grader
from emulab.tools.course.judge import Judgement
from emulab.tools.course.submission import Cover, Submission, pack
from emulab.tools.course.work import open_work

WITHOUT_ROOT = ["unshare", "--user"] if os.geteuid() == 0 else []


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def handed_in(tmp_path, student, name="shield-allreduce", solved=True, change=lambda runs: None):
    """Pack a submission with no questions asked, as a changed copy of emulab might."""
    work = open_work(started(name, tmp_path / student, solved))
    result = pretend_check(work.folder, solved, change)
    (path := tmp_path / "in box" / f"{student}.zip").parent.mkdir(exist_ok=True)
    cover = Cover(student=student, exercise=work.exercise.name)
    path.write_bytes(pack(Submission(cover, work.files, result)))
    return path


def graded(path):
    return Grader(known_folders()).grade(path, path.name)


def test_a_class_is_graded_without_root_the_lab_or_the_students_code(tmp_path):
    handed_in(tmp_path, "idle", solved=False)
    (tmp_path / "in box/essay.txt").write_text("not a submission")
    folder = started("congestion-law", tmp_path / "law", solved=True)
    edit(folder / "law.py", "class Law", f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Law")
    pretend_check(folder, solved=True)
    plain = {"before": WITHOUT_ROOT, "cwd": tmp_path}
    plain["env"] = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    submit = emulab("lab", "submit", folder, "--name", "=1+1", "--out", "in box/z.zip", **plain)
    grade = emulab("lab", "grade", "in box", **plain)
    assert (submit.returncode, grade.returncode) == (0, 0)
    assert not any(
        name in submit.stderr + grade.stderr for name in (" mininet", " os_ken", " cffi")
    )
    assert not (tmp_path / "ran").exists()
    rows = rows_of((tmp_path / "grades.csv").read_bytes())
    assert [(row["student"], row["outcome"], row["goals_met"], row["goals"]) for row in rows] == [
        ("", "refused", "0", ""),
        ("idle", "failed", "1", "2"),
        ("'=1+1", "passed", "4", "4"),
    ]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r\n=1", " =1"])
def test_no_cell_is_a_formula(name):
    (row,) = rows_of(as_csv([Grade(name, Judgement(refusals=[name]), name, name)]))
    assert {row[key] for key in ("student", "exercise", "file", "remarks")} == {f"'{name.strip()}"}


def test_a_slow_laptop_costs_no_marks(tmp_path):
    def slow_down(runs):
        for run in runs:
            run.wall_seconds, run.fidelity.dilation = run.wall_seconds * 50, 1e6

    slow, fast = handed_in(tmp_path, "slow", change=slow_down), handed_in(tmp_path, "fast")
    assert graded(slow).judgement == graded(fast).judgement
    assert graded(slow).judgement.outcome == "passed"


@pytest.mark.parametrize(
    ("change", "outcome", "said"),
    [
        (lambda runs: setattr(runs[0].fidelity, "verdict", "invalid"), "refused", "is invalid"),
        (lambda runs: setattr(runs[1].fidelity, "verdict", "invalid"), "refused", "is invalid"),
        (lambda runs: setattr(runs[0], "status", "stalled"), "failed", "ended as stalled"),
        (lambda runs: runs.pop(), "refused", "has the runs yours, not yours, alone"),
        (lambda runs: runs.append(runs[0]), "refused", "has the runs"),
        (lambda runs: runs[0].scenario["jobs"].pop("save"), "refused", "may not be removed"),
        (lambda runs: runs[1].scenario["jobs"]["train"].update(compute="1s"), "refused", "fixed"),
        (lambda runs: setattr(runs[0], "work_digest", "0"), "refused", "not from a check of these"),
        (lambda runs: runs[0].jobs.pop("train"), "failed", "not met: The worst training step"),
    ],
)
def test_a_result_that_cannot_be_trusted_does_not_pass(change, outcome, said, tmp_path):
    grade = graded(handed_in(tmp_path, "a", change=change))
    assert grade.judgement.outcome == outcome
    assert said in remarks(grade)[0]


def test_what_a_student_may_change_is_fixed_in_a_reference(tmp_path):
    def spoil(runs):
        runs[1].scenario["jobs"]["sync"]["hosts"].reverse()

    grade = graded(handed_in(tmp_path, "a", "oversubscription", change=spoil))
    assert "in the run non_blocking, jobs.sync.hosts" in grade.judgement.refusals[0]


def test_a_copied_result_is_pointed_out_on_both_rows(tmp_path):
    grader = Grader(known_folders())
    first, second = (grader.grade(handed_in(tmp_path, name), name) for name in "ab")
    assert (first.remarks, second.remarks) == (["the same result as b"], ["the same result as a"])


@pytest.mark.parametrize(
    ("member", "content", "said"),
    [
        ("result.json", b"{", "result.json is damaged"),
        ("result.json", b"[" * 100_000, "result.json is damaged"),
        ("result.json", None, "only --rerun can grade it"),
        ("work/shield.py", b" " * 2**21, "larger than 1 MiB"),
        ("work/shield.py", None, "shield.py is missing"),
        ("submission.json", b'{"student": "a", "exercise": "../x"}', "there is no exercise ../x"),
        ("submission.json", None, "not made by"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_submission_is_refused_with_the_cause(member, content, said, tmp_path):
    with zipfile.ZipFile(path := handed_in(tmp_path, "a")) as whole:
        members = {name: whole.read(name) for name in whole.namelist()} | {member: content}
    with zipfile.ZipFile(path, "w") as damaged:
        for name in filter(members.get, members):
            damaged.writestr(name, members[name])
    assert said in graded(path).judgement.refusals[0]


def test_a_submission_cut_off_anywhere_is_refused(tmp_path):
    whole = (path := handed_in(tmp_path, "a")).read_bytes()
    for length in range(0, len(whole), 211):
        path.write_bytes(whole[:length])
        assert graded(path).judgement.outcome == "refused"


def test_submit_wants_a_check_of_the_files_as_they_are_but_answers_may_follow_it(tmp_path):
    pretend_check(started("oversubscription", tmp_path, solved=True), solved=True)
    edit(tmp_path / "answers.yaml", "4", "3")
    for _ in range(2):
        submit_work(tmp_path, None, "a/b", None, unchecked=False)
    first, second = (tmp_path / f"oversubscription-a-b{end}.zip" for end in ("", "-2"))
    assert graded(first).judgement.goals_met == graded(second).judgement.goals_met == 1
    edit(tmp_path / "scenario.yaml", "h0, h1", "h1, h0")
    with pytest.raises(BadInput, match="run `emulab lab check` first"):
        submit_work(tmp_path, None, "a/b", None, unchecked=False)


def test_grades_are_never_overwritten(tmp_path):
    handed_in(tmp_path, "a")
    (tmp_path / "grades.csv").write_text("marks")
    done = emulab("lab", "grade", "in box", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "grades.csv").read_text()) == (2, "marks")


def test_an_instructors_exercise_is_a_folder_and_their_own_copy_decides(tmp_path):
    own = shutil.copytree(shipped.labs()["pfc-victim"], tmp_path / "my labs/week 3")
    assert "week 3" in emulab("lab", "list", own.parent).stdout
    path = handed_in(tmp_path, "a", own)
    assert "name its folder with --exercises" in graded(path).judgement.refusals[0]
    assert Grader(known_folders([own.parent])).grade(path, "").judgement.outcome == "passed"
    edit(own / "exercise.yaml", "at_most: 1.3", "at_most: 0.9")
    assert Grader(known_folders([own])).grade(path, "").judgement.outcome == "failed"


@pytest.mark.parametrize(("fixed", "outcome"), [("", "passed"), ("engine: mininet\n", "refused")])
def test_the_engine_is_free_unless_the_exercise_names_one(tmp_path, fixed, outcome):
    home = shutil.copytree(shipped.labs()["pfc-victim"], tmp_path / "own")
    for folder in ("starter", "solution"):
        edit(home / folder / "scenario.yaml", "topology:", f"{fixed}topology:")

    def on_sim(runs):
        runs[0].scenario["engine"] = "sim"

    path = handed_in(tmp_path, "a", home, change=on_sim)
    assert Grader(known_folders([home])).grade(path, "").judgement.outcome == outcome
    if fixed:
        done = emulab("lab", "check", tmp_path / "a", "--engine", "sim")
        assert (done.returncode, "is fixed at mininet" in done.stderr) == (2, True)
