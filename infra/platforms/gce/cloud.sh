# Compute Engine's part of the boot script. Its settings are PROJECT, ZONE, INSTANCE and ACCELERATOR.

export DEBIAN_FRONTEND=noninteractive
DOCKER_OPTIONS=(--log-driver gcplogs --log-opt mode=non-blocking)
if [[ $ACCELERATOR == tpu ]]; then
  DOCKER_OPTIONS+=(--privileged --network host)
else
  DOCKER_OPTIONS+=(--gpus all)
fi

from_metadata() {
  curl --silent --show-error --fail --max-time 20 --header 'Metadata-Flavor: Google' \
    "http://metadata.google.internal/computeMetadata/v1/instance/$1"
}

access_token() {
  from_metadata service-accounts/default/token |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["access_token"])'
}

# The token goes through a pipe, so that no process list shows it.
call_google() {
  local token
  token=$(access_token) || return
  curl --silent --show-error --fail --max-time 20 --header @- "$@" <<<"Authorization: Bearer $token"
}

install_package() {
  apt-get update -qq >/dev/null && apt-get install -y -qq -o DPkg::Lock::Timeout=300 "$1" >/dev/null
}

set_up() {
  INSTANCE_ID=$(from_metadata id)
  if ! command -v docker >/dev/null; then
    patiently install_package docker.io || give_up "Could not install Docker: $(last_errors)"
  fi
  if [[ $ACCELERATOR == gpu ]] && ! command -v nvidia-ctk >/dev/null; then
    patiently install_package nvidia-container-toolkit ||
      give_up "Could not install NVIDIA's container toolkit: $(last_errors)"
    systemctl restart docker
  fi
  local registry=${IMAGE%%/*}
  if [[ $registry == *-docker.pkg.dev || .$registry == *.gcr.io ]]; then
    access_token | docker login --username oauth2accesstoken --password-stdin "$registry" >/dev/null 2>&1
  fi
}

read_deadline() {
  curl --silent --fail --max-time 20 --header 'Metadata-Flavor: Google' \
    http://metadata.google.internal/computeMetadata/v1/instance/attributes/gemma-sre-stop-at
}

read_secret() {
  local reply
  reply=$(call_google "https://secretmanager.googleapis.com/v1/projects/$PROJECT/secrets/$1/versions/latest:access") ||
    return
  python3 -c 'import base64, json, sys
print(base64.b64decode(json.load(sys.stdin)["payload"].get("data", "")).decode())' <<<"$reply"
}

# In the shape that Docker's driver gives the server's own lines, so that one filter finds both.
send_log() {
  local entries
  entries=$(python3 -c 'import json, sys
project, zone, name, number, text = sys.argv[1:]
print(json.dumps({"entries": [{
    "logName": f"projects/{project}/logs/gemma-sre-boot",
    "resource": {"type": "gce_instance", "labels": {"instance_id": number, "zone": zone}},
    "jsonPayload": {"instance": {"name": name}, "message": text},
}]}))' "$PROJECT" "$ZONE" "$INSTANCE" "$INSTANCE_ID" "$1")
  call_google --header 'Content-Type: application/json' --data "$entries" \
    https://logging.googleapis.com/v2/entries:write
}
