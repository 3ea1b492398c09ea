import json
import shutil
import subprocess

import numpy as np
import pytest
from helpers import photo, rainy_clip, save, save_clip, save_photos
from PIL import Image

from prrn_jax.errors import UserError
from prrn_jax.evaluate import tables
from prrn_jax.evaluate.authors_models import load_model
from prrn_jax.evaluate.onnx_method import OnnxModel
from prrn_jax.evaluate.overview import overviews
from prrn_jax.evaluate.page import as_html
from prrn_jax.evaluate.published import read_published
from prrn_jax.media.images import read_rgb
from prrn_jax.metrics.niqe import niqe

pytestmark = pytest.mark.usefixtures("toy_brisque")
QUOTED = {"Weiß, 2019": {"ddn_sirr": {"brisque": 25.5, "entropy": 7.383}, "ntu_rain": {"brisque": -1.0}}}


def onnx_file(path, shape=(1, 3, "h", "w"), multiple=1, gain=0.5, outputs=("y",)):
    """A model that multiplies by `gain`, and works only on multiples of `multiple`."""
    onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
    helper, kind = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [
        helper.make_node("SpaceToDepth", ["x"], ["folded"], blocksize=multiple),
        helper.make_node("DepthToSpace", ["folded"], ["whole"], blocksize=multiple),
        *(helper.make_node("Mul", ["whole", "gain"], [name]) for name in outputs),
    ]
    ends = (
        [helper.make_tensor_value_info("x", kind, shape)],
        [helper.make_tensor_value_info(n, kind, None) for n in outputs],
    )
    graph = helper.make_graph(nodes, "g", *ends, [helper.make_tensor("gain", kind, [1], [gain])])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


@pytest.mark.parametrize(
    ("shape", "multiple"), [((1, 3, "h", "w"), 8), (("n", 3, "h", "w"), 12), ((1, "h", "w", 3), 1)]
)
def test_an_onnx_model_runs_on_any_size(tmp_path, shape, multiple):
    model, picture = OnnxModel("m", onnx_file(tmp_path / "m.onnx", shape, multiple)), photo(0, 37, 50) // 2 * 2
    np.testing.assert_array_equal(model.output(tmp_path, picture), picture // 2)
    assert (model.parameters, model._multiple) == (1, multiple)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"shape": (1, 3, 64, 64)}, "only the shape"), ({"shape": (1, 1, "h", "w")}, "only the shape"),
     ({"gain": 255}, "gives values"), ({"outputs": "yz"}, "2 output"), ({"multiple": 257}, "fails on")],
)  # fmt: skip
def test_any_other_onnx_model_is_refused_with_the_cause(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        OnnxModel("m", onnx_file(tmp_path / "m.onnx", **settings))


@pytest.mark.parametrize(
    "text",
    [
        'method,set,brisque,entropy\n"Weiß, 2019",ddn_sirr,25.5,7.383\n"Weiß, 2019",ntu_rain,-1,\n',
        "\ufeffsep=;\r\nTable 2;;\r\n;Set; Method ;BRISQUE ↓;Entropy;\r\n"
        ";DDN-SIRR;Weiß, 2019;25,50;7,383;\r\n;;;;\r\n;NTU;Weiß,\xa02019;\u22121;\u2013",
        "Method\tSet\tBrisque\tEntropy\rWeiß, 2019\tDDN SIRR\t2.55E+01\t7.383\rWeiß, 2019\tntu\t-1.0",
        "method;set;brisque;entropy;notes\nWeiß, 2019;ddn_sirr;25.5;7.383;Table 2\nWEISS, 2019;ntu_rain;-1",
    ],
)
def test_quoted_scores_are_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "s.csv").write_bytes(text.encode())
    assert read_published(tmp_path / "s.csv", []) == QUOTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method,set,brisque\nA,spa,25,5", "line 2 has a cell in no named column"),
        ("method,set,brisque\nA,spa,25 dB", "'25 dB' is not a number"),
        ("method,set,brisque\nA,spa,1\nA,SPA,2", "second time"),
        ("method,set,brisque\nA,other,1", "line 2 needs"),
        ("method,set,lpips\nA,spa,1", "'lpips' is none"),
        ("name,brisque\nA,1", "no columns named"),
        ("method,set,brisque\nWeiß,spa,1", "not UTF-8"),
    ],
)
def test_an_unclear_file_of_quoted_scores_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "s.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(UserError, match=message):
        read_published(tmp_path / "s.csv", [])


def test_table_2_ranks_the_measured_methods_alone():
    means = {"input": (1, 9), "a": (30.001, 7.1), "b": (30.002, 7.3), "c": (31, 7.2)}
    cells = {row: {"brisque": {"mean": b}, "entropy": {"mean": e}} for row, (b, e) in means.items()}
    (table,) = overviews({"ddn_sirr": {"count": 3, "published_count": 147, "methods": cells}}, "abc", QUOTED)
    assert tables.as_markdown(table).splitlines()[2:9] == [
        "| Method | DDN-SIRR (3 of 147) BRISQUE | DDN-SIRR (3 of 147) Entropy | NTU BRISQUE |",
        "|---|---|---|---|",
        "| input | 1.00 | 9.000 | - |",
        "| a | **30.00** | 7.100 | - |",
        "| b | **30.00** | **7.300** | - |",
        "| c | <ins>31.00</ins> | <ins>7.200</ins> | - |",
        "| Weiß, 2019 (quoted) | 25.50 | 7.383 | -1.00 |",
    ]
    assert r"c & \underline{31.00} & \underline{7.200}" in tables.as_latex(table)
    assert "<td><strong>7.300</strong></td>" in as_html(table)


