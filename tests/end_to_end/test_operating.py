import json
import socket
from urllib.error import HTTPError

import pytest

from groundwatch_service.doctor import destinations
from groundwatch_service.settings.model import Settings
from harness.processes import free_port, wait_for
from harness.servers import Groundwatch, Provider

ANY_PORT = ("--port", 0, "--grpc-port", 0)


@pytest.mark.parametrize(
    ("flags", "status", "says"),
    [
        (("--roles", "receiver"), 2, "--kafka"),
        (("--roles", "reciever"), 2, "'receiver'"),
        (("--sample-rate", 10), 2, "sampling.rate"),
        (("--metrics", "faithfullness"), 2, "Did you mean 'faithfulness'?"),
        (("--model", "./no-such-folder"), 2, "no-such-folder"),
        (("--database", f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db"), 3, "store"),
    ],
)
def test_serve_refuses_to_start_with_the_cause(cli, flags, status, says):
    run = cli("serve", *ANY_PORT, *flags)
    assert run.returncode == status
    assert says in run.stderr
    assert "Traceback" not in run.stderr
    assert "hunter2" not in run.stderr


def test_a_taken_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = cli("serve", "--port", port)
    assert (run.returncode, f"127.0.0.1:{port}" in run.stderr) == (3, True)


def test_readiness_names_an_absent_broker_while_the_process_stays_alive(tmp_path):
    server = Groundwatch(tmp_path, "--roles", "receiver", "--kafka", f"127.0.0.1:{free_port()}").start(wait=False)
    try:
        wait_for(lambda: server.get("/healthz"), "the server")
        with pytest.raises(HTTPError) as refusal:
            server.get("/readyz")
        assert refusal.value.code == 503
        assert "Kafka" in json.load(refusal.value)["problems"]["topics"]
    finally:
        assert server.stop() == 0


def test_each_apps_text_goes_only_to_its_own_judge(deploy, provider, tmp_path, cli):
    with Provider(tmp_path) as private:
        own_judge = f'kind = "openai"\nmodel = "private"\nopenai = {{base_url = "{private.url}/v1", api_key = "own"}}'
        (tmp_path / "groundwatch.toml").write_text(f'judge = "openai"\n[app_judges.clinic]\n{own_judge}\n')
        deployment = deploy("embedded", "--metrics", "faithfulness", env=provider.env)
        for server in (provider, private):
            server.post("/reset", b"")
        deployment.send(range(3), app="clinic")
        deployment.send(range(3, 8), app="shop")
        deployment.stored(8)
        assert [server.get_json("/stats")["requests"] for server in (private, provider)] == [3, 5]

        *findings, hosts = map(json.loads, cli("doctor", "--json", env=provider.env).stdout.splitlines())
    assert {finding["check"] for finding in findings if finding["ok"]} == {
        *("settings", "topics", "store", "judge", "judge of clinic")
    }
    assert {f"http://{host['host']}" for host in hosts["text_can_go_to"]} == {provider.url, private.url}


def test_doctor_says_how_to_fix_each_thing_that_is_down_and_shows_no_password(cli):
    nowhere = f"127.0.0.1:{free_port()}"
    run = cli(
        *("doctor", "--json", "--kafka", nowhere, "--judge", "openai"),
        *("--database", f"postgresql://me:hunter2@{nowhere}/db", "--redis", f"redis://:hunter2@{nowhere}"),
        env={"OPENAI_BASE_URL": f"http://{nowhere}/v1", "OPENAI_API_KEY": "hunter2"},
    )
    *findings, _ = map(json.loads, run.stdout.splitlines())
    assert run.returncode == 3
    assert [f["check"] for f in findings if not f["ok"] and f["fix"]] == ["topics", "store", "redis", "judge"]
    assert "hunter2" not in run.stdout + run.stderr


@pytest.mark.parametrize("url", ["redis://:hunter/2@cache", "redis://:hunter#2@cache", "me:hunter2@cache:6379"])
def test_doctor_shows_no_part_of_a_password_that_breaks_its_url(url):
    (destination,) = destinations(Settings(redis=url))
    assert "hunter" not in destination.host


def test_a_backfill_refuses_a_folder_that_has_no_store(cli, tmp_path):
    run = cli("backfill", "--since", "1h", "--data", tmp_path)
    assert (run.returncode, "There is no store" in run.stderr) == (2, True)


def test_a_backfill_scores_what_was_shed_and_adds_a_metric_once(deploy, provider, cli):
    always_behind = provider.env | {"GROUNDWATCH_SCORER__MAX_LAG_SECONDS": "0.001"}
    deployment = deploy("embedded", "--judge", "openai", "--metrics", "faithfulness", env=always_behind)
    deployment.send(range(12))
    assert not any(item["scores"] for item in deployment.stored(12))

    def backfill(*flags):
        run = cli("backfill", "--since", "1h", "--judge", "openai", "--json", *flags, env=provider.env)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    def all_have(*metrics):
        return lambda: all(set(item["scores"]) == set(metrics) for item in deployment.api.evaluations())

    assert backfill("--shed", "--metrics", "faithfulness")["scored"] == 12
    wait_for(all_have("faithfulness"), "the shed ones to be scored")
    assert backfill("--metrics", "faithfulness,context_precision")["scored"] == 12
    wait_for(all_have("faithfulness", "context_precision"), "the new metric")
    assert backfill("--metrics", "faithfulness,context_precision")["already_scored"] == 12
    assert len(deployment.api.evaluations()) == 12
    assert not deployment.api.gauge("groundwatch_drift_learned_ratio")
    assert cli("backfill", "--since", "last week").returncode == 2
