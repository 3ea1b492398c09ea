import re

import pytest
from helpers import MINI, ROOT

from prrn_jax.degrade import RECIPES
from prrn_jax.records import flatten
from prrn_jax.train.config import Config
from prrn_jax.train.fields import as_fields
from prrn_jax.train.overrides import load_config, parse_overrides
from prrn_jax.train.presets import preset


def test_the_defaults_are_the_papers(weights_file):
    teacher = load_config(str(ROOT / "configs/teacher.py"))
    assert (teacher.train.epochs, teacher.train.learning_rate, teacher.data.crop) == (520, 5e-4, 128)
    assert as_fields(teacher) == as_fields(Config())
    assert not flatten(preset("small").rain.to_dict())
    student = load_config("student", {"init_from": str(weights_file), "data.real_dir": "x"})
    assert (student.train.epochs, student.train.learning_rate) == (20, 1e-4)
    assert (student.loss.fidelity, student.loss.alignment) == (20, 0.001)


def test_the_readmes_overrides_make_the_student(weights_file):
    line = re.search(
        r"python run.py --config=configs/teacher.py:tiny (.*?stage=student.*?[^\\])\n",
        (ROOT / "README.md").read_text(),
        re.S,
    )
    paths = {"init_from": str(weights_file), "data.real_dir": "x"}
    overrides = parse_overrides([word for word in line[1].split() if word.startswith("--config.")])
    assert load_config("teacher:tiny", overrides | paths) == load_config("student:tiny", paths)


def test_fine_tuning_keeps_the_loss_that_the_shipped_weights_learned_under():
    assert load_config("finetune", {"data.pairs_dir": "x"}).loss == load_config("streaks").loss


def test_starting_weights_pass_on_shape_recipe_and_target(weights_file):
    start = {"init_from": str(weights_file)}
    config = load_config("teacher:tiny", start)
    assert (config.model, config.rain, config.data.target) == (MINI, RECIPES["wide"], "rain_free")
    config = load_config("teacher:tiny", start | {"data.recipe": "paper", "data.target": "clean"})
    assert (config.model, config.rain, config.data.target) == (MINI, RECIPES["paper"], "clean")


def test_overrides_are_typed_and_reach_the_recipe():
    words = (
        "--config.data.recipe=wide --config.rain.haze.beta 3 --config.data.turns false --config.train.milestones=5,9"
    )
    config = load_config("teacher", parse_overrides(words.split()))
    assert (config.rain.haze.beta, config.rain.drops) == (3.0, RECIPES["wide"].drops)
    assert (config.data.turns, config.train.milestone_steps) == (False, (5, 9))


def test_a_users_config_file_may_name_a_recipe_and_edit_it(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from prrn_jax.train.presets import preset\n"
        "def get_config():\n    c = preset('tiny')\n    c.data.recipe = 'wide'\n    c.rain.slant = 3.0\n    return c\n"
    )
    rain = load_config(str(tmp_path / "mine.py")).rain
    assert (rain.slant, rain.camera) == (3.0, RECIPES["wide"].camera)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("teacher:tiny --config.train.stepz=3", "Did you mean config.train.steps"),
        ("teacher:tiny config.train.steps=3", "Unexpected argument"),
        ("teacher:tiny --config.train.steps=many", "takes a value such as"),
        ("teacher:tiny --config.train.batch_size=0", "at least 1"),
        ("teacher:tiny --config.train.parallel=mpi", "jit, pmap"),
        ("teacher:tiny --config.network=resnet", "prrn, drops, judge, video, atmosphere, or FILE.py:CLASS"),
        ("atmosphere", "thumbnails_dir"),
        ("teacher:huge", "paper, small, tiny"),
        ("nobody.py", "no config"),
        ("student:tiny --config.data.real_dir={empty}", "init_from"),
        ("student:tiny --config.init_from={weights}", "real_dir"),
        ("student:tiny --config.init_from={empty}", "no weights"),
        ("teacher:tiny --config.init_from={weights} --config.model.heads=1", "another shape"),
        ("teacher:tiny --config.data.clean_dir={empty}", "holds no pictures"),
        ("teacher:tiny --config.data.clean_dir={empty}/absent", "does not exist"),
    ],
)
def test_mistakes_get_one_line(prrn, tmp_path, weights_file, arguments, message):
    words = arguments.format(empty=tmp_path, weights=weights_file).split()
    printed = prrn("train", "--workdir", tmp_path / "run", "--config", *words, status=1)
    assert message in printed.err
    assert len(printed.err.splitlines()) == 1
