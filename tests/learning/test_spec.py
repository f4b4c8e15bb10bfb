"""A spec whose tuples would make a kernel index out of range is refused."""

import pytest

from mal_cli.learning.spec import Continuous, EnvironmentSpec, Symmetry


@pytest.mark.parametrize(
    "fields, expected_message",
    [
        (dict(action_bounds=(1.0, 1.0)), "2 values for 3 agents"),
        (dict(symmetries=(Symmetry((0, 2), (1, 1), (1,)),)), "permute all 2 features"),
        (dict(symmetries=(Symmetry((1, 0), (1,), (1,)),)), "permute all 2 features"),
        (dict(symmetries=(Symmetry((1, 0), (1, 1), ()),)), "1 action_signs"),
    ],
)
def test_tuples_of_the_wrong_size_are_refused(fields, expected_message):
    spec = EnvironmentSpec(3, 5, 2, Continuous(1), **fields)
    with pytest.raises(ValueError, match=expected_message):
        spec.check_sizes()
