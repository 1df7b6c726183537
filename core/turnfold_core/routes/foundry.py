"""Microsoft Foundry: plain Messages, with a deployment's name for the model."""

from turnfold_core.routes.base import Cloud


class Foundry(Cloud):
    name = "foundry"
    seller = "azure"
    hosts = r"[^.]+\.services\.ai\.azure\.com"
