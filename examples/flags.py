"""Feature flags: rule trees and free-form settings, in the memory of every worker.

    pip install fastapi uvicorn
    FLAG_STORE=./flags uvicorn examples.flags:app --workers 4

The same pydantic classes are the request's body, the stored record and the response.
"""

from __future__ import annotations

import os
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException
from pydantic import AwareDatetime, BaseModel, Field

import corrie

User = dict[str, Any]


class OneOf(BaseModel):
    op: Literal["one_of"] = "one_of"
    attribute: str
    values: list[int | str]

    def matches(self, user: User) -> bool:
        return user.get(self.attribute) in self.values


class Not(BaseModel):
    op: Literal["not"] = "not"
    rule: Rule

    def matches(self, user: User) -> bool:
        return not self.rule.matches(user)


class All(BaseModel):
    op: Literal["all"] = "all"
    rules: list[Rule]

    def matches(self, user: User) -> bool:
        return all(rule.matches(user) for rule in self.rules)


Rule = Annotated[OneOf | Not | All, Field(discriminator="op")]


@corrie.record(key="name")
class Flag(BaseModel):
    name: str
    when: Rule
    value: Any = True
    labels: dict[str, Any] = {}
    expires: AwareDatetime | None = None


STORE = os.environ["FLAG_STORE"]

# An empty update gives a new store its first version, and brings an old one up to this class.
with corrie.Producer(STORE, Flag, wait=True) as first, first.update():
    pass

consumer = corrie.Consumer(STORE)
flags = consumer.table(Flag)
app = FastAPI()


@app.put("/flags")
def put_flag(flag: Flag) -> None:
    # A store has one writer at a time, so each worker waits for its turn.
    with corrie.Producer(STORE, Flag, wait=True) as producer, producer.update() as update:
        update.put(flag)
    consumer.refresh()


@app.get("/flags/{name}")
async def get_flag(name: str) -> Flag:
    if name not in flags:
        raise HTTPException(404, f"there is no flag {name}")
    return flags[name]


@app.get("/teams/{team}/flags")
async def flags_of_team(team: str) -> list[Flag]:
    return list(flags.by("labels.team")[team])


@app.post("/evaluate")
async def evaluate(user: User) -> dict[str, Any]:
    """The classes' own methods run on the stored records."""
    return {name: flag.value for name, flag in flags.items() if flag.when.matches(user)}
