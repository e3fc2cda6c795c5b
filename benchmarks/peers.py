"""Optional baselines. A missing one is skipped, with the command that installs it."""

import shutil
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

INSTALL_COMMANDS = {
    "dlib_oracle": "sudo apt-get install libdlib-dev libopenblas-dev && "
    "pip install ./benchmarks/dlib_oracle",
    "faiss": "pip install faiss-cpu",
    "Kaldi": 'micromamba create -p ~/kaldi -c conda-forge "kaldi=*=cpu*" && PATH=$PATH:~/kaldi/bin',
    "sklearn": "pip install scikit-learn",
}


@cache
def report_missing_peer(name: str) -> None:
    command = INSTALL_COMMANDS.get(name, f"pip install {name}")
    print(f"Skipping {name}, which is not installed. To install it: {command}", file=sys.stderr)


def import_peer(module_name: str) -> ModuleType:
    """Raise ModuleNotFoundError, at which the harness skips a baseline and run.py a suite."""
    package = module_name.partition(".")[0]
    # The source directory benchmarks/dlib_oracle imports as an empty namespace package.
    if (spec := find_spec(package)) is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed", name=package)
    return import_module(module_name)


def has_kaldi() -> bool:
    if shutil.which("ivector-compute-plda") is None:
        report_missing_peer("Kaldi")
        return False
    return True
