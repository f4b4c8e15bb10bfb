"""A user's input file or function, held by content so that a trace can store and hash it."""

import hashlib
import os
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError

MAX_FILE_BYTES = 100_000_000


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the UTF-8 text of the file at `path`. Raise InputError on any failure."""
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


class Behaviour(NamedTuple):
    """Digests of a user-defined function's outputs on fixed, reproducible probe inputs.

    Runs are not pooled if their `shared_inputs` are equal and their `shared_outputs` differ.
    The field names are keys in stored traces.

    Attributes:
        outputs: The digest that must match for a trace to be reused; "" if every call raised.
        shared_inputs: The digest of the settings and the platform.
        shared_outputs: The digest of the outputs at the default seed and replicate.
        unread_params: For an objective, the specified user parameters that it ignored.
    """

    outputs: str
    shared_inputs: str
    shared_outputs: str
    unread_params: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """A user's file, table or function. Equality and `digest` depend on content, not on `path`.

    `to_record` stores the fields from `path` to `behaviour`, under their names.

    Attributes:
        path: The file's path, or a label for a table or callable passed from Python.
        text: The file's contents, the encoded table, or the hash of the callable.
        function: The function's name; "" for a data file.
        modules: The user modules that the file imports, by relative path, such as `pkg/part.py`.
        pickled: For a callable passed from Python, its encoded pickle.
        listings: For a callable passed from Python, the source code of each of its code objects,
            for display and for error locations.
        data: If `text` is only the hash of a larger input, JSON of the part that is required.
        behaviour: The function's outputs on the probe inputs; None if it has not been probed.
        variant: Distinguishes sources with equal code and different behaviour.
        load_id: Unique to each read of the file, so that each command imports the function anew.
    """

    path: str = field(compare=False)
    text: str = field(repr=False)
    function: str = ""
    modules: tuple[tuple[str, "Source"], ...] = field(default=(), repr=False)
    pickled: str = field(default="", repr=False, compare=False)
    listings: tuple["Source", ...] = field(default=(), repr=False, compare=False)
    data: str = field(default="", repr=False, compare=False)
    behaviour: Behaviour | None = field(default=None, repr=False, compare=False)
    variant: str = field(default="", repr=False)
    load_id: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False, compare=False)

    def __str__(self) -> str:
        name = f"{self.path}:{self.function}" if self.function and not self.pickled else self.path
        return name.encode(errors="backslashreplace").decode()

    @property
    def digest(self) -> str:
        """The SHA-256 hex digest of the fields that equality compares."""
        modules = "".join(f"\0{name}\0{module.digest}" for name, module in self.modules)
        content = f"{self.function}\n{self.text}{modules}{self.variant}"
        return hashlib.sha256(content.encode()).hexdigest()

    @property
    def files(self) -> list["Source"]:
        """This source, followed by its `modules` and `listings`."""
        return [self, *(module for _, module in self.modules), *self.listings]

    def with_hash_suffix(self) -> "Source":
        """Return a copy labelled `function@hash`, to disambiguate callables with equal names."""
        return replace(self, path=f"{self.function}@{self.digest[:6]}")

    def to_record(self) -> dict[str, Any]:
        """Return the stored fields as a JSON-serialisable dict, omitting empty optional ones."""
        record: dict[str, Any] = {"path": self.path, "text": self.text, "function": self.function}
        if self.data:
            record["data"] = self.data
        if self.behaviour:
            record["behaviour"] = self.behaviour._asdict()
        if self.pickled:
            record["pickled"] = self.pickled
            record["listings"] = [listing.to_record() for listing in self.listings]
        if self.modules:
            record["modules"] = {name: module.to_record() for name, module in self.modules}
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Source":
        """Invert `to_record`. Raise ValueError if a field of `record` has the wrong type."""
        fields = dict(record)
        modules = tuple(
            (name, cls.from_record(module)) for name, module in fields.pop("modules", {}).items()
        )
        listings = tuple(map(cls.from_record, fields.pop("listings", ())))
        behaviour = fields.pop("behaviour", None)
        string_values = list(fields.values())
        if behaviour is not None:
            unread_params = tuple(behaviour["unread_params"])
            behaviour = Behaviour(**behaviour | {"unread_params": unread_params})
            string_values += [*behaviour[:-1], *unread_params]
        if not all(isinstance(value, str) for value in string_values):
            raise ValueError("a stored file has a field that is not a string")
        return cls(**fields, modules=modules, listings=listings, behaviour=behaviour)
