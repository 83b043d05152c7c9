import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from connectors.formats import series
from connectors.formats.series import read_series
from core.errors import Invalid
from spellbook.cli.main import main

START = datetime.fromisoformat("2025-06-02")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "series.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def backtest(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["spellbook", "backtest", *map(str, words)])
        return main(), *capsys.readouterr()

    return run


def with_an_outage(zone=""):
    return "timestamp,value\n" + "".join(
        f"{START + timedelta(days=day)}{zone},{0 if day in (30, 31) else 1000 + day % 3}\n"
        for day in range(40)
    )


@pytest.mark.thorough
def test_the_taxi_series_labelled_windows_are_found_with_few_false_alerts(public_data, backtest):
    folder = public_data / "metrics" / "nyc_taxi"
    labels = json.loads((folder / "labels.json").read_text())
    windows = [[datetime.fromisoformat(at) for at in window] for window in labels["windows"]]
    _, out, _ = backtest(folder / "series.csv", "--json")
    alerts = [
        (datetime.fromisoformat(alert["start"]), datetime.fromisoformat(alert["end"]))
        for alert in json.loads(out)["alerts"]
    ]
    overlaps = [[start <= to and since <= end for since, to in windows] for start, end in alerts]
    assert [any(column) for column in zip(*overlaps, strict=True)] == [True] * 5
    assert sum(not any(row) for row in overlaps) <= 4
    assert max(end - start for start, end in alerts) < timedelta(days=7)


@pytest.mark.parametrize("zone", ["", "+00:00", "-05:00"])
def test_alerts_have_the_zone_that_the_file_has(saved, backtest, zone):
    status, out, err = backtest(saved(with_an_outage(zone)), "--json")
    alert = {"start": f"2025-07-02T00:00:00{zone}", "end": f"2025-07-03T00:00:00{zone}"}
    assert (status, json.loads(out), err) == (0, {"alerts": [alert]}, "")


def test_it_needs_no_django_and_makes_no_home(saved, tmp_path):
    script = "import sys; sys.modules['django'] = None; from spellbook.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "backtest", saved(with_an_outage())],
        cwd=Path(__file__).parents[2],
        env={"SPELLBOOK_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.startswith("1 alert in 40 points")
    assert not (tmp_path / "home").exists()


def test_a_series_too_short_to_judge_is_not_passed_off_as_clean(saved, backtest):
    assert "too little history" in backtest(saved("2025-06-02,1\n2025-06-03,2\n"))[2]


@pytest.mark.parametrize(
    "text",
    [
        "timestamp,value\n2025-06-13 14:30:00,1234.5\n",
        "\ufeffTimestamp , Value\r\n2025-06-13T14:30 , 1234.5\r\n,\r\n",
        "Orders, by hour\n\nvalue,note,date\r1.2345e3,x,2025/6/13 14:30\r",
        "sep=;\nZeit;Wert\n13.06.2025 14:30;1.234,5\n",
        'timestamp,value,\n6/13/2025 2:30 PM,"1,234.50",\n',
        'Time,orders\n"Jun 13, 2025 @ 14:30:00.000",1234.5\n',
        '"@timestamp per 30 minutes",Count\n"June 13th 2025, 14:30:00.000","1,234.5"\n',
        'When,Total\n"Friday, June 13, 2025 at 2:30\u202fPM",1234.5\n',
        "Fri Jun 13 14:30:00 2025,1234.5\n",
        "20250613T143000,1234.5\n",
        "13-Jun-2025 14:30\t1\u00a0234,5",
        "timestamp,value\n2025-06-13 14:00,\n2025-06-13 14:30,1234.5\n2025-06-13 15:00,NaN\n",
        "2025-06-13 14:30,7\n2025-06-13 14:30,1234.5\n",
    ],
)
def test_a_series_is_read_as_people_save_it(saved, text):
    assert read_series(saved(text)) == [(datetime.fromisoformat("2025-06-13 14:30"), 1234.5)]


@pytest.mark.parametrize("zone", ["+01:00", " +0100", " GMT+0100", " UTC+1"])
def test_a_zone_is_read_and_a_year_first_date_ignores_the_order(saved, zone):
    (reading,) = read_series(saved(f"2025-06-01 14:30{zone},1\n"), dates="day-first")
    assert reading.at.isoformat() == "2025-06-01T14:30:00+01:00"


def test_an_unreadable_first_date_is_named_and_not_taken_for_a_heading(saved):
    with pytest.raises(Invalid, match="line 2: “2025-W24-5x” is not a time"):
        read_series(saved("When,orders\n2025-W24-5x,1\n2025-06-14,2\n"))


def test_rows_are_put_in_time_order(saved):
    readings = read_series(saved("1750000000000,2\n1740000000,-1\n", "utf-16"))
    assert [(at.month, value) for at, value in readings] == [(2, -1), (6, 2)]


def test_a_later_row_settles_what_an_earlier_one_leaves_open(saved):
    readings = read_series(saved("01.06.2025;1.234\n13.06.2025;0,125\n"))
    assert [(at.month, at.day, value) for at, value in readings] == [(6, 1, 1234), (6, 13, 0.125)]


def test_options_settle_what_the_file_cannot(saved, backtest):
    path = saved("01/02/2025;1.234\n")
    assert "--dates" in backtest(path)[2]
    assert "--decimal" in backtest(path, "--dates", "day-first")[2]
    assert "2025-01-02" in backtest(path, "--dates", "month-first", "--decimal", "point")[1]
    assert read_series(path, dates="day-first", decimal=",")[0].value == 1234


@pytest.mark.parametrize(
    ("rows", "refusal"),
    [
        ("", "line 1: No row has a value"),
        ("2025-06-13,1,234", "line 2: This row has more than 2 columns"),
        ("2025-06-13,1\n2025-06-1", "line 3: This row lacks"),
        ("2025-02-30,1", "line 2: “2025-02-30” is not a time"),
        ("13/06/2025,1\n06/14/2025,1", "line 3: “06/14/2025” is not a time"),
        ("13/06/25,1", "line 2: “13/06/25” is not between .* year in full"),
        ("14:30,1", "line 2: .* is not between"),
        ("2025-06-13 14:30 CST,1", "line 2: .* any zone like"),
        ("0001-01-01,1", "line 2: .* is not between"),
        ("2025-06-13,inf", "line 2: “inf” is too large"),
        ("2025-06-13,12 kg", "line 2: “12 kg” is not a number"),
        ('2025-06-13,"1,23,4"', "line 2: “1,23,4” is not a number"),
        ("01/01/2025,1\n01/02/2025,1", "line 3: “01/02/2025” could have its day or its month"),
        ("2025-06-13,5\n2025-06-14,1.234", "line 3: “1.234” could hold thousands"),
        ("2025-06-13,1e999", "line 2: .* is too large"),
        ('2025-06-13,0.5\n2025-06-14,"0,5"', "line 3: “0,5” is not a number"),
        ("2025-06-13,1\n2025-06-14 00:00Z,1", "line 3: Only some times have a zone"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(saved, rows, refusal):
    with pytest.raises(Invalid, match=refusal):
        read_series(saved(f"timestamp,value\n{rows}"))


@pytest.mark.parametrize("limit", ["SIZE_LIMIT", "ROW_LIMIT"])
def test_an_oversized_file_is_refused(saved, backtest, monkeypatch, limit):
    monkeypatch.setattr(series, limit, 10)
    status, out, err = backtest(saved(with_an_outage()))
    assert (status, out) == (1, "")
    assert "limit" in err
