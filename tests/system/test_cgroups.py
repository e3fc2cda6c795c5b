"""Resource limits, read from synthetic /proc and /sys directories."""

import math

import pytest

from fisherkit import _core

GB = 2**30
UNLIMITED_V1 = 9223372036854771712
MEMBERSHIP_V2 = "0::/pod/job\n"
MEMBERSHIP_V1 = "4:memory:/pod/job\n2:cpu,cpuacct:/pod/job\n1:name=systemd:/other\n0::/\n"


def write_filesystem(root, membership, files):
    """Write the files of a machine with 60 GB of available memory and 8 GB of free swap."""
    meminfo = f"MemFree: 1 kB\nMemAvailable:   {60 * 2**20} kB\nSwapFree:  {8 * 2**20} kB\n"
    files = {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in files.items()}
    for name, text in (files | {"proc/meminfo": meminfo, "proc/self/cgroup": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


def make_memory_files(directory, **values):
    return {
        f"{directory}/memory.{name.replace('__', '.')}": value for name, value in values.items()
    }


STAT_V2 = f"file {9 * GB}\nshmem {6 * GB}\ninactive_file {2 * GB}\nactive_file {GB}"
STAT_V1 = f"inactive_file 0\nactive_file 0\ntotal_inactive_file {2 * GB}\ntotal_active_file {GB}"
JOB_V1 = {"limit_in_bytes": 10 * GB, "usage_in_bytes": 9 * GB, "stat": STAT_V1}
MEMORY_CASES = {
    "no limit": (
        MEMBERSHIP_V2,
        make_memory_files("pod/job", max="max", current=GB, swap__max="max"),
        68,
    ),
    "usage": (
        MEMBERSHIP_V2,
        make_memory_files("pod/job", max=10 * GB, current=9 * GB, swap__max=0),
        1,
    ),
    "page cache": (
        MEMBERSHIP_V2,
        make_memory_files("pod/job", max=10 * GB, current=9 * GB, stat=STAT_V2, swap__max=0),
        4,
    ),
    "swap limit": (
        MEMBERSHIP_V2,
        make_memory_files("pod/job", max=GB, swap__max=3 * GB, swap__current=GB),
        3,
    ),
    "swap limit above free swap": (
        MEMBERSHIP_V2,
        make_memory_files("pod/job", max=GB, swap__max=30 * GB),
        9,
    ),
    "parent limit": (
        MEMBERSHIP_V2,
        make_memory_files("pod/job", max=10 * GB, current=GB)
        | make_memory_files("pod", max=20 * GB, current=18 * GB, swap__max=0),
        2,
    ),
    "v1, no limit": (
        MEMBERSHIP_V1,
        make_memory_files("memory/pod/job", limit_in_bytes=UNLIMITED_V1),
        68,
    ),
    "v1, no swap limit": (MEMBERSHIP_V1, make_memory_files("memory/pod/job", **JOB_V1), 12),
    "v1, swap limit": (
        MEMBERSHIP_V1,
        make_memory_files(
            "memory/pod/job", **JOB_V1, memsw__limit_in_bytes=12 * GB, memsw__usage_in_bytes=10 * GB
        ),
        5,
    ),
    "v1, limit of unmounted parent": (
        MEMBERSHIP_V1,
        make_memory_files(
            "memory",
            limit_in_bytes=UNLIMITED_V1,
            usage_in_bytes=9 * GB,
            stat=f"hierarchical_memory_limit {10 * GB}\n{STAT_V1}",
        ),
        12,
    ),
    "v1, swap limit of unmounted parent": (
        MEMBERSHIP_V1,
        make_memory_files(
            "memory",
            memsw__limit_in_bytes=UNLIMITED_V1,
            memsw__usage_in_bytes=10 * GB,
            stat=f"hierarchical_memory_limit {UNLIMITED_V1}\nhierarchical_memsw_limit {12 * GB}",
        ),
        2,
    ),
    "v1, mounted at the job": (MEMBERSHIP_V1, make_memory_files("memory", **JOB_V1), 12),
}


@pytest.mark.parametrize("case", MEMORY_CASES)
def test_available_memory(tmp_path, case):
    membership, files, gigabytes = MEMORY_CASES[case]
    assert (
        _core.read_cgroup_available_memory(write_filesystem(tmp_path, membership, files))
        == gigabytes * GB
    )


@pytest.mark.parametrize(
    ("membership", "files", "core_count"),
    [
        (MEMBERSHIP_V2, {"pod/job/cpu.max": "max 100000"}, math.inf),
        (MEMBERSHIP_V2, {"pod/job/cpu.max": "800000 100000", "pod/cpu.max": "250000 100000"}, 3),
        (
            MEMBERSHIP_V1,
            {"cpu/pod/cpu.cfs_quota_us": -1, "cpu/pod/cpu.cfs_period_us": 100000},
            math.inf,
        ),
        (
            MEMBERSHIP_V1,
            {"cpu/pod/cpu.cfs_quota_us": 50000, "cpu/pod/cpu.cfs_period_us": 100000},
            1,
        ),
    ],
)
def test_minimum_cpu_quota_rounds_up(tmp_path, membership, files, core_count):
    assert _core.read_cgroup_cpu_quota(write_filesystem(tmp_path, membership, files)) == core_count
