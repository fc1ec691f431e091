"""The image for a T4: the stock one, and a layer that runs t4_patch.py."""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = "gemma-sre-vllm-t4"


@dataclass(frozen=True)
class PatchedImage:
    base: str

    @property
    def dockerfile(self) -> str:
        """It holds the patch, so it needs no build context, and it suits the builder from before BuildKit."""
        lines = Path(__file__).with_name("t4_patch.py").read_text("utf-8").splitlines()
        words = (shlex.quote(line) for line in lines if line)
        return " \\\n  ".join([f"FROM {self.base}\nRUN printf '%s\\n'", *words, "| python3 -"])

    @property
    def name(self) -> str:
        """Another base or another patch gives another tag."""
        return f"{REPOSITORY}:{hashlib.sha256(self.dockerfile.encode()).hexdigest()[:12]}"

    def push_commands(self, deployment: str, before: Sequence[str]) -> str:
        """`before` sets REGISTRY, and logs in to it."""
        return "\n".join(
            [
                "# A T4 needs a patched image. Build it once, and push it:",
                *before,
                f'IMAGE="$REGISTRY/{self.name}"',
                f"cat > Dockerfile.t4 <<'DOCKERFILE'\n{self.dockerfile}\nDOCKERFILE",
                "export BUILDX_NO_DEFAULT_ATTESTATIONS=1  # one plain manifest, which any platform can pull",
                'docker build --platform linux/amd64 --tag "$IMAGE" - < Dockerfile.t4',
                'docker push "$IMAGE"',
                f'echo "Under [deployments.{deployment}] in gemma-sre.toml, set image = \\"$IMAGE\\""',
            ]
        )


def ecr_commands(region: str, *base_registries: str) -> list[str]:
    """For `push_commands`."""
    login = f"aws ecr get-login-password --region {region} | docker login --username AWS --password-stdin"
    return [
        "ACCOUNT=$(aws sts get-caller-identity --query Account --output text)",
        f"REGISTRY=$ACCOUNT.dkr.ecr.{region}.amazonaws.com",
        f"aws ecr create-repository --region {region} --repository-name {REPOSITORY}  # unless it exists",
        *(f"{login} {registry}" for registry in ('"$REGISTRY"', *base_registries)),
    ]
