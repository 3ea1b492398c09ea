"""Train and score the paper's ablations (its §4.3) at a size that a CPU affords.

Every variant gets the same number of steps, and a seed's students share its teacher. The rain, the target and the
losses are the paper's; the network is a narrow `small`. Run it again to go on where it stopped. Any
--config.FIELD=VALUE applies to all variants.

example: python tools/ablate.py data --clean-dir photos --real-dir rainy -o runs/ablation
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from code_gap import code_gap, held_out_crops

from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import add_overwrite, positive
from prrn_jax.evaluate import tables
from prrn_jax.evaluate.methods import Model
from prrn_jax.evaluate.report import evaluate
from prrn_jax.evaluate.runner import INPUT, control_name
from prrn_jax.evaluate.scorer import Scorer
from prrn_jax.evaluate.sets import find_sets
from prrn_jax.evaluate.summary import protocol
from prrn_jax.media.writing import refuse_existing, write_file
from prrn_jax.metrics.scores import PSNR_CAP
from prrn_jax.runtime import cache_compilations
from prrn_jax.train.loop import train
from prrn_jax.train.overrides import load_config, parse_overrides
from prrn_jax.train.workdir import is_run

RATE, LATE_RATE = 1.5e-3, 3e-4  # the student's rate is a fifth of the teacher's, as in the paper
COMMON = {
    "model.levels": (0, 1, 1, 0),
    "model.widths": (16, 24),
    "model.windows": ((), (4,)),
    "data.recipe": "paper",
    "data.target": "clean",
    "data.scenes": 0,
    "data.crop": 64,
    "data.reuse": 16,
    "loss.log_mse": 0.0,
    "train.cooldown": 0.0,
    "train.validate_every": 10**6,
}
TEACHERS: dict[str, dict[str, Any]] = {
    "teacher only": {},
    "without MIAM": {"model.miam": False},
    "streaks alone": {"data.recipe": "streaks"},
}
STUDENTS = {f"student, lambda2 {weight:g}": weight for weight in (0.0, 0.001, 1.0, 100.0, 10_000.0)}


def train_variants(args: argparse.Namespace, seed: int, extra: dict[str, str]) -> dict[str, Path]:
    """Train one seed's variants, and return their run folders."""
    root, first = args.output / f"seed-{seed}", args.steps * 4 // 5
    runs = {name: root / name.replace(",", "").replace(" ", "-") for name in (*TEACHERS, *STUDENTS)}

    def run(name: str, overrides: dict[str, Any]) -> None:
        settings = COMMON | {"seed": seed, "data.clean_dir": args.clean_dir} | overrides | extra
        if status := train(load_config("teacher:small", settings), runs[name]):
            sys.exit(status)
        jax.clear_caches()

    stepped = {"train.learning_rate": RATE, "train.milestones": (first,), "train.decay": LATE_RATE / RATE}
    shared = root / "teacher.safetensors"
    if not shared.exists():
        run("teacher only", stepped | {"train.steps": first})
        write_file(shared, (runs["teacher only"] / "weights.safetensors").read_bytes())
    for name, overrides in TEACHERS.items():
        run(name, stepped | {"train.steps": args.steps} | overrides)
    student = {"stage": "student", "init_from": str(shared), "data.real_dir": args.real_dir}
    for name, weight in STUDENTS.items():
        run(
            name,
            student | {"train.steps": args.steps - first, "train.learning_rate": LATE_RATE, "loss.alignment": weight},
        )
    return runs


def spread_table(reports: list[dict[str, Any]]) -> tables.Table:
    """Each variant's mean over the seeds, with its lowest and highest seed."""
    columns = [
        (name, metric)
        for name, summary in reports[0].items()
        for metric in (["psnr_y"] if "psnr_y" in summary["methods"][INPUT] else ["brisque", "entropy", "clipped"])
    ]

    def cell(row: str, name: str, metric: str) -> str:
        means = [report[name]["methods"][row][metric]["mean"] for report in reports]
        if None in means:
            return "no score"
        mean, low, high = (tables.number(float(pick(means)), metric) for pick in (np.mean, min, max))
        return mean if row == INPUT else f"{mean} ({low} to {high})"

    rows = [["variant", *(f"{name} ({reports[0][name]['count']}) {metric}" for name, metric in columns)]]
    for row in (INPUT, control_name("teacher only"), *TEACHERS, *STUDENTS):
        rows.append([row, *(cell(row, *column) for column in columns)])
    note = (
        f"Mean of {len(reports)} seeds, with the lowest and highest. A difference inside that spread is no difference."
    )
    return tables.Table("Ablations", rows, [note])


def gap_table(gaps: list[dict[str, Any]]) -> tables.Table:
    """Whether the alignment brings the codes of real and synthetic rain together."""

    def cell(row: str, measure: str, form: str) -> str:
        values = [of_seed[row][measure] for of_seed in gaps]
        return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"

    rows = [[row, cell(row, "alignment", ".1e"), cell(row, "distance", ".2f")] for row in ("teacher only", *STUDENTS)]
    note = (
        "Between crops of DDN-SIRR and of held-out photos under MPRain. The distance is in units of the codes' spread."
    )
    return tables.Table("The gap between real and synthetic codes", [["variant", "eq. 9", "distance"], *rows], [note])


def main() -> None:
    """Train what is not yet trained, score it, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", type=Path, help="holds DDN-SIRR and the paired sets, as for `prrn evaluate`")
    parser.add_argument("--clean-dir", required=True, help="clean photos")
    parser.add_argument("--real-dir", required=True, help="unpaired real rain")
    parser.add_argument("--steps", type=positive, default=1500, help="for each variant; a student has the last fifth")
    parser.add_argument("--seeds", type=positive, default=3)
    parser.add_argument("-o", "--output", type=Path, required=True)
    add_overwrite(parser)
    args, rest = parser.parse_known_args()
    overwrite = args.overwrite or is_run(args.output / "seed-0" / "teacher-only")  # then the table is our own
    if not overwrite:
        refuse_existing(args.output / name for name in ("ablation.md", "ablation.json"))
    extra = parse_overrides(rest)
    cache_compilations()
    sets = [found for found in find_sets(args.data_dir, {}) if found.references or found.name == "ddn_sirr"]
    scorer, reports = Scorer(["psnr_y", "brisque", "entropy", "clipped"], psnr_cap=PSNR_CAP), []
    real = [path for found in sets if not found.references for path in found.inputs]
    if not real:
        parser.error(f"{args.data_dir} does not hold DDN-SIRR")
    config = load_config("teacher:small", COMMON | {"data.clean_dir": args.clean_dir} | extra)
    gaps = []
    for seed in range(args.seeds):
        runs = train_variants(args, seed, extra)
        crops = held_out_crops(config, real)
        gaps.append({name: code_gap(runs[name], crops) for name in ("teacher only", *STUDENTS)})
        models = [Model(name, str(run), 0.0) for name, run in runs.items()]
        with contextlib.redirect_stdout(sys.stderr):
            report = args.output / f"seed-{seed}" / "report"
            reports.append(evaluate(sets, models, scorer, report, protocol=protocol(psnr_cap=PSNR_CAP, dehaze=0)))
    table = "\n\n".join(map(tables.as_markdown, (spread_table(reports), gap_table(gaps))))
    write_file(args.output / "ablation.md", table + "\n", overwrite=overwrite)
    write_file(args.output / "ablation.json", json.dumps(reports, indent=1), overwrite=overwrite)
    print(table)


if __name__ == "__main__":
    sys.exit(guarded(main))
