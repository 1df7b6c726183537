"""Amazon Bedrock's Mantle endpoint: plain Messages, at Bedrock's prices."""

from turnfold_core.routes.base import Cloud
from turnfold_core.routes.bedrock import Bedrock


class Mantle(Cloud):
    name = "bedrock-mantle"  # also the service that its requests are signed for
    seller = Bedrock.seller
    byte_limit = Bedrock.byte_limit
    hosts = r"bedrock-mantle\.[a-z0-9-]+\.api\.aws"

    def host_for(self, host: str, path: str, signed_region: str | None) -> str:
        return f"bedrock-mantle.{signed_region}.api.aws" if signed_region else host