@pytest.mark.parametrize("labels", [1, 2])
@pytest.mark.parametrize("width", [1, 20, 40])
def test_a_table_too_wide_for_the_terminal_repeats_only_its_labels(labels, width):
    cells = [f"cell{n}" for n in range(9)]
    blocks = tables.as_text(tables.Table("title", [cells], labels=labels), width).removeprefix("title").split("\n\n")
    assert len(blocks) > 1
    assert all(block.split()[:labels] == cells[:labels] for block in blocks)
    assert [cell for block in blocks for cell in block.split()[labels:]] == cells[labels:]


def test_one_command_gives_the_tables_and_the_figure(prrn, weights_file, tmp_path):
    save_photos(tmp_path / "data/ddn_sirr", ["1.png", "2.png"])
    (tmp_path / "s.csv").write_text("method,set,brisque\nA&B,spa,1")
    methods = "--weights", f"Ours={weights_file}", "--method", f"Half={onnx_file(tmp_path / 'm.onnx')}"
    command = "evaluate", tmp_path / "data", *methods, "--published", tmp_path / "s.csv", "-o", tmp_path / "r"
    printed = prrn(*command, "--figure", "2.png@10,10")
    assert "NIQE is left out" in printed.err
    assert "Not scored, for want of ground truth: psnr_y" in printed.out
    report = json.loads((tmp_path / "r/report.json").read_text())
    (pair,), means = report["sets"]["ddn_sirr"]["between"], report["sets"]["ddn_sirr"]["methods"]
    assert pair["metrics"]["entropy"]["difference"] == pytest.approx(
        means["Half"]["entropy"]["mean"] - means["Ours"]["entropy"]["mean"]
    )
    assert [cost["parameters"] > 1 and cost["seconds_a_megapixel"] > 0 for cost in report["costs"].values()] == [
        True,
        False,
    ]
    assert (tmp_path / "r/report.md").read_text().startswith("# Deraining report\n\n## Real rain")
    figure = np.asarray(Image.open(tmp_path / "r/report-figure.png"))
    assert figure[200:400, 1300:1500].mean() == pytest.approx(figure[200:400, 84:284].mean() / 2, abs=1)
    assert (tmp_path / "r/report-figure.pdf").read_bytes().startswith(b"%PDF")
    assert "names 0 pictures" in prrn(*command, "--figure", "3.png", status=1).err
    if shutil.which("pdflatex"):
        (tmp_path / "r/p.tex").write_text(r"\documentclass{article}\begin{document}\input{report}\end{document}")
        subprocess.run(["pdflatex", "-halt-on-error", "p.tex"], cwd=tmp_path / "r", check=True, capture_output=True)


def test_masks_and_clips_give_their_measures(prrn, weights_file, tmp_path):
    rainy, dry = rainy_clip(count=8)
    (
        save_clip(tmp_path / "clip", rainy),
        save_clip(tmp_path / "ideal/storm", dry),
        save_clip(tmp_path / "ideal/few", dry[:1]),
    )
    (
        save_clip(tmp_path / "data/few/input", rainy[:1]),
        save_clip(tmp_path / "data/few/mask", [(rainy[0] != dry[0]).any(-1)]),
    )
    sets = tmp_path / "data", "--clip", f"storm={tmp_path / 'clip'}", "--metrics=removed,streaks_removed"
    printed = prrn(
        "evaluate", *sets, "--method", f"ideal={tmp_path / 'ideal'}", "--weights", weights_file, "-o", tmp_path / "r"
    )
    found = json.loads((tmp_path / "r/report.json").read_text())["sets"]
    for name, metric in (("few", "streaks_removed"), ("storm", "removed")):
        assert [found[name]["methods"][row][metric]["mean"] for row in ("input", "ideal")] == pytest.approx(
            [0, 1], abs=0.06
        )
    assert found["storm"]["methods"]["mini"]["removed"]["unscored"] == 6
    assert "for want of a clip: removed" in printed.out


@pytest.mark.parametrize(
    "names", [["wet/1.png", "GT/1.png"], ["1_rain.png", "1_clean.png"], ["rain-1.png", "norain-1.png"]]
)
def test_ground_truth_is_never_scored_as_rain(prrn, tmp_path, names):
    save_photos(tmp_path / "set", names)
    assert (
        "looks like ground truth"
        in prrn("evaluate", "--set", f"a={tmp_path / 'set'}", "-o", tmp_path / "r", status=1).err
    )


def test_niqe_is_its_authors(test_data, monkeypatch):
    monkeypatch.setenv("PRRN_NIQE_MODEL", str(test_data / "niqe"))
    model = load_model("niqe")
    scores = [niqe(read_rgb(test_data / f"brisque/images/{name}.png"), model) for name in ("I04", "I06", "I08")]
    assert scores == pytest.approx([3.655, 3.235, 3.184], abs=0.05)
    assert [niqe(picture, model) for picture in (photo(0, 96, 191), np.zeros((200, 200, 3), np.uint8))] == [None, None]


def test_describe_gives_table_1(prrn, tmp_path):
    for split, count, rainy in (("train", 3, 200), ("test", 2, 60)):
        for n in range(count):
            save(tmp_path / f"{split}/rain/{n}.png", np.full((4, 4), rainy, np.uint8))
            save(tmp_path / f"{split}/norain/{n}.png", np.full((4, 4), 100, np.uint8))
    rows = [line.split()[1:] for line in prrn("describe", tmp_path, tmp_path / "train").out.splitlines()[2:]]
    assert rows == [["5", "3", "2", "0.60"], ["3", "-", "-", "2.00"]]
