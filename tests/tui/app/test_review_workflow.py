import pandas as pd
import pytest

import trendtui
from tests.support.app_driver import run_test_app

UNDERPERFORMERS = {"to": "2025-09-30", "where": "excess_return < -2%"}


async def open_queue(driver, sample_size=None):
    await driver.wait_until(lambda: driver.session.final_fit)
    await driver.type_text("V" if sample_size is None else f"V\b\b{sample_size}\r")
    await driver.wait_for_text("sampled items reviewed")


def get_queue(driver):
    return driver.session.view_state.command_result.value


async def test_typed_ahead_decisions_go_to_consecutive_items():
    async with run_test_app("account-values", size=(80, 24), **UNDERPERFORMERS) as driver:
        await driver.wait_until(lambda: driver.session.final_fit)
        await driver.type_text("V\b\b8\rO!\r\tfee [b]waived\tHigh fees\r\r\r")
        await driver.wait_for_text("4 of 8 sampled items reviewed")
        entries = get_queue(driver).entries
        assert [entry.decision for entry in entries[:5]] == ["ok", "escalate", "High fees", "High fees", ""]
        await driver.press_keys("up", "up")
        await driver.wait_for_text(f"▸{entries[2].item}", "[b]waived", f"{entries[2].item} is in")
        await driver.type_text("OOOOO")
        await driver.wait_for_text("8 of 8", "95% interval")
        assert get_queue(driver).entries[2].note == "fee [b]waived"


async def test_decisions_survive_exit_without_saving():
    async with run_test_app("account-values", **UNDERPERFORMERS) as driver:
        await open_queue(driver, 10)
        await driver.type_text("!O")
        await driver.wait_for_text("2 of 10")
        expected = get_queue(driver).entries
    async with run_test_app("account-values") as driver:
        await open_queue(driver)
        assert get_queue(driver).entries == expected


async def test_decision_key_outside_queue_records_nothing():
    async with run_test_app("account-values", **UNDERPERFORMERS) as driver:
        await driver.wait_until(lambda: driver.session.final_fit)
        await driver.type_text("O")
        await driver.wait_for_text("Decisions are made in the review queue")
        assert driver.session.analysis.decisions == ()


async def test_review_continues_into_next_quarter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with run_test_app("account-values", **UNDERPERFORMERS) as driver:
        await open_queue(driver, 300)
        await driver.type_text("e\t\tqueue\r")
        await driver.wait_until((tmp_path / "queue.csv").exists)
        queue = pd.read_csv("queue.csv")
        is_sound = queue["issue_code"] == "None planted"
        queue.assign(decision=is_sound.map({True: "ok", False: "escalate"})).to_csv("queue.csv", index=False)
        await driver.type_text("V\tqueue.csv\r")
        await driver.wait_for_text(f"{len(queue)} of {len(queue)} sampled")
        shares = {estimate.decision: estimate.fraction for estimate in get_queue(driver).estimates}
        assert shares["ok"] == pytest.approx(is_sound.mean())

        await driver.type_text("c\t2025-12-31\r")
        await driver.wait_for_text("carry on")
        await driver.type_text("CV")
        await driver.wait_for_text("0 of ", "As of 2025-09-30: ")
        await driver.type_text("!S" + "\b" * 40 + "q4\r")
        await driver.wait_until((tmp_path / "q4.trendtui").exists)
    log = trendtui.load("q4.trendtui").review().tables["decision-log"]
    assert log["as_of"].value_counts().to_dict() == {"2025-09-30": len(queue), "2025-12-31": 1}
