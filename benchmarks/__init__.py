"""Speed, memory and accuracy compared with other libraries, the peers, all on one thread."""

import os

for _library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
os.environ["POLARS_MAX_THREADS"] = "1"
os.environ["LIKELIER_THREADS"] = "1"
