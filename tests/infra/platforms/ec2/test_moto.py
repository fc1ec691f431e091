"""Plain moto, which ignores ClientToken. Its private addresses are not loopback, so none is contacted."""

import httpx
import pytest

from infra.clouds.aws import aws_client
from infra.core.errors import Refused
from infra.platforms.deployment import Deployment
from infra.platforms.ec2.account import TEMPLATE
from infra.platforms.ec2.platform import Ec2Platform
from infra.platforms.sagemaker.steps import TEMPLATE as SAGEMAKER_TEMPLATE
from tests.support.driver import carry_out, plan_for
from tests.support.rigs.rig import Rig

pytestmark = pytest.mark.slow
AMI = "ami-0123456789abcdef0"


class MotoRig(Rig):
    platform_class = Ec2Platform

    def set_up(self, stack):
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        stack.callback(server.stop)
        self.variables["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
        httpx.post(f"{self.variables['AWS_ENDPOINT_URL']}/moto-api/reset", timeout=60)
        return Deployment(name="prod", platform="ec2", model="gemma-4-e4b", region="us-east-1")


@pytest.mark.parametrize("spot", [False, True])
def test_the_whole_lifecycle_needs_no_stack_and_never_leaves_two_instances(tmp_path, spot):
    with MotoRig(tmp_path) as rig:
        ec2, name = aws_client("ec2"), f"spot-{spot}".lower()
        aws_client("iam").create_instance_profile(InstanceProfileName=name)
        rig.deployment = rig.changed(
            spot=spot,
            ami=AMI,
            subnet_ids=[ec2.describe_subnets()["Subnets"][0]["SubnetId"]],
            security_group_ids=[ec2.create_security_group(GroupName=name, Description=name)["GroupId"]],
            instance_profile=name,
        )

        for verb, changes, expected in [
            ("deploy", {}, [("running", "g6.xlarge")]),
            ("stop", {}, [("stopped", "g6.xlarge")]),
            ("start", {}, [("running", "g6.xlarge")]),
            ("scale", {"instance_type": "g6.2xlarge"}, [("running", "g6.2xlarge")]),
            ("deploy", {"model": "gemma-4-e2b"}, [("running", "g6.2xlarge")]),
            ("destroy", {}, []),
        ]:
            assert carry_out(rig, plan_for(rig, verb, rig.changed(**changes))) is None, verb
            found = [
                each for group in ec2.describe_instances()["Reservations"] for each in group["Instances"]
            ]
            states = [(each["State"]["Name"], each["InstanceType"]) for each in found]
            assert [each for each in states if each[0] != "terminated"] == expected, verb
            assert rig.platform().observe(rig.deployment).state == (expected[0][0] if expected else "absent")


def launched(rig):
    assert carry_out(rig, plan_for(rig, "deploy", rig.changed(ami=AMI))) is None
    (reservation,) = aws_client("ec2").describe_instances()["Reservations"]
    (instance,) = reservation["Instances"]
    assert instance["State"]["Name"] == "running"
    return instance


def apply(name, template, **parameters):
    aws_client("cloudformation").create_stack(
        StackName=name,
        TemplateBody=template.read_text(),
        Capabilities=["CAPABILITY_NAMED_IAM"],
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
    )


@pytest.mark.parametrize("bucket", [{}, {"WeightsBucket": "weights"}])
def test_the_templates_apply_and_supply_all_but_the_image(tmp_path, bucket):
    with MotoRig(tmp_path) as rig:
        subnet = aws_client("ec2").describe_subnets()["Subnets"][-1]
        apply("gemma-sre", TEMPLATE, VpcId=subnet["VpcId"], SubnetIds=subnet["SubnetId"], **bucket)
        apply("gemma-sre-sagemaker", SAGEMAKER_TEMPLATE, **bucket)
        plan = plan_for(rig, "deploy", rig.changed(ami=AMI))

        assert rig.platform().review(plan)[0] == plan
        assert launched(rig)["SubnetId"] == subnet["SubnetId"]


def test_a_subnet_behind_an_internet_gateway_gets_an_address_and_one_without_is_refused(tmp_path):
    with MotoRig(tmp_path) as rig:
        ec2 = aws_client("ec2")
        vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.1.0/24")["Subnet"]["SubnetId"]
        apply("gemma-sre", TEMPLATE, VpcId=vpc, SubnetIds=subnet)
        with pytest.raises(Refused, match="no working route"):
            rig.platform().check_network(rig.changed(ami=AMI))

        gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
        (table,) = ec2.describe_route_tables(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["RouteTables"]
        ec2.create_route(
            RouteTableId=table["RouteTableId"], DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway
        )

        assert launched(rig)["PublicIpAddress"]


def test_a_role_that_an_earlier_release_made_gains_the_right_to_pull_from_ecr(tmp_path):
    with MotoRig(tmp_path) as rig:
        iam, policy = aws_client("iam"), {"RoleName": "gemma-sre-server", "PolicyName": "serve"}
        launched(rig)
        iam.delete_role_policy(**policy)

        in_ecr = rig.changed(ami=AMI, image="123456789012.dkr.ecr.us-east-1.amazonaws.com/vllm:1")
        assert carry_out(rig, plan_for(rig, "deploy", in_ecr)) is None

        assert "ecr:BatchGetImage" in str(iam.get_role_policy(**policy)["PolicyDocument"])


def test_a_bare_account_gets_a_closed_group_and_a_role_as_the_plan_said(tmp_path, monkeypatch):
    with MotoRig(tmp_path) as rig:
        iam = aws_client("iam")
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(Refused, match="only a tunnel could reach"):
            rig.platform().review(plan_for(rig, "deploy", rig.changed(ami=AMI)))
        (tmp_path / "session-manager-plugin").touch(0o755)

        plan, warnings = rig.platform().review(plan_for(rig, "deploy", rig.changed(ami=AMI)))
        for made in ("default VPC", "Create the security group", "Create the instance profile"):
            assert made in " ".join(plan.changes)
        assert "Only an SSM tunnel" in plan.reach
        assert "aws cloudformation deploy" in warnings[-1]
        assert iam.list_roles()["Roles"] == []

        instance = launched(rig)

        ids = [each["GroupId"] for each in instance["SecurityGroups"]]
        (group,) = aws_client("ec2").describe_security_groups(GroupIds=ids)["SecurityGroups"]
        assert (group["GroupName"], group["IpPermissions"]) == ("gemma-sre-servers", [])
        (role,) = iam.get_instance_profile(InstanceProfileName="gemma-sre")["InstanceProfile"]["Roles"]
        assert role["RoleName"] == "gemma-sre-server"


def test_someone_elses_role_is_left_alone_and_the_error_gives_the_command(tmp_path):
    with MotoRig(tmp_path) as rig:
        iam = aws_client("iam")
        iam.create_role(RoleName="gemma-sre-server", AssumeRolePolicyDocument="{}")

        failed = carry_out(rig, plan_for(rig, "deploy", rig.changed(ami=AMI)))

        assert "aws cloudformation deploy" in failed.fix
        assert iam.list_role_policies(RoleName="gemma-sre-server")["PolicyNames"] == []
