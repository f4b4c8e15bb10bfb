"""`--from`: a trace's champions as the initial policies of new runs.

The setting's value is a `Source`. Its `text` is a hash of all the trace's champions, so that runs
that start from one trace pool however they are split into traces. Its `data` is a JSON record:

    hash           the hash of the next four items, with every team
    shape          the settings that determine the meaning of a policy's weights
    rewards        the name of each reward, or the digest of a user-defined one
    worlds         [first world, world count]
    teams          base64 float32 [rover, weight] by "REWARD_INDEX/WORLD_INDEX"; only those in use
    trained_seeds  the result of `list_trained_seeds`; optional

The hashed keys and values, including those of `shape`, must never change.
"""

import base64
import dataclasses
import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mal_kernels.runtime.lanes import Array

from ..config.setting_field import format_option_name, format_setting_value
from ..config.source import Source, read_text
from ..errors import InputError
from ..results.trace import Trace
from ..traces.hdf5 import read_trace
from .task import RoverTask

_WEIGHT_DTYPE = np.dtype("<f4")


def get_trained_settings(trace: Trace) -> RoverTask:
    """Return the settings of `trace`. Raise InputError if it has no champions that can be used."""
    settings = trace.settings
    if not isinstance(settings, RoverTask):
        raise InputError(
            f"{trace.path or 'this'} is a {settings.domain} trace, and only rovers have champions"
        )
    if trace.obsolete_reason:
        raise InputError(f"{trace.path} {trace.obsolete_reason}; train again")
    return settings


def resize_teams(teams: Array, rover_count: int) -> Array:
    """Return `teams`, [..., N, weight], with `rover_count` rovers. Rover i gets policy i mod N."""
    return teams[..., np.arange(rover_count) % teams.shape[-2], :]


def _describe_policy_shape(settings: RoverTask) -> dict[str, str]:
    """Return the record's `shape` for `settings`. Error messages quote its keys and values."""
    values = {"policy": settings.policy, "sectors": settings.sectors}
    values |= dataclasses.asdict(settings.build_policy())
    options = {
        format_option_name(name): format_setting_value(value) for name, value in values.items()
    }
    return options | {"kinds of sensor:": str(settings.sensor_shape.kind_count)}


def _get_reward_id(reward: str | Source) -> str:
    return reward.digest if isinstance(reward, Source) else reward


def _encode_record(label: str, record: dict[str, Any]) -> Source:
    return Source(label, record["hash"], data=json.dumps(record, indent=1))


@lru_cache(maxsize=8)
def _decode_record(data: str) -> dict[str, Any]:
    return json.loads(data)


def export_champions(trace: Trace) -> Source:
    """Return all champions of the finished `trace`, as a value of the setting `from_trace`."""
    settings = get_trained_settings(trace)
    if not trace.complete:
        raise InputError(f"{trace.path} is unfinished, so its champions would still change")
    champions = trace["champion"].astype(_WEIGHT_DTYPE)
    teams = {}
    for reward_index, world_index in np.ndindex(champions.shape[:2]):
        weight_bytes = champions[reward_index, world_index].tobytes()
        teams[f"{reward_index}/{world_index}"] = base64.b64encode(weight_bytes).decode()
    record: dict[str, Any] = {
        "shape": _describe_policy_shape(settings),
        "rewards": list(map(_get_reward_id, settings.methods)),
        "worlds": [settings.first_world, settings.worlds],
        "teams": teams,
    }
    digest = hashlib.sha256(json.dumps(record).encode()).hexdigest()
    trained_seeds = set(settings.list_trained_seeds())
    if not settings.resample_worlds:
        trained_seeds.add(settings.seed)
    record["trained_seeds"] = sorted(trained_seeds)
    label = str(trace.path or f"trace-{trace.identity[:6]}")
    return _encode_record(label, {"hash": digest} | record)


def list_trained_seeds(source: Source) -> list[int]:
    """Return the seeds whose first test worlds trained `source`'s champions or their ancestors."""
    return list(_decode_record(source.data).get("trained_seeds", ()))


