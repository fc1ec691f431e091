"""The names that the bot, the boot script and stack.yaml agree on."""

PORT = 8000
PLUGIN = "session-manager-plugin"
NOT_CONNECTED = "TargetNotConnected"  # SSM's code for an agent that has not called in

API_KEY_SECRET = "gemma-sre/api-key"
HF_TOKEN_SECRET = "gemma-sre/hf-token"

AMI_PARAMETER = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
STACK_PARAMETERS = {  # by the key of a deployment that each stands in for
    "subnet_ids": "/gemma-sre/ec2/subnet-ids",
    "security_group_ids": "/gemma-sre/ec2/security-group-ids",
    "instance_profile": "/gemma-sre/ec2/instance-profile",
}
STACK_VERSION_PARAMETER = "/gemma-sre/ec2/stack-version"  # a stack without it cannot pull from ECR

# Without the stack
DEFAULT_GROUP = "gemma-sre-servers"
DEFAULT_PROFILE = "gemma-sre"
ROLE = "gemma-sre-server"

SHARED_TAG = "gemma-sre:shared"
OWNER_TAG = "gemma-sre:deployment"
OPERATION_TAG = "gemma-sre:operation"
DISK_TAG = "gemma-sre:disk-gib"
THROUGHPUT_TAG = "gemma-sre:disk-mib-per-second"
REVISION_TAG = "gemma-sre:revision"
TIMER_TAG = "gemma-sre:shutdown-timer"  # its boot script has one
SERVER_TAG = "gemma-sre:server"  # numbered, because a tag holds only 256 characters


def log_group(deployment_name: str) -> str:
    return f"/gemma-sre/{deployment_name}"
