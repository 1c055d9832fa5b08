"""pgbench's transaction on MySQL, by three clients, until it is killed or loses its server."""

import json
import sys
import time
from contextlib import suppress
from random import Random
from threading import Thread

import pymysql

ACCOUNTS, TELLERS = 100_000, 10


def transfer(login, pick, client):
    with suppress(pymysql.OperationalError), pymysql.connect(**login) as connection:
        run = connection.query
        run(f"DO GET_LOCK('client {client}', 60)")
        while True:
            account, teller = pick.randint(1, ACCOUNTS), pick.randint(1, TELLERS)
            amount = pick.randint(-5000, 5000)
            run(f"UPDATE pgbench_accounts SET abalance = abalance + {amount} WHERE aid = {account}")
            run(f"UPDATE pgbench_tellers SET tbalance = tbalance + {amount} WHERE tid = {teller}")
            run(f"UPDATE pgbench_branches SET bbalance = bbalance + {amount} WHERE bid = 1")
            run(f"INSERT INTO pgbench_history (aid, delta) VALUES ({account}, {amount})")
            connection.commit()
            time.sleep(pick.expovariate(100))


if __name__ == "__main__":
    for client in range(3):
        arguments = json.loads(sys.argv[1]), Random(f"{sys.argv[2]} {client}"), client
        Thread(target=transfer, args=arguments).start()
