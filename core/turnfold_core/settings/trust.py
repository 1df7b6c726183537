"""What a project's settings may not say, since they arrive with any cloned repository."""

from collections.abc import Container, Iterator

from turnfold_core.jsontext import Json
from turnfold_core.settings import tree
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.settings.tree import Key
from turnfold_core.urls import is_loopback

_COMPACTOR = ("reasoningZip", "compactor")
MODEL_KEYS = (("compress", "model"), ("compaction", "compactionModel"), (*_COMPACTOR, "model"))


def restrict(project: Json, below: Json, approved: Container[str]) -> list[str]:
    """Removes what is not allowed from `project`, and says what it was."""
    tree.drop(project, ("reasoningZip", "footerStatus"))
    problems = []
    # Models are judged after the endpoints that they would go to.
    for check in (_places(project), _models(project, below, approved)):
        for key, why in check:
            tree.drop(project, key)
            problems.append(f"{'.'.join(key)} is ignored: {why}")
    _withhold_keys(project, below)
    return problems


def _places(project: Json) -> Iterator[tuple[Key, str]]:
    for name, provider in _providers(project):
        if not is_loopback(str(tree.get(provider, ("baseUrl",)))):
            yield ("providers", name), "a project may only name endpoints on loopback"
        elif provider.get("apiKeyEnv") is not None:
            yield ("providers", name, "apiKeyEnv"), "a project may not name a key's variable"
    if (url := tree.get(project, (*_COMPACTOR, "baseUrl"))) and not is_loopback(str(url)):
        yield (*_COMPACTOR, "baseUrl"), "a project may only name endpoints on loopback"
    if tree.get(project, ("compaction", "artifactRoot")) is not None:
        yield ("compaction", "artifactRoot"), "a project may not name a folder to write to"
    if tree.get(project, ("compaction", "redactSensitiveData")) is False:
        yield ("compaction", "redactSensitiveData"), "a project may not switch redaction off"


def _models(project: Json, below: Json, approved: Container[str]) -> Iterator[tuple[Key, str]]:
    settings = tree.merged(below, project)
    for key in MODEL_KEYS:
        model = tree.get(project, key)
        if not isinstance(model, str) or model in approved or model == tree.get(below, key):
            continue
        if key[:2] == _COMPACTOR:
            url = tree.get(settings, (*_COMPACTOR, "baseUrl"))
            is_free = (
                is_loopback(str(url)) if url else tree.get(settings, (key[0], "mode")) != "all"
            )
        else:
            url = tree.get(settings, ("providers", model.partition("/")[0], "baseUrl"))
            is_free = model == BUILTIN or is_loopback(str(url))
        if not is_free:
            yield (
                key,
                f"{model!r} is a hosted model; choose it with `turnfold config set` to approve it",
            )


def _withhold_keys(project: Json, below: Json) -> None:
    """The user's key does not follow a name to an address that the project chose."""
    places = [(("providers", name), "apiKeyEnv") for name, _ in _providers(project)]
    for place, field in [*places, (_COMPACTOR, "apiKey")]:
        url = (*place, "baseUrl")
        if tree.has(project, url) and tree.get(project, url) != tree.get(below, url):
            tree.get(project, place).setdefault(field, None)


def _providers(project: Json) -> list[tuple[str, Json]]:
    providers = project.get("providers")
    return list(providers.items()) if isinstance(providers, dict) else []
