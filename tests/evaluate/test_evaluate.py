import csv
import json
from html.parser import HTMLParser

import numpy as np
import pooch
import pytest
from helpers import photo, random_weights, save, save_photos
from markdown_it import MarkdownIt
from scipy import stats

from prrn_jax.evaluate import methods, summary, tables
from prrn_jax.media.fingerprints import fingerprint
from prrn_jax.metrics.scores import luma
from prrn_jax.weights import save_weights

pytestmark = pytest.mark.usefixtures("toy_brisque")


@pytest.fixture
def data(tmp_path):
    save_photos(tmp_path / "data/benchmarks/ddn_sirr/real_input", ["1.png", "2.png", "3.png"], 10)
    for n in range(3):
        save(tmp_path / f"data/paired/mine/rain/rain-00{n}.png", photo(n) // 2 + 10)
        save(tmp_path / f"data/paired/mine/norain/norain-00{n}.png", photo(n) // 2)
    return tmp_path / "data"


def report(folder):
    return json.loads((folder / "report.json").read_text())["sets"]


def test_score_pairs_by_name(prrn, data):
    folder = data / "paired/mine"
    result = json.loads(prrn("score", folder / "rain", "--reference", folder / "norain", "--json").out)
    assert result["mean"]["psnr_rgb"] == pytest.approx(20 * np.log10(25.5))
    assert list(result["images"]) == ["rain-000.png", "rain-001.png", "rain-002.png"]
    save(folder / "rain/rain-001.png", photo(0, 20, 20))
    assert "rain-001.png is 20x20" in prrn("score", folder / "rain", "--reference", folder / "norain", status=1).err
    assert "--reference" in prrn("score", folder / "rain", "--metrics", "psnr_y", status=1).err


def test_unscored_pictures_are_counted_and_leave_the_mean(prrn, tmp_path):
    save(tmp_path / "a.png", photo(0))
    save(tmp_path / "flat.png", np.zeros((40, 40), np.uint8))
    printed = prrn("score", tmp_path, "--json")
    result = json.loads(printed.out)
    assert result["images"]["flat.png"] == {"brisque": None, "entropy": None}
    assert result["mean"] == result["images"]["a.png"]
    assert "no score for 1 of 2" in printed.err


def test_offline_the_message_says_how_to_supply_the_model(prrn, photos, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.delenv("PRRN_BRISQUE_MODEL")
    monkeypatch.setattr(pooch, "retrieve", offline)
    assert "PRRN_BRISQUE_MODEL" in prrn("score", photos, status=1).err


def test_the_report(prrn, data, tmp_path):
    save_weights(tmp_path / "ours.safetensors", random_weights(fingerprints=(fingerprint(photo(11, 96, 128)),)))
    for n in range(3):
        save(tmp_path / f"theirs/mine/00{n}.png", photo(n) // 2 + 5)
    arguments = "--weights", tmp_path / "ours.safetensors", "--method", f"theirs={tmp_path / 'theirs'}"
    printed = prrn("evaluate", data, *arguments, "-o", tmp_path / "report")
    sets = report(tmp_path / "report")
    assert list(sets["ddn_sirr"]["methods"]) == ["input", "ours", "brighten-only (ours)"]
    assert sets["ddn_sirr"]["trained_on"] == {"ours": ["2.png"]}
    cell = sets["mine"]["methods"]["theirs"]["psnr_rgb"]
    assert [cell["difference"], *cell["interval"]] == pytest.approx([20 * np.log10(2)] * 3)
    assert "Not found: mpid. Get MPID from https://" in printed.err
    for text in (
        printed.out,
        *((tmp_path / f"report/report.{kind}").read_text() for kind in ("md", "tex", "html")),
    ):
        assert all(words in text for words in ("3 of 147", "Protocol", "Overlap", "clipped", "brighten-only"))
    assert len(list(csv.DictReader((tmp_path / "report/scores.csv").open()))) == 3 * 3 + 3 * 5


def test_it_goes_on_where_it_stopped_and_reuses_nothing_stale(prrn, data, tmp_path, monkeypatch):
    weights, calls, output = tmp_path / "w.safetensors", [], methods.Model.output

    def counted(self, path, rainy):
        calls.append(path.name)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return output(self, path, rainy)

    def run(status=0):
        before = len(calls)
        prrn("evaluate", data / "paired", "--weights", weights, "-o", tmp_path / "r", status=status)
        return len(calls) - before

    monkeypatch.setattr(methods.Model, "output", counted)
    monkeypatch.setattr("prrn_jax.evaluate.page.section", lambda *_: "")
    monkeypatch.setattr("prrn_jax.evaluate.report.spread_over", lambda *_: [])
    save_weights(weights, random_weights())
    assert (run(130), run(), run()) == (3, 1, 0)
    save(data / "paired/mine/norain/norain-001.png", photo(77))
    assert run() == 1
    save_weights(weights, random_weights(seed=1), overwrite=True)
    assert run() == 3


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text(prrn, tmp_path):
    name = "=<b onclick=x>*a*|[red]_b_ & $5% \\input{x} `c`"
    for folder in ("set", "out"):
        save_photos(tmp_path / folder, [f"{name}.png", "b.png"])
    arguments = "--set", f"{name}={tmp_path / 'set'}", "--method", f"{name}={tmp_path / 'out'}"
    assert name in prrn("evaluate", *arguments, "-o", tmp_path).out
    markdown = MarkdownIt("commonmark").enable("table").render((tmp_path / "report.md").read_text())
    for html in ((tmp_path / "report.html").read_text(), markdown):
        page = Parsed(html)
        assert page.text.count(name) >= 3
        assert not {"b", "em", "code"} & set(page.tags)
    assert "\\input" not in (tmp_path / "report.tex").read_text()
    assert tables.latex_text("a_b & 5%") == r"a\_b \& 5\%"
    assert not any(cell.startswith("=") for row in csv.reader((tmp_path / "scores.csv").open()) for cell in row)


@pytest.mark.parametrize("gain", [0.6, 1.0, 1.4])
def test_the_control_matches_the_outputs_brightness(gain):
    output = np.clip(photo(0) * gain, 0, 255).astype(np.uint8)
    control = methods.brighten_like(photo(0), output)
    assert luma(control).mean() == pytest.approx(luma(output).mean(), abs=0.2)
    assert np.array_equal(control, photo(0)) == (gain == 1)


def test_the_bootstrap_interval_is_near_the_normal_one():
    values = np.random.default_rng(0).normal(1, 2, 200)
    expected = stats.norm.interval(0.95, values.mean(), stats.sem(values))
    assert summary.bootstrap_interval(list(values)) == pytest.approx(expected, abs=0.02)
    assert summary.bootstrap_interval([1.0]) is None