def is_valid_record(data: str) -> bool:
    """Return whether `data` is a JSON record of champions, as `export_champions` creates it."""
    try:
        record = json.loads(data)
        strings = [record["hash"], *record["rewards"], *record["shape"].values()]
        first_world, world_count = record["worlds"]
        integers = [first_world, world_count, *record.get("trained_seeds", [])]
        return (
            all(isinstance(value, str) for value in strings)
            and all(type(value) is int for value in integers)
            and world_count > 0
            and all(base64.b64decode(team) for team in record["teams"].values())
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        return False


def read_champions(path: Path) -> Source:
    """Return the champions in `path`: a trace, or a .json file from `mal rerun --write-to`."""
    if path.suffix != ".json":
        return export_champions(read_trace(path, ("champion",)))
    if is_valid_record(content := read_text(path)):
        return _encode_record(str(path), json.loads(content))
    raise InputError(f"{path} is neither a trace nor champions from mal rerun --write-to")


def _find_team_key(source: Source, reward: Any, world: int) -> str:
    """Return the key of the team in `source` that the run of `reward` on `world` starts from.

    A reward that `source` lacks selects its first reward. World numbers wrap around.
    """
    record = _decode_record(source.data)
    reward_id = _get_reward_id(reward)
    reward_index = record["rewards"].index(reward_id) if reward_id in record["rewards"] else 0
    first_world, world_count = record["worlds"]
    key = f"{reward_index}/{(world - first_world) % world_count}"
    if key not in record["teams"]:
        raise InputError(f"--from: {source} holds no champion for {reward} on world {world}")
    return key


def select_used_champions(settings: RoverTask, source: Source) -> Source:
    """Return `source` with only the champions that the runs of `settings` start from.

    Raise InputError if their policies are incompatible with `settings`.
    """
    record = _decode_record(source.data)
    expected_shape = _describe_policy_shape(settings)
    for name, stored_value in record["shape"].items():
        if expected_shape.get(name) != stored_value:
            raise InputError(
                f"--from: the policies of {source} have another shape "
                f"({name} {stored_value}, and here {expected_shape.get(name)})"
            )
    used_keys = {
        _find_team_key(source, reward, world)
        for reward in settings.methods
        for world in settings.replicates
    }
    used_teams = {key: team for key, team in record["teams"].items() if key in used_keys}
    for encoded_team in used_teams.values():
        team = _decode_team(settings, source, encoded_team)
        if settings.shared_policy and not (team == team[0]).all():
            raise InputError(
                f"--from: the rovers of {source} have different policies, "
                "and --shared-policy could keep only one; drop it, or start from a shared policy"
            )
    return _encode_record(source.path, record | {"teams": used_teams})


def _decode_team(settings: RoverTask, source: Source, encoded_team: str) -> Array:
    weight_bytes = base64.b64decode(encoded_team)
    if len(weight_bytes) % (_WEIGHT_DTYPE.itemsize * settings.weight_count):
        raise InputError(f"--from: the champions of {source} are damaged")
    team = np.frombuffer(weight_bytes, _WEIGHT_DTYPE).reshape(-1, settings.weight_count)
    return resize_teams(team, settings.rovers)


def load_initial_team(settings: RoverTask, source: Source, reward: Any, world: int) -> Array:
    """Return the champion in `source` that the run of `reward` on `world` starts from.

    Its shape is [rover, weight], with the sizes in `settings`.
    """
    encoded_team = _decode_record(source.data)["teams"][_find_team_key(source, reward, world)]
    return _decode_team(settings, source, encoded_team)


def compute_fingerprint(settings: RoverTask, source: Source) -> Source:
    """Return what replaces `source` in the hash of `settings`: a hash of all initial weights."""
    digest = hashlib.sha256()
    for reward in settings.methods:
        for world in settings.replicates:
            digest.update(load_initial_team(settings, source, reward, world).tobytes())
    return Source(source.path, digest.hexdigest(), data=source.data)
