"""Amazon Bedrock's Converse. Its format is not read; it is known so that the user can be told."""

from turnfold_core.routes.bedrock import Bedrock


class Converse(Bedrock):
    name = "bedrock-converse"
    api = "bedrock-converse-stream"
    path_ending = r"/model/(?P<model>.+)/converse(?:-stream)?$"
