"""Classes with random fields take turns at one store, which is compared with plain dicts."""

import random
from dataclasses import field, make_dataclass

import pytest

import corrie
from tests.producer.movies import rows

VALUES = {
    int | None: [None, 1, 2**40],
    float | None: [None, 0.5, -2.0],
    corrie.Inline[str | None]: [None, "", "x"],
    str | None: [None, "", "y"],
    list[str] | None: [None, [], ["p", "q"]],
}


def model(name, key, required, optional):
    """`optional` gives the type and the default of each field."""
    members = [
        (it, kind, field(default_factory=lambda value=default: value))
        for it, (kind, default) in optional.items()
    ]
    return corrie.record(make_dataclass(name, [*required, *members]), key=key)


class Deploys:
    """What the store should hold: flags, each of which holds a user."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kinds = {"User": {}, "Flag": {}}
        self.records = {"User": {}, "Flag": {}}

    def deploy(self):
        """Picks the next classes, and returns the fields to drop."""
        self.fields, drop = {}, []
        for name, stored in self.kinds.items():
            self.fields[name] = {}
            for it in self.random.sample("abc", self.random.randrange(4)):
                kind = stored.get(it) or self.random.choice(list(VALUES))
                self.fields[name][it] = kind, self.random.choice(VALUES[kind])
            for it in sorted(stored.keys() - self.fields[name]):
                if self.random.random() < 0.3:
                    drop.append(f"{name}.{it}")
                    self._remove(name, it)
            for it, (kind, default) in self.fields[name].items():
                stored[it] = kind
                for record in self.records[name].values():
                    record.setdefault(it, default)
        self.user = model("User", "id", [("id", str)], self.fields["User"])
        required = [("n", int), ("user", self.user)]
        self.flag = model("Flag", ("user.id", "n"), required, self.fields["Flag"])
        return drop

    def update(self, producer):
        users = self._new_users()
        with producer.update() as update:
            for key in self._some_keys(0):
                if self.random.random() < 0.3:
                    update.delete(self.flag, key)
                    self.records["Flag"].pop(key, None)
                else:
                    update.put(flag := self._new_flag(key, users))
                    update.put(flag.user)
        self._forget_unused_users()

    def publish(self, producer):
        for name, stored in self.kinds.items():
            self.records[name].clear()
            for it in stored.keys() - self.fields[name]:
                self._remove(name, it)
        users = self._new_users()
        producer.publish([self._new_flag(key, users) for key in self._some_keys(1)])

    def expected(self):
        users = self.records["User"]
        return {
            (user, n): {"n": n, "user": {"id": user, **users[user]}, **values}
            for (user, n), values in self.records["Flag"].items()
        }

    def _some_keys(self, least):
        keys = [(user, n) for user in "uvw" for n in range(3)]
        return self.random.sample(keys, self.random.randint(least, 5))

    def _new_users(self):
        return {user: self._values("User") for user in "uvw"}

    def _values(self, name):
        return {it: self.random.choice(VALUES[kind]) for it, (kind, _) in self.fields[name].items()}

    def _new_flag(self, key, users):
        (user, n), values = key, self._values("Flag")
        self.records["User"].setdefault(user, dict.fromkeys(self.kinds["User"])).update(users[user])
        self.records["Flag"].setdefault(key, dict.fromkeys(self.kinds["Flag"])).update(values)
        return self.flag(n, self.user(user, **users[user]), **values)

    def _remove(self, name, member):
        del self.kinds[name][member]
        for record in self.records[name].values():
            del record[member]

    def _forget_unused_users(self):
        for user in self.records["User"].keys() - {user for user, _ in self.records["Flag"]}:
            del self.records["User"][user]


@pytest.mark.parametrize("seed", range(3))
def test_the_store_holds_what_a_model_of_dicts_does(tmp_path, seed):
    deploys = Deploys(seed)
    with corrie.Consumer(tmp_path, follow=False, wait=False) as consumer:
        for _ in range(8):
            drop = deploys.deploy()
            with corrie.Producer(tmp_path, deploys.flag, drop=drop) as producer:
                for _ in range(2):
                    is_whole = producer.state is None or deploys.random.random() < 0.15
                    (deploys.publish if is_whole else deploys.update)(producer)
                    if deploys.random.random() < 0.2:
                        producer.compact()
                    assert rows(consumer.refresh(), "Flag") == deploys.expected()
    assert corrie.verify(tmp_path).ok
