"""Writes the files of 0.1.0.tar.xz. Run it in an empty folder, with commit 8a3c73e and its tests/ on PYTHONPATH."""

import shutil
from pathlib import Path

from helpers import MINI, flags, photo, random_weights, save, save_photos
from prrn_jax.infer.weights import save_weights

from prrn_jax.cli.main import main

SETTINGS = {"init_from": "mini.safetensors", "data.cache_dir": "tfds", "data.crop": 16, "train.devices": 1}
SETTINGS |= {"train.log_every": 1, "train.milestones": 3, "train.batch_size": 2, "train.cooldown": 0.0}
RUNS = {
    "stored": ["--config=teacher:small", "--config.data.fresh=false", "--config.data.pairs=4"],
    "student": ["--config=student:small", "--config.data.real_dir=real"],
    "pairs": ["--config=teacher:tiny"],
}

if __name__ == "__main__":
    save_photos(Path("photos"), ["a.png", "b.png", "c.png"], height=20, width=24)
    save_photos(Path("real"), ["a.png"], 5, height=20, width=24)
    save_photos(
        Path("own"), [f"{side}/{n}.png" for side in ("input", "target") for n in (1, 2)], 9, height=20, width=24
    )
    save(Path("rainy.png"), photo(0, 45, 70))
    save_weights(Path("mini.safetensors"), random_weights(MINI, air=True, fingerprints=(7,)))
    assert not main(["derain", "rainy.png", "-o", "derained.png", "--weights=mini.safetensors", "--dehaze=0.5"])
    assert not main(["evaluate", "--set=own=own", "--weights=mini.safetensors", "--metrics=psnr_y", "-o", "report"])
    for name, words in RUNS.items():
        data = {"data.pairs_dir": "own"} if name == "pairs" else {"data.clean_dir": "photos", "data.scenes": 0}
        command = ["train", *words, *flags(SETTINGS | data)]
        Path(f"{name}.command").write_text(" ".join(command))
        assert not main([*command, f"--workdir={name}", "--config.train.steps=12"])
        shutil.copytree(name, "longer")
        assert not main([*command, "--workdir=longer", "--config.train.steps=14"])
        Path("longer/metrics.jsonl").rename(f"{name}.longer.jsonl")
        for unneeded in ("longer", f"{name}/sheets", f"{name}/tensorboard"):
            shutil.rmtree(unneeded)
        Path(name, "checkpoints/12/commit_success.txt").write_text("")  # which would name this folder
