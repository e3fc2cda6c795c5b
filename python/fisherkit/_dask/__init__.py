"""All code that calls Dask. Other modules import it only once an argument is a Dask collection.

Tasks never modify their inputs, so any of them can run again after a worker is lost.
"""

from .._extras import require_extra

with require_extra("dask"):
    import dask  # noqa: F401
