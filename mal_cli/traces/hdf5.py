"""Serialisation of a trace as an HDF5 file. docs/traces.md specifies the format."""

import errno
import io
import json
import math
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from ..config.settings import Settings
from ..domains import DOMAINS
from ..engine import RunState
from ..errors import InputError, UnreadableFileError
from ..results.stored_trace import StoredTrace
from ..results.trace import RunKey, Trace
from .migration import migrate_trace
from .validation import ArrayType, check_array_types, check_values

FORMAT_VERSION = 1
_MAX_CHUNK_BYTES = 2**22
_LIBRARY_ATTRIBUTES = "numpy_version", "numba_version"
_DECODING_ERRORS = ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError
_GENERATED_FILE_NAME = re.compile(rf"({'|'.join(DOMAINS)})-.*-[0-9a-f]{{16}}\.h5")

# The arrays to load: their names, a function from the trace's settings to names, or None for all.
ArraySelection = Collection[str] | Callable[[Settings], Collection[str]] | None


class NotATraceError(InputError):
    """The file is not a trace, intact or damaged."""


class NewerTraceError(InputError):
    """The trace requires a later version of mal."""


class DamagedTraceError(InputError):
    """The trace's bytes are corrupt, or its contents contradict its settings."""


def _write_dataset(group: Any, name: str, values: NDArray[Any]) -> Any:
    """Create the dataset `name` in `group`. Numeric `values` get a checksum, to detect damage."""
    if values.dtype.kind in "UO":
        # A label may be a file name, which need not be UTF-8. The settings store it losslessly.
        encoded = np.char.encode(values.astype(str), "utf-8", "backslashreplace")
        return group.create_dataset(name, data=encoded.astype(object), dtype=h5py.string_dtype())
    if not values.size or not values.ndim:
        return group.create_dataset(name, data=values)
    chunk_shape = list(values.shape)
    while math.prod(chunk_shape) * values.itemsize > _MAX_CHUNK_BYTES:
        axis = next(axis for axis, length in enumerate(chunk_shape) if length > 1)
        chunk_shape[axis] = (chunk_shape[axis] + 1) // 2
    return group.create_dataset(name, data=values, chunks=tuple(chunk_shape), fletcher32=True)


def _create_file(stream: BinaryIO) -> Any:
    """Return a new `h5py.File` that writes to `stream`."""
    access_properties = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access_properties.set_fileobj_driver(h5py.h5fd.fileobj_driver, stream)
    access_properties.set_libver_bounds(h5py.h5f.LIBVER_V110, h5py.h5f.LIBVER_V110)
    creation_properties = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation_properties.set_obj_track_times(False)
    # By default, more than 8 attributes are stored in a heap, where long ones have no checksum.
    creation_properties.set_attr_phase_change(64, 64)
    file_id = h5py.h5f.create(
        b"trace", h5py.h5f.ACC_TRUNC, fcpl=creation_properties, fapl=access_properties
    )
    return h5py.File(file_id)


def encode_trace(trace: Trace) -> memoryview:
    """Return `trace` as the bytes of an HDF5 file.

    The file is built in memory, because the HDF5 library does not recover from a full disk.
    """
    stream = io.BytesIO()
    with _create_file(stream) as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            results_version=trace.results_version,
            complete=int(trace.complete),
            # Fixed-length strings are stored in the checksummed part of the file.
            mal_version=np.bytes_(trace.mal_version),
            domain=np.bytes_(trace.settings.domain),
            identity=np.bytes_(trace.identity),
            settings=np.bytes_(trace.encode_settings()),
            dimensions=np.bytes_(json.dumps(trace.dims)),
        )
        if trace.method_versions:
            file.attrs["method_versions"] = np.bytes_(json.dumps(trace.method_versions))
        for name in _LIBRARY_ATTRIBUTES:
            if version := getattr(trace, name):
                file.attrs[name] = np.bytes_(version)
        datasets = {name: _write_dataset(file, name, array) for name, array in trace.arrays.items()}
        # Coordinates become dimension scales before any variable is attached to them.
        for name, dims in trace.dims.items():
            if dims == (name,):
                datasets[name].make_scale(name)
        for name, dims in trace.dims.items():
            if dims != (name,):
                for axis, dim in enumerate(dims):
                    h5py.h5ds.attach_scale(datasets[name].id, datasets[dim].id, axis)
        for (method_index, replicate_index), checkpoint in trace.checkpoints.items():
            group = file.create_group(f"resume/{method_index}-{replicate_index}")
            for name, array in checkpoint.items():
                _write_dataset(group, name, array)
    return stream.getbuffer()


