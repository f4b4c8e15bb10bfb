"""The hash of the settings that identifies an experiment's trace."""

from mal_cli.popgame.settings import GameSettings
from mal_cli.rovers.settings import RoverSettings


def test_identity_hash_is_stable_and_depends_only_on_resolved_values():
    # Changing these hashes invalidates all existing traces.
    assert RoverSettings.from_options(reward="global").compute_identity_hash() == "f9a05beddcff115a"
    assert GameSettings.from_options().compute_identity_hash() == "16df26386f03daff"
    assert (
        GameSettings.from_options(drift="0,0,0.01", burn_in=5000, offset=10).compute_identity_hash()
        == "16df26386f03daff"
    )
    changes = [{}, dict(seed=1), dict(size=15.5), dict(radius=3), dict(resample_worlds=True)]
    assert len(
        {RoverSettings.from_options(**change).compute_identity_hash() for change in changes}
    ) == len(changes)
