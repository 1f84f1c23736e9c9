import datetime
import json

import numpy as np
import pandas as pd
import pytest

import trendtui
from trendtui import TrendtuiError
from trendtui.tui.cli.main import main

QUARTERS = ("2024-03-31", "2024-06-30")


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    """A simulated table of 120 accounts in two quarters, of which the last 30 pay high fees."""
    random = np.random.default_rng(0)
    frames = [
        pd.DataFrame(
            {
                "account": [f"A{number:03}" for number in range(120)],
                "date": quarter,
                "fee": np.repeat([1.0, 9.0], [90, 30]) + random.normal(0, 0.3, 120),
                "cash": np.repeat([5.0, 25.0], [90, 30]) + random.normal(0, 1, 120),
            }
        )
        for quarter in QUARTERS
    ]
    path = tmp_path_factory.mktemp("review") / "accounts.csv"
    pd.concat(frames).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def study(table_path):
    return trendtui.analyze(table_path, end=QUARTERS[0], k=2)


def decide(items):
    return {item: "escalate" if item >= "A090" else "ok" for item in items}


def read_decisions(study, tmp_path, text, **options):
    (tmp_path / "decisions.csv").write_text(text)
    return study.review(decisions=tmp_path / "decisions.csv", **options)


def test_sample_is_seeded_and_has_every_group(study):
    queue = study.review(sample=12).queue
    assert len(queue) == 12 and set(queue["group"]) == set(study.labels)
    assert queue.index.equals(study.review(sample=12).queue.index)
    assert not queue.index.equals(study.review(sample=12, seed=1).queue.index)


def test_sample_smaller_than_group_count_is_refused(study):
    with pytest.raises(TrendtuiError, match="sample 1 cannot draw from all"):
        study.review(sample=1)


def test_estimate_corrects_for_oversampled_minority(study):
    review = study.review(sample=20)
    review = review.study.review(decisions=decide(review.queue.index))
    assert (review.queue["decision"] == "escalate").mean() > 0.3
    assert review.estimates.loc["escalate", "share"] == pytest.approx(0.25)
    assert set(review.queue["date"]) == {datetime.date.today()}


def test_decision_outside_sample_is_named_and_not_counted(study):
    queue = study.review(sample=20).queue
    other_item = next(item for item in study.labels.index if item not in queue.index)
    review = study.review(sample=20, decisions=decide(queue.index) | {other_item: "escalate"})
    assert review.estimates.loc["escalate", "share"] == pytest.approx(0.25)
    assert any(other_item in warning for warning in review.warnings)


def test_group_without_decisions_is_named(study):
    review = study.review(decisions=decide(["A001", "A002"]))
    label = study.labels["A100"]
    assert label in review.details["unreviewed_groups"]
    assert study.groups.loc[label, "name"] in review.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "account,decision,note\nA001,ok,\nA100,escalate,old fee\n",
        "ACCOUNT;Decision;Notes\na001;OK;\n\nA100; Escalate ;old  fee\n",
        "Q1 review\n\ncomment\tdecision\tid\n\tok\tA001\nold fee\tescalate\tA100\n",
        "item,decision,note\nA001,ok,\nA100,escalate,\nA100,ESCALATE,old fee\n",
    ],
)
def test_decision_file_variants_give_same_result(study, tmp_path, text):
    queue = read_decisions(study, tmp_path, text).queue.sort_index()
    assert queue[["decision", "note"]].fillna("").to_numpy().tolist() == [["ok", ""], ["escalate", "old fee"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("account,rating\nA001,ok\nA002,ok\n", "no column named decision"),
        ("account,decision\nB1,ok\nB2,ok\n", "names none of the items"),
        ("account,decision\nA001,ok\nA001,escalate\n", "both ok and escalate"),
        ("account,decision,decided\nA001,ok,2024-04-02\nA002,ok,2024-04-03\nA003,ok,soon\n", "soon"),
    ],
)
def test_invalid_decision_file_names_cause(study, tmp_path, text, cause):
    with pytest.raises(TrendtuiError, match=cause):
        read_decisions(study, tmp_path, text)


