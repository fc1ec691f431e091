"""The check that a virtual machine runs each minute, under bash, with a recorder in place of curl."""

import re
import time
from pathlib import Path

import pytest

import infra.platforms
from infra.core.records import HOUR
from infra.core.times import iso_time
from infra.platforms.annotations import AWS_PREFIX, NO_DEADLINE, STOP_AT
from infra.platforms.boot import boot_script
from infra.platforms.gce.spec import KEY_PREFIX
from tests.support.machine import Machine

PATHS = {"ec2": f"tags/instance/{AWS_PREFIX}{STOP_AT}", "gce": f"attributes/{KEY_PREFIX}{STOP_AT}"}


@pytest.mark.parametrize("platform", PATHS)
def test_it_powers_off_only_for_a_deadline_that_passed_during_this_boot(platform, tmp_path):
    curl = f"""case "$*" in
        *PUT*/api/token) echo a-token ;;
        *a-token*/{PATHS[platform]} | *Google*/{PATHS[platform]})
            [[ $DEADLINE != gone ]] && echo "$DEADLINE" ;;
        *) exit 22 ;;
    esac"""
    machine, now = Machine(tmp_path, {"curl": curl}), time.time()
    cloud_part = Path(infra.platforms.__file__).with_name(platform) / "cloud.sh"
    script = boot_script({"REGION": "", "LOG_GROUP": "", "ACCELERATOR": ""}, cloud_part)
    machine.first_boot(script.partition("\nstart_shutdown_timer\n")[0] + "\nstart_shutdown_timer\n")
    (timer,) = machine.called("systemd-run")
    assert "--on-active 60 --on-unit-active 60 /bin/bash" in " ".join(timer)
    check = Path(timer[-1])
    check.write_text(
        re.sub(r"BOOTED_AT=\d+", f"#!/bin/bash\nBOOTED_AT={now - 5 * HOUR:.0f}", check.read_text())
    )
    check.chmod(0o700)

    def powers_off(deadline):
        machine.run(check, DEADLINE=deadline)
        return bool(machine.called("shutdown", "-h", "now"))

    assert powers_off(iso_time(now - HOUR))
    assert not powers_off(iso_time(now + HOUR)), "kept"
    assert not powers_off(iso_time(now - 6 * HOUR)), "started again"
    assert not any(map(powers_off, (NO_DEADLINE, "", "gone", "yesterday")))
