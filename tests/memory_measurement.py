"""Source code that the memory tests run in a subprocess before each measurement (Linux only)."""

PRELUDE = """
import ctypes, pathlib, resource, threadpoolctl
def read_status(key):
    return 1024 * int(pathlib.Path("/proc/self/status").read_text().split(key + ":")[1].split()[0])
def measure_peak_megabytes(call):
    ctypes.CDLL(None).malloc_trim(0)
    pathlib.Path("/proc/self/clear_refs").write_text("5")
    before = read_status("VmRSS")
    call()
    return (read_status("VmHWM") - before) / 1e6
threadpoolctl.threadpool_limits(2)
rng = np.random.default_rng(0)
def make_data(row_count, column_count):
    return rng.random((row_count, column_count), np.float32), np.arange(row_count) % 10
fk.compute_lda_transform(*make_data(9000, 300))
"""
