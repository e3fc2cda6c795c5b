"""Runs Kaldi's programs on text input. Tests that do so need the `kaldi` fixture."""

import os
import subprocess


def run_kaldi(*arguments, stdin=""):
    """Return the standard output of a program."""
    # A preloaded sanitizer runtime must not be inherited by Kaldi.
    environment = {**os.environ, "LD_PRELOAD": "", "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(arguments, input=stdin, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stdout


def format_text_array(array):
    rows = array.reshape(-1, array.shape[-1]).tolist()
    return "[ " + "\n".join(" ".join(map(repr, row)) for row in rows) + " ]\n"


def format_text_archive(X):
    """Return an archive of the rows, keyed by their indices."""
    return "".join(f"{index} {format_text_array(row)}" for index, row in enumerate(X))
