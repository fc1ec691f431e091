# Starts vLLM in Docker on a virtual machine, at every boot.
#
# Above this come the settings (IMAGE, PORT, COMMAND, API_KEY_SECRET, HF_TOKEN_SECRET) and the cloud's part:
# DOCKER_OPTIONS, and the functions set_up, read_secret NAME and send_log TEXT.
# On a T4 the settings also have DOCKERFILE, which makes PATCHED_IMAGE from IMAGE.
# A server that cannot start powers the machine off. That stops the bill, and is how the bot learns of it.

CONTAINER=gemma-sre
MOST_RESTARTS=2

say() {
  local line
  while IFS= read -r line; do
    echo "gemma-sre boot: $line" >&2
    send_log "gemma-sre boot: $line" >/dev/null 2>&1 </dev/null || true
  done <<<"$1"
}

give_up() {
  say "ERROR $1"
  docker stop "$CONTAINER" >/dev/null 2>&1 || true
  shutdown -h now
  exit 1
}

# A new machine's role, network and GPU driver can each be a few seconds late.
patiently() {
  local pause
  for pause in 5 15 30; do
    "$@" 2>"$ERRORS" && return
    sleep "$pause"
  done
  "$@" 2>"$ERRORS"
}

last_errors() {
  grep . "$ERRORS" | tail -n 5
}

read_secrets() {
  VLLM_API_KEY=$(patiently read_secret "$API_KEY_SECRET") ||
    give_up "Could not read the secret $API_KEY_SECRET. $(last_errors)"
  [[ -n $VLLM_API_KEY ]] || give_up "The secret $API_KEY_SECRET is empty."
  export VLLM_API_KEY
  if HF_TOKEN=$(read_secret "$HF_TOKEN_SECRET" 2>/dev/null) && [[ -n $HF_TOKEN ]]; then
    export HF_TOKEN
  else
    unset HF_TOKEN
    say "No Hugging Face token in $HF_TOKEN_SECRET; only a gated or private model needs one."
  fi
}

# Once: the tag changes with the patch, and the image stays on the disk. The old builder fails on stdout.
build_image() {
  docker build --tag "$PATCHED_IMAGE" - <<<"$DOCKERFILE" >&2
}

patch_image() {
  if ! docker image inspect "$PATCHED_IMAGE" >/dev/null 2>&1; then
    say "Patching $IMAGE for a T4."
    patiently build_image || # Docker's last lines only repeat the Dockerfile, so the patch's own come first
      give_up "Docker could not patch $IMAGE: $(grep -m 1 '^[#0-9. ]*The T4 patch' "$ERRORS" || last_errors)"
  fi
  IMAGE=$PATCHED_IMAGE
}

# Secrets are passed by name, so that no process list shows them.
run_server() {
  docker rm --force "$CONTAINER" >/dev/null 2>&1 || true
  docker run --detach --name "$CONTAINER" --restart unless-stopped \
    --ipc host --publish "$PORT:$PORT" --volume gemma-sre-cache:/root/.cache \
    --env VLLM_API_KEY --env HF_TOKEN --env VLLM_NO_USAGE_STATS=1 \
    --health-cmd "python3 -c 'import urllib.request as r; r.urlopen(\"http://127.0.0.1:$PORT/health\")'" \
    --health-start-period 45m "${DOCKER_OPTIONS[@]}" \
    --entrypoint "${COMMAND[0]}" "$IMAGE" "${COMMAND[@]:1}"
}

watch_it_start() {
  local restarts health
  while read -r restarts health < <(
    docker inspect --format '{{.RestartCount}} {{.State.Health.Status}}' "$CONTAINER"
  ) && [[ $health == starting || $health == unhealthy ]]; do # it is also unhealthy between two tries
    ((restarts < MOST_RESTARTS)) || give_up "vLLM exited $restarts times while starting."
    ((SECONDS < 3600)) || give_up "vLLM is still not ready after an hour."
    sleep 5
  done
  say "The container is ${health:-gone}."
}

ERRORS=$(mktemp)
trap 'rm -f "$ERRORS"' EXIT
set_up
read_secrets
[[ -z ${DOCKERFILE-} ]] || patch_image
say "Starting $IMAGE."
patiently run_server || give_up "Docker could not start $IMAGE: $(last_errors)"
watch_it_start
