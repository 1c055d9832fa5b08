"""Java Hollow follows the chains of the model test, whose schemas and steps are random."""

import itertools

import pytest

from tests.model.machine import Chain, run
from tests.rounds import rounds


@pytest.mark.soak
@pytest.mark.timeout(rounds(300, 3600))
def test_java_reads_random_chains(java, tmp_path_factory):
    class ReadByJava(Chain):
        def new_store(self):
            return tmp_path_factory.mktemp("store")

        def check_chain(self, states):
            start = 0
            for _, group in itertools.groupby(states, lambda state: state.schemas):
                java.check(self.store, same := list(group))
                start += len(same)
                java.trail(self.store, states[start - 1 :] + states[-2::-1])

    run(ReadByJava, examples=rounds(4, 200))