def test_unknown_id_is_named(study, tmp_path):
    assert "Z9" in read_decisions(study, tmp_path, "account,decision\nA001,ok\nZ9,ok\n").warnings[0]


def test_empty_cell_keeps_decision_and_its_date(study, tmp_path):
    first = read_decisions(study, tmp_path, "account,decision,note,decided\nA001,ok,seen,2024-04-02\n")
    second = read_decisions(first.study, tmp_path, "account,decision,note\nA001,,\nA002,ok,\n")
    assert second.queue.loc["A001"].tolist()[1:] == ["ok", "seen", datetime.date(2024, 4, 2)]


def test_changed_decision_is_reported_and_logged(study, tmp_path):
    first = read_decisions(study, tmp_path, "account,decision,decided\nA001,ok,2024-04-02\n")
    second = read_decisions(first.study, tmp_path, "account,decision,decided\nA001,escalate,2024-04-02\n")
    assert "A001 (ok to escalate)" in second.warnings[0]
    assert second.queue.loc["A001", "date"] == datetime.date.today()
    assert second.tables["decision-log"]["decision"].tolist() == ["ok", "escalate"]


def test_queue_round_trips_through_spreadsheet(table_path, tmp_path, capsys):
    queue_path, archive_path = tmp_path / "queue.csv", tmp_path / "q1.trendtui"
    arguments = ["review", str(table_path), "--to", QUARTERS[0], "-k", "2"]
    assert main([*arguments, "--sample", "20", "--out", str(queue_path)]) == 0
    queue = pd.read_csv(queue_path)
    notes = ["=SUM(A1)", "- see file"] + [""] * 18
    queue.assign(decision=[*decide(queue["item"][:19]).values(), ""], note=notes).to_csv(
        queue_path, index=False
    )
    assert main([*arguments, "--decisions", str(queue_path), "--save", str(archive_path)]) == 0
    queue_path.unlink()
    assert main(["review", str(archive_path), "--out", str(queue_path), "--force"]) == 0
    assert pd.read_csv(queue_path)["note"].dropna().tolist() == ["'=SUM(A1)", "'- see file"]
    capsys.readouterr()
    assert main([*arguments, "--decisions", str(queue_path), "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert {row["item"] for row in record["queue"]} == set(queue["item"])
    assert [row["note"] for row in record["queue"] if row["note"]] == notes[:2]
    assert {row["decision"]: row["share"] for row in record["estimates"]} == {"ok": 0.75, "escalate": 0.25}


def test_next_quarter_shows_earlier_decisions_without_counting_them(study, table_path, tmp_path):
    study.review(sample=120, decisions=decide(study.labels.index)).study.save(tmp_path / "q1.trendtui")
    later = trendtui.analyze(table_path, k=2).compare(tmp_path / "q1.trendtui").study
    review = later.review(sample=20)
    assert review.estimates.empty and review.queue["decision"].isna().all()
    expected = [f"{decision} ({QUARTERS[0]})" for decision in decide(review.queue.index).values()]
    assert review.tables["queue"]["earlier"].tolist() == expected
    assert not review.queue.index.equals(study.review(sample=20).queue.index)


def test_queue_of_another_quarter_is_not_counted(table_path, tmp_path):
    text = f"item,decision,as_of\nA001,ok,{QUARTERS[0]}\nA002,ok,{QUARTERS[0]}\n"
    review = read_decisions(trendtui.analyze(table_path, k=2), tmp_path, text, sample=120)
    assert review.estimates.empty
    assert "another period" in review.warnings[0]


def test_row_numbers_do_not_carry_decisions_to_other_data(table_path):
    frame = pd.read_csv(table_path)[["fee", "cash"]]
    earlier = trendtui.analyze(frame[:120], k=2).review(decisions={0: "ok", 100: "escalate"})
    assert earlier.queue["decision"].to_dict() == {0: "ok", 100: "escalate"}
    later = trendtui.analyze(frame[120:].reset_index(drop=True), k=2).compare(earlier.study).study
    assert "earlier" not in later.review(sample=120).tables["queue"]
