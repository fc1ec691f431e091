# EC2's part of the boot script. Its settings are REGION and LOG_GROUP.

export AWS_DEFAULT_REGION=$REGION
PATH=$PATH:/usr/local/bin:/snap/bin
DOCKER_OPTIONS=(
  --gpus all --env AWS_DEFAULT_REGION --log-driver awslogs
  --log-opt "awslogs-region=$REGION" --log-opt "awslogs-group=$LOG_GROUP"
  --log-opt "awslogs-stream=$HOSTNAME/vllm" --log-opt awslogs-create-group=true
  --log-opt mode=non-blocking
)
# With no route out, the CLI's own minute for each of three tries would put off the shutdown for half an hour.
QUICKLY=(--cli-connect-timeout 5)

set_up() {
  # User data runs only at the first boot; what is in this folder runs at every later one.
  local per_boot=${PER_BOOT:-/var/lib/cloud/scripts/per-boot}
  if [[ -d $per_boot && ! -e $per_boot/gemma-sre.sh ]]; then
    install -m 700 "$0" "$per_boot/gemma-sre.sh"
  fi
  {
    aws logs create-log-group "${QUICKLY[@]}" --log-group-name "$LOG_GROUP" &&
      aws logs put-retention-policy --log-group-name "$LOG_GROUP" --retention-in-days 30
    aws logs create-log-stream "${QUICKLY[@]}" --log-group-name "$LOG_GROUP" --log-stream-name "$HOSTNAME/boot"
  } >/dev/null 2>&1
  # A failure is only reported: after the first boot, the image is on the disk.
  if [[ $IMAGE =~ ^([0-9]{12}\.dkr[.-]ecr(-fips)?\.([a-z0-9-]+)\.(amazonaws\.com(\.cn)?|on\.aws))/ ]]; then
    patiently log_in_to_ecr "${BASH_REMATCH[1]}" "${BASH_REMATCH[3]}" ||
      say "Could not log in to ECR: $(last_errors)"
  fi
}

log_in_to_ecr() {
  aws ecr get-login-password "${QUICKLY[@]}" --region "$2" |
    docker login --username AWS --password-stdin "$1" >/dev/null
}

read_deadline() {
  local url=http://169.254.169.254/latest token
  token=$(curl -fsm 5 -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$url/api/token") &&
    curl -fsm 5 -H "X-aws-ec2-metadata-token: $token" "$url/meta-data/tags/instance/gemma-sre:stop-at"
}

read_secret() {
  aws secretsmanager get-secret-value "${QUICKLY[@]}" --secret-id "$1" --query SecretString --output text
}

send_log() {
  local text
  text=$(tr -d '[:cntrl:]' <<<"$1" | sed 's/["\\]/\\&/g')
  aws logs put-log-events "${QUICKLY[@]}" --log-group-name "$LOG_GROUP" --log-stream-name "$HOSTNAME/boot" \
    --log-events "[{\"timestamp\": $(date +%s%3N), \"message\": \"$text\"}]"
}
