"""Train PRRN: `python run.py --config=configs/teacher.py`. The same as `prrn train`."""

import sys

from prrn_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
