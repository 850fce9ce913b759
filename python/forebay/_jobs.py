"""The user's jobs on this machine's GPUs, as `forebay top` and `forebay trim` see them."""

import operator
import os
from typing import Any, Literal, NamedTuple, TypeAlias

from forebay import _capi, _native
from forebay._errors import InvalidArgumentError
from forebay._native import library

JobState: TypeAlias = Literal["answered", "silent", "other_version", "garbled"]

_STATES: dict[int, JobState] = {
    _capi.FOREBAY_JOB_ANSWERED: "answered",
    _capi.FOREBAY_JOB_SILENT: "silent",
    _capi.FOREBAY_JOB_OTHER_VERSION: "other_version",
    _capi.FOREBAY_JOB_GARBLED: "garbled",
}
_EVERY_JOB = 0


class JobTag(NamedTuple):
    name: str
    live_bytes: int


class Job(NamedTuple):
    """One process's use of one GPU. Unless it has answered, all after `state` is empty or 0."""

    pid: int
    gpu: str  # the UUID
    state: JobState
    yields: bool
    command: str
    device: str  # its own name for the GPU, such as "cuda:0"
    gpu_name: str
    gpu_bytes: int
    live_bytes: int
    reserved_bytes: int
    cached_bytes: int
    overflow_bytes: int
    limit_bytes: int | None
    given_bytes: int
    received_bytes: int
    trimmed_bytes: int  # only from trim_jobs()
    tags: tuple[JobTag, ...]  # the largest few, largest first; only from jobs()


def jobs(*, folder: str | os.PathLike[str] | None = None) -> list[Job]:
    """This user's jobs, by GPU and then by pid, this process's among them. It starts no driver.

    `folder` is as the option `jobs_folder`, and by default comes from FOREBAY_CONF. One that was
    set with configure() is not seen.
    """
    return _collect(library().forebay_visit_jobs, _native.encode_path(folder))


def trim_jobs(pid: int | None = None, *, folder: str | os.PathLike[str] | None = None) -> list[Job]:
    """Makes the jobs of the process `pid`, or else all jobs, give their idle cache back to the GPU.
    Returns them as they are afterwards. Raises InvalidArgumentError if `pid` has no job."""
    if pid is not None and not 0 < operator.index(pid) < 1 << 63:
        raise InvalidArgumentError(f"{pid} is not a process id")
    return _collect(library().forebay_trim_jobs, _native.encode_path(folder), pid or _EVERY_JOB)


def _collect(function: Any, *arguments: object) -> list[Job]:
    found: list[Job] = []
    visitor = function.argtypes[-2](lambda _context, job: found.append(_copy(job.contents)))
    function(*arguments, visitor, None)
    return found


def _copy(job: _capi.forebay_job) -> Job:
    fields = _native.as_dict(job)
    tags = job.tags[: fields.pop("tag_count")]
    fields["tags"] = tuple(JobTag(**_native.as_dict(tag)) for tag in tags)
    fields["state"] = _STATES[job.state]
    fields["yields"] = bool(job.yields)
    fields["limit_bytes"] = job.limit_bytes or None
    return Job(**fields)
