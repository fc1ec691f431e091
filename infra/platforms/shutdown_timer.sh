# Powers the machine off once its ttl has run out, even if no gemma-sre is running.
# The cloud's read_deadline is asked every minute, so Keep moves the deadline with no restart.

stop_if_due() {
  local deadline
  deadline=$(read_deadline) && [[ $deadline == 2*Z ]] && deadline=$(date -d "$deadline" +%s) || return 0
  # One from before this boot belongs to an earlier run. Two minutes' grace lets the bot act first.
  if ((deadline > BOOTED_AT && $(date +%s) > deadline + 120)); then
    shutdown -h now
  fi
}

start_shutdown_timer() {
  local check
  check=$(mktemp -p "${TMPDIR:-/run}")
  {
    echo "BOOTED_AT=$(date +%s)"
    declare -f read_deadline stop_if_due
    echo stop_if_due
  } >"$check"
  systemd-run --quiet --no-block --unit gemma-sre-ttl --on-active 60 --on-unit-active 60 /bin/bash "$check"
}

start_shutdown_timer
