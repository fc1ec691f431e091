"""The SSM and Secrets Manager calls that go with an EC2 deployment."""

from tests.standins.ec2_wire import AwsError

AMI = "ami-0123456789abcdef0"
AMI_PARAMETER = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
SUBNETS = ("subnet-0000000a", "subnet-0000000b", "subnet-0000000c")  # each in its own zone
GROUP = "sg-0123456789abcdef0"
PROFILE = "gemma-sre-ServerProfile"


class Account:
    """As it is once the stack is applied. Methods are named for the API's operations."""

    def __init__(self, instances):
        self.parameters = {
            AMI_PARAMETER: AMI,
            "/gemma-sre/ec2/subnet-ids": ",".join(SUBNETS),
            "/gemma-sre/ec2/security-group-ids": GROUP,
            "/gemma-sre/ec2/instance-profile": PROFILE,
            "/gemma-sre/ec2/stack-version": "2",
        }
        self.secrets = {}
        self.sessions = {}  # "open" or "terminated", by id
        self._instances = instances

    def get_parameter(self, request):
        if request["Name"] not in self.parameters:
            raise AwsError("ParameterNotFound")
        return {"Parameter": {"Name": request["Name"], "Value": self.parameters[request["Name"]]}}

    def get_secret_value(self, request):
        if request["SecretId"] not in self.secrets:
            raise AwsError("ResourceNotFoundException", "Secrets Manager can't find the specified secret.")
        return {"Name": request["SecretId"], "SecretString": self.secrets[request["SecretId"]]}

    def create_secret(self, request):
        if request["Name"] in self.secrets:
            raise AwsError("ResourceExistsException")
        self.secrets[request["Name"]] = request["SecretString"]
        return {"Name": request["Name"]}

    def start_session(self, request):
        instance = self._instances.get(request["Target"])
        if not instance or instance.state != "running":
            raise AwsError("TargetNotConnected", f"{request['Target']} is not connected.")
        if request["DocumentName"] != "AWS-StartPortForwardingSession":
            raise AwsError("InvalidDocument")
        session_id = f"bot-{len(self.sessions)}"
        self.sessions[session_id] = "open"
        stream = f"wss://{instance.address}/{session_id}"  # tells a stand-in plugin where to relay to
        return {"SessionId": session_id, "TokenValue": f"session-token-{session_id}", "StreamUrl": stream}

    def terminate_session(self, request):
        self.sessions[request["SessionId"]] = "terminated"
        return request
