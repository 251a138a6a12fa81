"""The commands and settings in deploy/, run with their paths in a scratch folder, on loopback."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from service.serving import ANY_PORT, MODELS, readings

import streamhmm as sh
from streamhmm.service.security import create_keys

DEPLOY = Path(__file__).parents[1] / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
KUBERNETES = {
    document["kind"]: document["spec"]
    for document in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
}
INSTALLED = "/opt/streamhmm/bin/streamhmm"


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def setting(unit, name):
    return re.findall(rf"^{name}=(.*)", (DEPLOY / unit).read_text(), re.MULTILINE)


def variables(assignments):
    return dict(assignment.split("=", 1) for assignment in assignments)


def deployment(kind):
    """Its server's command and variables, its health check, and the folders that it is given."""
    if kind == "systemd":
        unit = "streamhmm.service"
        command = shlex.split(setting(unit, "ExecStart")[0].replace(INSTALLED, "streamhmm"))
        given = variables(setting(unit, "Environment"))
        return command, given, ["streamhmm", "status"], ["/var/lib/streamhmm"]
    entry, image = json.loads(instruction("ENTRYPOINT")), variables(instruction("ENV").split())
    if kind == "compose":
        service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["server"]
        check = json.loads(instruction("HEALTHCHECK").partition("CMD")[2])
        mounts = [volume.split(":")[1] for volume in service["volumes"]]
        return entry + json.loads(instruction("CMD")), image | service["environment"], check, mounts
    (container,) = KUBERNETES["StatefulSet"]["template"]["spec"]["containers"]
    given = image | {item["name"]: item["value"] for item in container["env"]}
    mounts = [mount["mountPath"] for mount in container["volumeMounts"]]
    assert container["startupProbe"]["exec"] == container["livenessProbe"]["exec"]
    return entry + container["args"], given, container["livenessProbe"]["exec"]["command"], mounts


@pytest.fixture
def environment(tmp_path):
    """With this interpreter's `streamhmm` on the path."""
    script = tmp_path / "bin/streamhmm"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m streamhmm "$@"\n')
    script.chmod(0o755)
    return os.environ | {"PATH": f"{script.parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("kind", ["systemd", "compose", "kubernetes"])
def test_the_server_starts_passes_its_health_check_and_stops(kind, tmp_path, environment):
    command, given, check, mounts = deployment(kind)
    assert "STREAMHMM_INSECURE" not in given
    for name, value in given.items():
        if value.startswith("/"):
            assert any(Path(value).is_relative_to(mount) for mount in mounts), name
            value = f"{tmp_path}{value}"
        environment[name] = value
    environment |= {"STREAMHMM_BIND": ANY_PORT, "STREAMHMM_PUBLISH": ANY_PORT}
    environment["STREAMHMM_METRICS"] = "127.0.0.1:0"
    models = Path(environment["STREAMHMM_MODELS"])
    models.mkdir(parents=True)
    MODELS["room"].save(models / "office.json")
    if kind != "systemd":
        clients = Path(environment["STREAMHMM_AUTHORIZED"])
        secret = Path(environment["STREAMHMM_KEY"])
        for folder in (secret.parent, clients):
            folder.mkdir(exist_ok=True)
        shutil.copy(create_keys(secret.with_suffix(""))[0], clients)
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stderr.readline()
            assert line.startswith("ready") and "metrics on" in line, line
            environment["STREAMHMM_SERVER"] = re.search(r"tcp://\S+:\d+", line)[0]
            checked = subprocess.run(check, env=environment, capture_output=True, text=True)
            assert checked.returncode == 0 and "saves its streams" in checked.stdout, checked
        finally:
            server.terminate()
    assert server.returncode == 0


def test_the_image_is_not_root():
    assert int(instruction("USER").partition(":")[0]) > 0


@pytest.mark.parametrize("kind", ["systemd", "kubernetes"])
def test_retraining_fails_on_errors_but_not_on_keeping_the_old_model(kind, tmp_path, environment):
    if kind == "systemd":
        unit = "streamhmm-retrain@.service"
        line = setting(unit, "ExecStart")[0].replace(INSTALLED, "streamhmm").replace("$$", "$")
        command, successes = shlex.split(line), {0, *map(int, setting(unit, "SuccessExitStatus"))}
    else:
        (job,) = KUBERNETES["CronJob"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
        command, successes = job["command"], {0}
    environment["MODEL"] = "office"
    model = tmp_path / "models/office.json"
    model.parent.mkdir()
    MODELS["room"].save(model)

    def write(part, shift):
        folder = tmp_path / "data/office" / part
        folder.mkdir(parents=True, exist_ok=True)
        for day in range(2):
            rows = readings(200, seed=day + len(part)) + shift
            np.savetxt(folder / f"{day}.csv", rows, "%f", ",", header="light,co2", comments="")

    def retrain():
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return done.returncode in successes, sh.load(model).fingerprint != MODELS[
            "room"
        ].fingerprint

    assert retrain() == (False, False)  # no data
    write("train", 6)
    write("holdout", 0)
    assert retrain() == (True, False)
    write("holdout", 6)
    assert retrain() == (True, True)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units(tmp_path, environment):
    for unit in DEPLOY.glob("streamhmm*"):
        text = unit.read_text().replace(INSTALLED, str(tmp_path / "bin/streamhmm"))
        (tmp_path / unit.name).write_text(text)
    units = ["streamhmm.service", "streamhmm-retrain@a.service", "streamhmm-retrain@a.timer"]
    command = ["systemd-analyze", "verify", *(tmp_path / unit for unit in units)]
    verified = subprocess.run(command, capture_output=True, text=True)
    assert verified.returncode == 0 and "streamhmm" not in verified.stderr, verified.stderr
