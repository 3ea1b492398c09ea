"""Where the rainy inputs lie in the five real benchmarks' downloads (paper §4.1)."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import list_images, name_some, spread_over, walk
from prrn_jax.media.pairing import pair_folders

NTU_FRAMES = 103
# Words in the name of a folder that does not hold real rainy inputs.
_NOT_INPUTS = re.compile(
    r"(?<![a-z])(gt|ground_?truth|labels?|targets?|clean|norain|derain(ed)?|results?|outputs?|val|drops?|raindrops?"
    r"|mist|rainmist|synthetic|spaccnn)(?![a-z])|real_test_1000"
)


def plain(name: str) -> str:
    """A name in lower case, without spaces or punctuation."""
    return re.sub("[^a-z0-9]", "", name.lower())


@dataclass(frozen=True)
class Layout:
    """One benchmark."""

    title: str
    published: int  # pictures in the paper's subset
    where: str
    tree: str
    aliases: tuple[str, ...]  # names of its folder, in lower case without punctuation
    inputs: str  # matches, in lower case, the end of the path of a folder of rainy inputs
    clips: bool = False  # the inputs lie in several folders
    subset: Callable[[list[Path]], list[Path]] = list

    @property
    def directions(self) -> str:
        """Where to get the set, and how to lay it out."""
        return f"Get {self.title} from {self.where}; expected: {self.tree}, or a plain folder of its rainy pictures."

    def locate(self, data_dir: Path) -> Path | None:
        """This benchmark's folder: `data_dir` itself, or one up to two levels inside it."""
        for pattern in ("", "*", "*/*"):
            places = sorted(data_dir.glob(pattern)) if pattern else [data_dir.absolute()]
            found = [path for path in places if plain(path.name) in self.aliases and path.is_dir()]
            # SPA's paired and masked test sets go by the same name.
            found = [path for path in found if not (pair_folders(path) or (path / "mask").is_dir())]
            if len(found) > 1:
                raise UserError(f"{name_some(found)} could each be {self.title}. Keep one, or name it with --set.")
            if found:
                return found[0] if pattern else data_dir
        return None

    def rainy_inputs(self, folder: Path) -> list[Path]:
        """The paper's subset of the download in `folder`."""
        if not folder.is_dir() or not walk(folder):
            raise UserError(f"{folder} is missing or empty. {self.directions}")
        images = list_images(folder)
        parents = list(dict.fromkeys(path.parent for path in images))
        names = {p: Path(folder.resolve().name, p.relative_to(folder)).as_posix().lower() for p in parents}
        usable = [p for p in parents if not _NOT_INPUTS.search(names[p])]
        chosen = [p for p in usable if re.search(rf"(?:{self.inputs})$", names[p])]
        chosen = chosen or (usable if parents == [folder] else [])
        if not chosen or (len(chosen) > 1 and not self.clips):
            raise UserError(
                f"Can't tell which of {name_some(chosen or parents)} holds the rainy inputs. {self.directions}"
            )
        return self.subset([path for path in images if path.parent in chosen])


LAYOUTS = {
    "ddn_sirr": Layout(
        "DDN-SIRR",
        147,
        "https://github.com/wwzjer/Semi-supervised-IRR",
        "ddn_sirr/data/rainy_image_dataset/real_input/1.jpg ...",
        ("ddnsirr", "sirr", "semisupervisedirr", "semisupervisedirrmaster"),
        "real_input",
    ),
    "ivipc_dqa": Layout(
        "IVIPC-DQA",
        206,
        "https://github.com/wqb-uestc/DQA",
        "ivipc_dqa/rainy/ with the rainy originals (the six folders in Data/ are taken to be derained outputs)",
        ("ivipcdqa", "ivipc", "dqa"),
        r"(^|/)(rainy?|rainy?[-_ ]?images?|inputs?|originals?)",
    ),
    "mpid": Layout(
        "MPID",
        185,
        "https://github.com/lsy17096535/Single-Image-Deraining",
        "mpid/ with the real rain streak download alone, or in a folder with 'real' and 'streak' in its path",
        ("mpid",),
        r"real.*streak[^/]*|streak.*real[^/]*|^[^/]*/(rain[-_ ]?)?streaks?",
    ),
    "spa": Layout(
        "SPA",
        146,
        "https://stevewongv.github.io/derain-project.html",
        "spa/Real_Internet/",
        ("spa", "spadata", "spadataset", "realinternet"),
        r"real[-_ ]?internet",
    ),
    "ntu_rain": Layout(
        "NTU",
        NTU_FRAMES,
        "https://github.com/hotndy/SPAC-SupplementaryMaterials",
        "ntu_rain/Dataset_Testing_RealRain/ra1_Rain/00001.jpg ... (unpack each .rar)",
        (
            "nturain",
            "ntu",
            "spacsupplementarymaterials",
            "spacsupplementarymaterialsmaster",
            "datasettestingrealrain",
        ),
        r"(^|/)r[ab]\d_rain",
        clips=True,
        subset=partial(spread_over, most=NTU_FRAMES),
    ),
}
