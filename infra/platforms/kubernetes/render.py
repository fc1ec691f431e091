"""What a deploy applies, as one file for `kubectl apply --server-side`."""

import yaml

from infra.clouds.kubernetes import Json
from infra.platforms.deployment import Deployment
from infra.platforms.kubernetes import manifests, names, nodes


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True


def manifest_file(deployment: Deployment) -> str:
    target, serving = nodes.placed(deployment)
    template, replicas = manifests.pod_template(target, serving), target.min or 1
    objects = [
        *manifests.karpenter_objects(target, template, replicas),
        manifests.service(target),
        manifests.workload(target, template, replicas),
    ]
    comments = "".join(f"# {line}\n" for line in _preface(target, replicas))
    return comments + yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, explicit_start=True)


def _preface(target: Deployment, replicas: int) -> list[str]:
    kubectl, name = f"kubectl -n {target.namespace}", names.object_name(target)
    lines = [
        "A deploy also makes a Secret with a random API key. By hand:",
        f'  {kubectl} create secret generic {name} --from-literal={names.API_KEY}="$(openssl rand -hex 32)"',
        f"  {kubectl} label secret {name} {names.selector(target).replace(',', ' ')}",
    ]
    if target.nodes == "node-group":
        lines += ["Make the node group once, yourself:", f"  {nodes.node_group_command(target, replicas)}"]
    return lines
