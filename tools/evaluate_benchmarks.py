"""The paper's table in one line. It takes the arguments of `prrn evaluate`.

example: python tools/evaluate_benchmarks.py benchmarks --weights runs/t --weights runs/s -o report
"""

import sys

from prrn_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
