"""The five real benchmarks as TFDS builders. Each takes `folder`, where its download was unpacked."""

from pathlib import Path

import tensorflow_datasets as tfds

from prrn_jax.datasets.own_photos import RealRain
from prrn_jax.errors import UserError
from prrn_jax.media.layouts import LAYOUTS

with tfds.core.registered.skip_registration():

    class Benchmark(RealRain):
        """Real rain whose download has a layout of its own."""

        SPLIT = "test"

        def _find(self, folder: str | Path) -> list[Path]:
            layout = LAYOUTS[self.name]
            if not folder:
                raise UserError(f"{self.name} needs builder_kwargs={{'folder': ...}}. {layout.directions}")
            return layout.rainy_inputs(layout.locate(Path(folder)) or Path(folder))


class DdnSirr(Benchmark):
    """DDN-SIRR's real photos (Wei et al., CVPR 2019)."""


class IvipcDqa(Benchmark):
    """IVIPC-DQA's rainy originals (Wu et al., 2019)."""


class Mpid(Benchmark):
    """MPID's real rain streaks (Li et al., 2019)."""


class Spa(Benchmark):
    """SPA's internet photos (Wang et al., CVPR 2019)."""


class NtuRain(Benchmark):
    """103 frames of NTU's real rain videos (Chen et al., CVPR 2018)."""


REAL_BUILDERS = {builder.name: builder for builder in (RealRain, DdnSirr, IvipcDqa, Mpid, Spa, NtuRain)}
