"""The behavioural check: a digest of what users' functions return on inputs that mal generates.

Source text can't show that a function depends on environment variables, data files or editable
packages. The digest is part of a trace's file name, and must match before a trace is reused.
"""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NoReturn

import numpy as np

from ..config.params import PARAM_FIELD, PARAM_PREFIX
from ..config.setting_field import SettingCategory
from ..config.settings import Settings
from ..config.source import Behaviour, Source
from ..domains import create_engine
from ..errors import InputError, UserCodeError


class _UnusableValue:
    """A sentinel for a parameter's value. Any use of it raises, which changes the digest."""

    def __eq__(self, other: object = None) -> NoReturn:
        raise TypeError

    __bool__ = __str__ = __eq__
    __hash__ = object.__hash__


@cache
def _describe_platform() -> list[Any]:
    """Return NumPy's version and the CPU's SIMD extensions, which both affect rounding."""
    return [np.__version__, np.show_config("dicts").get("SIMD Extensions")]


def _digest_inputs(
    settings: Settings, function: Source, category: SettingCategory, unused_params: Collection[str]
) -> str:
    """Digest the platform and the `settings` that can affect the outputs of `function`."""
    methods = [
        method for method in settings.methods if function in settings.list_method_functions(method)
    ]
    relevant_categories = (
        {SettingCategory.TASK}
        if category is SettingCategory.TASK
        else set(SettingCategory) - {SettingCategory.SAMPLING}
    )
    values = {
        name: value
        for name, value in settings.select_methods(methods).get_values().items()
        if settings.get_declarations()[name].category in relevant_categories
    }
    values[PARAM_FIELD] = [
        (name, value) for name, value in settings.params.items() if name not in unused_params
    ]
    encoded = json.dumps([values, _describe_platform()], default=lambda source: source.digest)
    return hashlib.sha256(encoded.encode()).hexdigest()[:16]


def digest_outputs(settings: Settings, function: Source) -> str:
    """Digest what `function` returns on the probe inputs of `settings`, until a call raises.

    An exception does not reject the function: a run may never produce that input, and reports the
    error if it does. The digest is "" if no call returned, and such runs are never reused.
    """
    digest, call_count = hashlib.sha256(), 0
    with suppress(UserCodeError):
        for outputs in create_engine(settings).probe_function(function):
            call_count += 1
            for array in outputs:
                digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16] if call_count else ""


def check_function(settings: Settings, function: Source) -> None:
    """Raise `InputError` if the probe for `settings` rejects `function`.

    For example, it rejects an objective whose value for a team depends on the rest of the batch.
    """
    digest_outputs(settings, function)


def _measure_behaviour(
    settings: Settings, function: Source, category: SettingCategory
) -> Behaviour:
    output_digest = digest_outputs(settings, function)
    unused_params = []
    if category is SettingCategory.TASK and output_digest:
        for name in settings.params:
            sentinel_settings = settings.replace_values(**{PARAM_PREFIX + name: _UnusableValue()})
            if digest_outputs(sentinel_settings, function) == output_digest:
                unused_params.append(name)
    # With default sampling settings, the digest is comparable between traces of different seeds.
    sampling_defaults = {
        name: default
        for name, default in settings.get_defaults().items()
        if settings.get_declarations()[name].category is SettingCategory.SAMPLING
    }
    unseeded_settings = settings.replace_values(**sampling_defaults)
    if unseeded_settings == settings:
        unseeded_digest = output_digest
    else:
        unseeded_digest = digest_outputs(unseeded_settings, function)
    return Behaviour(
        outputs=output_digest,
        shared_inputs=_digest_inputs(settings, function, category, unused_params),
        shared_outputs=unseeded_digest,
        unread_params=tuple(unused_params),
    )


def probe_functions(settings: Settings) -> Settings:
    """Call every user function in `settings`, and return a copy with their behaviour recorded."""
    behaviours = {
        function: _measure_behaviour(settings, function, category)
        for function, category in settings.list_functions().items()
    }
    if not behaviours:
        return settings
    return settings.map_sources(lambda source: replace(source, behaviour=behaviours.get(source)))


@lru_cache(maxsize=1024)
def _check_worker_once(settings: Settings, load_ids: tuple[str, ...]) -> None:
    """Implement `check_worker`. `load_ids` is only part of the cache key."""
    for function, category in settings.list_functions().items():
        expected = function.behaviour
        if not expected:
            continue
        input_digest = _digest_inputs(settings, function, category, expected.unread_params)
        if input_digest == expected.shared_inputs:
            if digest_outputs(settings, function) not in (expected.outputs, ""):
                raise InputError(
                    f"{function} returns different values on a worker than here; give the workers "
                    "the same environment variables, data files and packages"
                )


def check_worker(settings: Settings) -> None:
    """Raise `InputError` if a function in `settings` behaves differently than on the client.

    Outputs are compared only if this worker and the client have the same platform.
    """
    _check_worker_once(settings, tuple(source.load_id for source in settings.list_functions()))