def _read_dataset(dataset: Any) -> NDArray[Any]:
    """Read the open `h5py.h5d.DatasetID` `dataset`, without the overhead of `h5py.Dataset`."""
    if dataset.dtype.kind == "O":
        return np.array(h5py.Dataset(dataset).asstr()[()], str)
    values = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def _read_checkpoints(file: Any) -> dict[RunKey, RunState]:
    checkpoints = {}
    for group_name, group in file["resume"].items() if "resume" in file else ():
        method_index, replicate_index = map(int, group_name.split("-"))
        checkpoints[method_index, replicate_index] = {
            name: _read_dataset(group[name].id) for name in group
        }
    return checkpoints


def _decode_trace(
    file: Any, path: Path, array_names: ArraySelection, load_checkpoints: bool
) -> Trace:
    """Return the validated trace in the open HDF5 `file`. Damage raises `_DECODING_ERRORS`."""
    attributes = file.attrs
    attribute_names = set(attributes)
    # A file that xarray saved from a trace has the trace's attributes, and `_NCProperties` too.
    if not {"format_version", "identity"} <= attribute_names or "_NCProperties" in attribute_names:
        raise NotATraceError(f"{path} is not a mal trace")
    if (format_version := attributes["format_version"]) > FORMAT_VERSION:
        raise NewerTraceError(
            f"{path} has trace format {format_version}, "
            f"newer than this mal's {FORMAT_VERSION}; upgrade mal"
        )

    def read_string(name: str) -> str:
        return str(np.asarray(attributes[name], "S").item().decode())

    domain_name = read_string("domain")
    schema = DOMAINS[domain_name].schema
    settings_values = json.loads(read_string("settings"))
    if settings_values.keys() - schema.get_declarations().keys() - schema.retired_settings.keys():
        raise NewerTraceError(f"{path} has settings that this mal doesn't support; upgrade mal")
    metadata: dict[str, Any] = {"path": path, "results_version": int(attributes["results_version"])}
    for name in "identity", "mal_version", *attribute_names.intersection(_LIBRARY_ATTRIBUTES):
        metadata[name] = read_string(name)
    if "method_versions" in attribute_names:
        metadata["method_versions"] = json.loads(read_string("method_versions"))
    array_types, datasets = {}, {}
    for name, dims in json.loads(read_string("dimensions")).items():
        datasets[name] = dataset = h5py.h5d.open(file.id, name.encode())
        array_types[name] = ArrayType(tuple(dims), dataset.shape, dataset.dtype)
    stored_trace = StoredTrace(
        domain_name=domain_name,
        settings_values=settings_values,
        metadata=metadata,
        array_names=array_types.keys(),
        read_array=lambda name: _read_dataset(datasets[name]),
        checkpoints=_read_checkpoints(file) if load_checkpoints else None,
    )
    trace, layout = migrate_trace(stored_trace)
    check_array_types(layout, array_types)
    if callable(array_names):
        array_names = array_names(trace.settings)
    if array_names is not None and not trace.substitutes.keys().isdisjoint(array_names):
        array_names = None  # a substitute may be computed from any stored array
    for name, array_type in array_types.items():
        if array_names is None or name in array_names or name == "done":
            trace.arrays[name] = stored_trace.read_array(name)
            trace.dims[name] = array_type.dims
    check_values(layout, trace)
    return trace


def _make_decoding_error(stream: BinaryIO, path: Path) -> InputError:
    """Return the error for the file at `path`, open as `stream`, which could not be decoded.

    The HDF5 signature itself may be damaged, so an attribute name or the file name also
    identifies a trace.
    """
    stream.seek(0)
    header = stream.read(4096)
    if (
        header.startswith(b"\x89HDF")
        or b"results_version" in header
        or _GENERATED_FILE_NAME.fullmatch(path.name)
    ):
        return DamagedTraceError(f"{path} is a damaged trace")
    return NotATraceError(f"{path} is not a mal trace")


def read_trace(
    path: str | os.PathLike[str], array_names: ArraySelection = None, load_checkpoints: bool = False
) -> Trace:
    """Load a trace of any release, migrate it to the current form, and validate it.

    Args:
        path: The HDF5 file.
        array_names: The arrays to load, or None for all. `done` is always loaded.
        load_checkpoints: Whether to load what resuming the unfinished runs requires.

    Raises:
        InputError: The file is unreadable, damaged, from a newer mal, or not a trace.
    """
    path = Path(path)
    try:
        # With a stream, HDF5 takes no file lock, which NFS may refuse, and shares no state with
        # other readers in this process. That is safe because traces are only replaced atomically.
        with path.open("rb") as stream:
            try:
                with h5py.File(stream, "r") as file:
                    return _decode_trace(file, path, array_names, load_checkpoints)
            except (NotATraceError, NewerTraceError):
                raise
            except (OSError, *_DECODING_ERRORS) as error:
                # Only operating-system errors have an errno. A corrupt file offset gives EINVAL.
                if getattr(error, "errno", None) not in (None, errno.EINVAL):
                    raise
                if "memory allocation failed" in str(error):
                    raise MemoryError from error
                raise _make_decoding_error(stream, path) from error
    except OSError as error:
        raise UnreadableFileError(f"can't read {path}: {error.strerror or error}") from None
