"""Two replicas with a real Redis, and behind the real proxy."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support import CLIENTS, SUM, call, drive, eventually, text

JOINED, LEFT = "shared through Redis", "limits by itself"


@pytest.fixture
def redis(start):
    return start("redis-server", "--bind", "127.0.0.1", "--port", "{port}", "--save", "")


@pytest.fixture
def replicas(toolgate, redis):
    def replicas(**environment):
        shared = {"ACCESS_TOKEN": "", "TOOLGATE__RATE_LIMIT__REDIS_URL": f"redis://127.0.0.1:{redis.port}"}
        pair = [toolgate(TOOLGATE__SERVER__REPLICA_NAME=name, **shared, **environment) for name in "ab"]
        eventually(lambda: all(JOINED in replica.log() for replica in pair), "Redis")
        return pair

    return replicas


def replies(urls, address, count=10):
    """Calls the URLs in turn, as the caller at this loopback address."""
    with httpx.Client(transport=httpx.HTTPTransport(local_address=address)) as client:
        return [client.post(urls[n % len(urls)] + "/mcp", json=call("calculator", SUM)) for n in range(count)]


def admitted(urls, address):
    statuses = [reply.status_code for reply in replies(urls, address)]
    assert set(statuses) == {200, 429}
    return statuses.count(200)


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_one_limit_is_shared_outlives_redis_and_comes_back(replicas, redis, fault):
    pair = replicas(TOOLGATE__RATE_LIMIT__PER_MINUTE=3)
    urls = [replica.url for replica in pair]
    assert admitted(urls, "127.0.0.2") == 3
    assert 10 < int(replies(urls, "127.0.0.2", 1)[0].headers["Retry-After"]) <= 20

    redis.process.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    assert admitted(urls, "127.0.0.3") == 6

    if fault == "killed":
        redis.process.wait()
        redis.start()
    else:
        redis.process.send_signal(signal.SIGCONT)
    eventually(lambda: all(replica.log().count(JOINED) == 2 for replica in pair), "the replicas to rejoin")
    assert admitted(urls, "127.0.0.4") == 3
    assert [replica.log().count(LEFT) for replica in pair] == [1, 1]


def test_a_tools_limit_is_shared(replicas):
    urls = [replica.url for replica in replicas(TOOLGATE__RATE_LIMIT__TOOLS__CALCULATOR=3)]
    assert sum("Result = 5" in reply.text for reply in replies(urls, "127.0.0.2")) == 3


def test_limits_follow_the_real_client_through_the_balancer(replicas, proxy):
    pair = replicas(TOOLGATE__RATE_LIMIT__PER_MINUTE=3, TOOLGATE__SERVER__TRUSTED_PROXIES="127.0.0.1")
    url = proxy(*pair, prefix="/tools").url + "/tools"
    assert [admitted([url], "127.0.0.2"), admitted([url], "127.0.0.3")] == [3, 3]
    eventually(lambda: all('"caller":"ip:127.0.0.' in replica.log() for replica in pair), "both replicas' logs")


def test_legacy_sessions_stay_with_their_replica(replicas, proxy):
    pair = replicas()
    url = proxy(*pair, prefix="/tools").url + "/tools/sse"
    clients = itertools.cycle(CLIENTS)

    def each_has_had_a_session():
        _, *results = drive(next(clients), "sse", url, *[["call_tool", "calculator", SUM]] * 3)
        assert [text(result) for result in results] == ["Result = 5"] * 3
        return all("GET /sse" in replica.log() for replica in pair)

    eventually(each_has_had_a_session, "the balancer to pick both replicas")


def test_restarting_the_replicas_in_turn_loses_no_call(replicas, proxy):
    pair = replicas(TOOLGATE__SERVER__SHUTDOWN_DELAY_SECS=5, TOOLGATE__RATE_LIMIT__PER_MINUTE=0)
    url, done = proxy(*pair, prefix="/tools").url + "/tools/mcp", threading.Event()

    def load():
        with httpx.Client(timeout=30) as client:
            while not done.wait(0.005):
                assert "Result = 5" in client.post(url, json=call("calculator", SUM)).text

    def wait_for_a_call(replica):
        before = len(replica.log())
        eventually(lambda: "tools/call" in replica.log()[before:], "a call to reach the replica")

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(load) for _ in range(4)]
        try:
            for replica in pair:
                wait_for_a_call(replica)
                assert replica.stop() == 0
                replica.start()
                wait_for_a_call(replica)
        finally:
            done.set()
            for caller in callers:
                caller.result()
