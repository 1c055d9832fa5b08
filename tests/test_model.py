"""Random schemas and random steps, checked against plain dicts. The parts are in tests/model/."""

import pytest

from tests.model.machine import Chain, run
from tests.rounds import rounds

pytestmark = pytest.mark.slow


@pytest.mark.soak
@pytest.mark.timeout(rounds(300, 3600))
def test_a_chain_holds_what_plain_dicts_hold_and_old_states_keep_their_values():
    run(Chain, examples=rounds(12, 600))
