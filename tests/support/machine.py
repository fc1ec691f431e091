"""Runs a boot script under bash, with recorders in place of every program that reaches outside."""

import shutil
import subprocess

HARMLESS = ("cat", "date", "grep", "install", "mktemp", "rm", "sed", "tail", "tr")
RECORD = 'printf "%s\\0" "${0##*/}" "$@" >>"$CALLS"; printf "\\1" >>"$CALLS"\n'
RECORDERS = {
    "docker": """case $1 in
        run) echo "$VLLM_API_KEY ${HF_TOKEN-unset}" >"$CALLS.env"
             [[ -z $RUN_ERROR ]] || { echo "$RUN_ERROR" >&2; exit 125; } ;;
        image) [[ -e $CALLS.dockerfile ]] ;;
        build) [[ -z $BUILD_ERROR ]] || { echo "$BUILD_ERROR"; exit 1; }
               cat >"$CALLS.dockerfile" ;;
        inspect) [[ -e $CALLS.seen ]] && echo "$LATER" || { : >"$CALLS.seen"; echo "0 starting"; } ;;
    esac""",
    "shutdown": "",
    "systemd-run": "",
    "sleep": "",
}
USUAL = {"API_KEY": "the-api-key", "TOKEN": "", "RUN_ERROR": "", "LATER": "0 healthy"}


class Machine:
    def __init__(self, folder, recorders):
        self.folder, self.per_boot = folder, folder / "per-boot"
        self.per_boot.mkdir()
        (folder / "bin").mkdir()
        for name in HARMLESS:
            (folder / "bin" / name).symlink_to(shutil.which(name))
        for name, body in (RECORDERS | recorders).items():
            (folder / "bin" / name).write_text(f"#!/bin/bash\n{RECORD}{body}\n")
            (folder / "bin" / name).chmod(0o755)

    def first_boot(self, user_data, **variables):
        script = self.folder / "part-001"
        script.write_text(user_data)
        script.chmod(0o700)
        return self.run(script, **variables)

    def run(self, script, **variables):
        calls = self.folder / "calls"
        calls.write_text("")
        env = USUAL | variables | {"PATH": self.folder / "bin", "CALLS": calls, "PER_BOOT": self.per_boot}
        env["TMPDIR"] = self.folder
        done = subprocess.run([script], env=env, cwd=self.folder, capture_output=True, text=True, check=False)
        self.calls = [call.split("\0")[:-1] for call in calls.read_text().split("\1")[:-1]]
        return done

    def called(self, *start):
        return [call for call in self.calls if call[: len(start)] == list(start)]

    @property
    def dockerfile(self):
        return (self.folder / "calls.dockerfile").read_text().strip()

    @property
    def container_secrets(self):
        return (self.folder / "calls.env").read_text().split()
